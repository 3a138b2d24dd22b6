package engine

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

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
	if c.byCommand == nil {
		c.byCommand = map[string][]runners.Process{}
	}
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
