package engine

import (
	"slices"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/redo"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// tidier keeps what validate steps leave in the workspace from swaying later verdicts.
// Only the round in flight touches it.
type tidier struct {
	// provisioned is the workspace as provisioning left it, and known says that it has been looked at since.
	provisioned *workspace.Checkpoint
	known       bool
}

// overhear passes events on, and takes a checkpoint when a sandbox goes from provisioning to validating.
func (t *tidier) overhear(s *sandbox, next event.Sink) event.Sink {
	return func(e event.Event) {
		if moved, ok := e.Body.(event.Moved); ok && moved.To == string(state.Active) && !t.known {
			t.provisioned, t.known = s.workspace.Checkpoint(), true
		}
		if next != nil {
			next(e)
		}
	}
}

// before tidies up for a round that runs every validate step. In any other, a step may need what another left.
func (t *tidier) before(r *round) {
	// A process may be using any file, and a remote host has its own.
	safe := !includes(r.plan, plan.KindProcess) && !r.stack.Host.Info().Remote
	if t.provisioned != nil && safe && countValidate(r.operations) == countValidate(r.plan.Operations) {
		t.provisioned.Tidy(writtenByServices(r.plan))
	}
	if r.has(plan.Provision) {
		*t = tidier{}
	}
}

func countValidate(operations []plan.Operation) int {
	return len(slices.DeleteFunc(slices.Clone(operations), func(op plan.Operation) bool { return op.Stage != plan.Validate }))
}

// writtenByServices returns the parts of the workspace that services have mounted writable.
func writtenByServices(p *plan.Plan) []string {
	var mounts []runners.Mount
	for _, op := range p.Operations {
		if op.Create != nil {
			mounts = append(mounts, op.Create.Container.Mounts...)
		}
	}
	var paths []string
	for _, mount := range mounts {
		if bound, ok := redo.Bound(mount); ok && !mount.ReadOnly {
			paths = append(paths, bound)
		}
	}
	return paths
}
