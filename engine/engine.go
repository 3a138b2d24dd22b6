// Package engine observes a machine, carries plans out on it, and looks after
// the sandboxes that stay.
//
// A run is three calls: [spec.Load] reads the user's files, [Engine.Plan] turns a
// profile into a plan, and [Engine.Run] carries it out and tells what happens as
// events. The engine knows no concrete runner, and never prints.
package engine

import (
	"github.com/cuebox/cuebox/engine/internal/saved"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/snapshot"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/runners"
)

// Config is what an [Engine] needs from the program around it.
type Config struct {
	// StateDir is the absolute path of the folder for records, workspaces and logs.
	StateDir string
	// CacheDir, if set, is the absolute path of a folder that carries seeds and built images to other machines.
	CacheDir string
	// Environ is the caller's environment, which pass_env and secrets draw on.
	Environ []string
	// Runners holds the places where sandboxes may live, in order of preference, such as those
	// of the package runners/builtin. The engine closes them.
	Runners []runners.Runner
	// Connector stands in for Runners if that is empty.
	Connector Connector
	// Policies holds the absolute paths of the operator's policies, to all of which every plan and command is held.
	Policies []string
	// Keeper is a command that calls [Engine.RunKeeper] with its standard input and its
	// last argument, a sandbox's id. If it is empty no keeper is started, and what a
	// killed program leaves waits for the next run or [Engine.GC].
	Keeper []string
}

// Errors that callers branch on. The engine wraps them.
var (
	// ErrUnknownSandbox means that an id names no sandbox, or more than one.
	ErrUnknownSandbox = state.ErrUnknown
	// ErrInUse means that a running cuebox owns the sandbox.
	ErrInUse = state.ErrOwned
)

// MoveError says that something was asked of a sandbox that its state does not allow.
type MoveError = state.MoveError

// Engine runs plans and manages the sandboxes of one state folder. It is safe
// for concurrent use, and runs that go side by side share its connections.
type Engine struct {
	env       *session.Env
	keeper    []string
	snapshots snapshot.Store
}

// New returns an engine. It creates nothing until a sandbox needs it.
func New(config Config) *Engine {
	all := config.Runners
	if len(all) == 0 && config.Connector != nil {
		all = runnersOf(config.Connector)
	}
	env := session.NewEnv(config.StateDir, config.Environ, all, config.Policies)
	env.CacheDir = config.CacheDir
	return &Engine{
		env:       env,
		keeper:    config.Keeper,
		snapshots: saved.Snapshots(config.StateDir),
	}
}

// Close releases the engine's connections. Kept sandboxes live on.
func (e *Engine) Close() error { return e.env.Runners.Close() }
