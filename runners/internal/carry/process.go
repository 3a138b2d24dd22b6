package carry

import (
	"context"
	"errors"
	"sync"

	"github.com/cuebox/cuebox/runners"
)

// Enter prepares for a process of this machine. leave is called once that has ended, with its exit status.
type Enter func(context.Context) (leave func(exit int) error, err error)

// Start starts a process between the two.
func (enter Enter) Start(ctx context.Context, machine runners.Machine, cmd runners.Command) (runners.Process, error) {
	leave, err := enter(ctx)
	if err != nil {
		return nil, err
	}
	started, err := machine.Start(ctx, cmd)
	if err != nil {
		return nil, errors.Join(err, leave(0))
	}
	return process{started, waitThen(started, leave)}, nil
}

type process struct {
	runners.Process
	wait func() (int, error)
}

func (p process) Wait() (int, error) { return p.wait() }

func waitThen(started runners.Process, leave func(exit int) error) func() (int, error) {
	return sync.OnceValues(func() (int, error) {
		exit, err := started.Wait()
		return exit, errors.Join(err, leave(exit))
	})
}

// Confiner returns one that starts its processes in the same way, or nil for nil.
func (enter Enter) Confiner(inner runners.Confiner) runners.Confiner {
	if inner == nil {
		return nil
	}
	return confiner{inner, enter}
}

type confiner struct {
	runners.Confiner
	enter Enter
}

func (c confiner) StartConfined(ctx context.Context, cmd runners.Command, limits runners.Confinement) (runners.ConfinedProcess, error) {
	leave, err := c.enter(ctx)
	if err != nil {
		return nil, err
	}
	started, err := c.Confiner.StartConfined(ctx, cmd, limits)
	if err != nil {
		return nil, errors.Join(err, leave(0))
	}
	return confined{started, waitThen(started, leave)}, nil
}

type confined struct {
	runners.ConfinedProcess
	wait func() (int, error)
}

func (p confined) Wait() (int, error) { return p.wait() }

// Finder returns one that knows those processes, or nil for nil.
func Finder(inner runners.Finder) runners.Finder {
	if inner == nil {
		return nil
	}
	return finder{inner}
}

type finder struct{ runners.Finder }

func (f finder) Mark(started runners.Process) string {
	switch wrapped := started.(type) {
	case process:
		started = wrapped.Process
	case confined:
		started = wrapped.ConfinedProcess
	}
	return f.Finder.Mark(started)
}
