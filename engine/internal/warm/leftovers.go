package warm

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/engine/internal/redo"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// children remembers the processes of host steps. What one has left in the
// background, such as a server on its port, must end before the step is redone.
type children struct {
	mu sync.Mutex
	// byCommand has an entry for each step that a round of watch mode has taken up.
	byCommand map[string][]runners.Process
}

func commandKey(command plan.Command) string {
	return fmt.Sprintf("%q %q %q", command.Args, command.Env, command.Dir)
}

func (c *children) note(command plan.Command, process runners.Process) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if earlier, wanted := c.byCommand[commandKey(command)]; wanted {
		c.byCommand[commandKey(command)] = append(earlier, process)
	}
}

// renew kills what these steps have left, and remembers their processes from now on.
func (c *children) renew(ctx context.Context, operations []plan.Operation) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var kills errgroup.Group
	for _, op := range operations {
		if op.Step == nil {
			continue
		}
		key := commandKey(op.Step.Command)
		for _, process := range c.byCommand[key] {
			kills.Go(func() error { return process.Kill(ctx) })
		}
		c.byCommand[key] = nil
	}
	return kills.Wait()
}

// tidier keeps what validate steps leave in the workspace from swaying later verdicts.
type tidier struct {
	// provisioned is the workspace as provisioning left it, and known says that it has been looked at since.
	provisioned *workspace.Checkpoint
	known       bool
	// inherited is set while an earlier run's checkpoint is the one that counts.
	inherited bool
}

// noteProvisioned is for each time that the sandbox goes on to validating.
func (t *tidier) noteProvisioned(ctx context.Context, s *session.Session) {
	if t.known {
		return
	}
	// What provisioning wrote on an engine elsewhere must not be taken for leftovers later.
	if t.known = true; mayTidy(s) && s.Files.PullReadable(ctx) == nil {
		t.provisioned = s.Files.Local().Checkpoint(ctx)
	}
}

// mayTidy is false where a process may be using any file, and for a remote host, which has its own.
func mayTidy(s *session.Session) bool { return !s.Plan.Has(plan.KindProcess) && !s.Host().Remote }

// before tidies up for a round that runs every validate step. In any other, a step may need what another left.
func (t *tidier) before(ctx context.Context, s *session.Session, operations []plan.Operation) error {
	provisioned := t.provisioned
	if len(index.InStage(operations, plan.Provision)) > 0 {
		*t = tidier{}
	}
	if provisioned == nil || !mayTidy(s) || len(index.InStage(operations, plan.Validate)) != len(index.InStage(s.Plan.Operations, plan.Validate)) {
		return nil
	}
	if err := s.Files.PullReadable(ctx); err != nil {
		return err
	}
	provisioned.Tidy(writtenByServices(s.Plan.Plan))
	return s.Files.Push(ctx)
}

// writtenByServices returns the parts of the workspace that services have mounted writable.
func writtenByServices(p *plan.Plan) []string {
	var paths []string
	for _, op := range p.Operations {
		if op.Create == nil {
			continue
		}
		for _, bind := range redo.Binds(p, op.Create.Container) {
			if !bind.ReadOnly {
				paths = append(paths, bind.Path)
			}
		}
	}
	return paths
}
