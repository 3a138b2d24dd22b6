// Package session opens sandboxes. Each of its types is one stage, and has all that the stage needs:
//
//	Draft     a plan with its secrets read; nothing exists yet
//	Recorded  a record on disk; no runner has been asked
//	Session   a record with its runner open
package session

import (
	"path/filepath"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/environ"
	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/limits"
	"github.com/cuebox/cuebox/engine/internal/policy"
	"github.com/cuebox/cuebox/engine/internal/runnerset"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// Env is what all the sandboxes of one engine share.
type Env struct {
	Store      state.Store
	Workspaces *workspace.Store
	Caller     environ.Caller
	Runners    runnerset.Set
	Policies   policy.Set
	Checker    *limits.Checker
	// CacheDir is the folder that carries seeds and built images to other machines, or empty.
	CacheDir string
}

// NewEnv creates nothing. policies holds the paths of the operator's.
func NewEnv(stateDir string, caller environ.Caller, all runnerset.Set, policies []string) *Env {
	return &Env{
		Store: state.Store{Root: stateDir}, Workspaces: workspace.NewStore(filepath.Join(stateDir, "workspaces")),
		Caller: caller, Runners: all, Policies: policy.Set{Files: policies, Caller: caller}, Checker: limits.NewChecker(caller, all),
	}
}

// StoredPlan returns the plan of the sandbox with exactly this id.
func (env *Env) StoredPlan(id string) (*plan.Plan, error) {
	stored, err := env.Store.ReadPlan(id)
	if err != nil {
		return nil, err
	}
	return plan.Decode(stored)
}

func (env *Env) identity(id string, secrets Secrets) runners.Identity {
	return runners.Identity{ID: id, Scratch: env.Store.Scratch(id), Mask: secrets.Mask.String}
}

// RemovalError describes a failed removal, with the commands that finish it.
func (env *Env) RemovalError(record state.Record, err error) error {
	fix := "Finish it with:\n  cuebox down " + record.ID
	if runner, unknown := env.Runners.Find(record.Runner); unknown == nil {
		if byHand := runner.RemovalCommands(record.Locator, record.ID); len(byHand) > 0 {
			fix += "\nor, by hand:\n  " + strings.Join(byHand, "\n  ")
		}
	}
	return fault.Newf("sandbox %s could not be removed: %v", record.ID, err).Fixf("%s", fix)
}
