// Package engine observes a machine, carries plans out on it, and looks after
// the sandboxes that stay.
//
// A run is three calls: [spec.Load] reads the user's files, [Engine.Plan] turns a
// profile into a plan, and [Engine.Run] carries it out and tells what happens as
// events. The engine knows no concrete runner, and never prints.
package engine

import (
	"context"
	"errors"
	"path/filepath"
	"sync"

	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/runners"
)

// Config is what an [Engine] needs from the program around it.
type Config struct {
	// StateDir is the absolute path of the folder for records, workspaces and logs.
	StateDir string
	// Environ is the caller's environment, which pass_env and secrets draw on.
	Environ []string
	// Connector opens runners, for new sandboxes and for recorded ones.
	Connector Connector
	// Policies holds the absolute paths of the operator's policies, to all of which every plan and command is held.
	Policies []string
	// Keeper is a command that calls [Engine.Keep] with its standard input and its
	// last argument, a sandbox's id. If it is empty no keeper is started, and what a
	// killed program leaves waits for the next run or [Engine.GC].
	Keeper []string
}

// Connector opens the runners that an engine may use. Its methods return a
// [runners.UnavailableError] for one that is absent or does not answer.
type Connector interface {
	Host(ctx context.Context, target Target) (runners.Host, error)
	Containers(ctx context.Context, host runners.Host, target Target) (runners.Containers, error)
}

// Target says which runner to open.
type Target struct {
	// Runner is a name from a profile's runners, such as "podman".
	Runner string
	// Host is the machine, as ssh names it; empty for this one.
	Host string
	// Distro and User place the wsl2 runner.
	Distro, User string
	// Endpoint, if set, is the [runners.EngineInfo.Endpoint] of the engine to reopen.
	Endpoint string
	// Passive forbids starting anything in order to get an answer.
	Passive bool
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
	config     Config
	store      state.Store
	workspaces *workspace.Store

	// parsed maps a PowerShell script to its tree.
	parsed sync.Map

	connecting sync.Mutex
	hosts      map[Target]runners.Host
	engines    map[Target]runners.Containers
}

// New returns an engine. It creates nothing until a sandbox needs it.
func New(config Config) *Engine {
	return &Engine{
		config:     config,
		store:      state.Store{Root: config.StateDir},
		workspaces: workspace.NewStore(filepath.Join(config.StateDir, "workspaces")),
		hosts:      map[Target]runners.Host{},
		engines:    map[Target]runners.Containers{},
	}
}

// Close releases the engine's connections. Kept sandboxes live on.
func (e *Engine) Close() error {
	e.connecting.Lock()
	defer e.connecting.Unlock()
	var errs []error
	for _, containers := range e.engines {
		errs = append(errs, containers.Close())
	}
	for _, host := range e.hosts {
		errs = append(errs, host.Close())
	}
	clear(e.engines)
	clear(e.hosts)
	return errors.Join(errs...)
}

func (e *Engine) host(ctx context.Context, target Target) (runners.Host, error) {
	e.connecting.Lock()
	defer e.connecting.Unlock()
	target.Endpoint, target.Passive = "", false
	if isEngine(target.Runner) {
		target.Runner = "local" // an engine adds nothing to its host
	}
	if host, ok := e.hosts[target]; ok {
		return host, nil
	}
	host, err := e.config.Connector.Host(ctx, target)
	if err == nil {
		e.hosts[target] = host
	}
	return host, err
}

func (e *Engine) containers(ctx context.Context, host runners.Host, target Target) (runners.Containers, error) {
	e.connecting.Lock()
	defer e.connecting.Unlock()
	key := target
	key.Passive = false
	if containers, ok := e.engines[key]; ok {
		return containers, nil
	}
	containers, err := e.config.Connector.Containers(ctx, host, target)
	if err == nil {
		e.engines[key] = containers
	}
	return containers, err
}
