package carry

import (
	"context"
	"errors"

	"github.com/cuebox/cuebox/runners"
)

// Enter prepares for a process of this machine. leave is for when that has ended, and may be called again.
type Enter func(context.Context) (leave func() error, err error)

// Start starts a process between the two.
func (enter Enter) Start(ctx context.Context, machine runners.Machine, cmd runners.Command) (runners.Process, error) {
	leave, err := enter(ctx)
	if err != nil {
		return nil, err
	}
	started, err := machine.Start(ctx, cmd)
	if err != nil {
		return nil, errors.Join(err, leave())
	}
	return process{started, leave}, nil
}

type process struct {
	runners.Process
	leave func() error
}

func (p process) Wait() (int, error) {
	exit, err := p.Process.Wait()
	return exit, errors.Join(err, p.leave())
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
		return nil, errors.Join(err, leave())
	}
	return confined{started, leave}, nil
}

type confined struct {
	runners.ConfinedProcess
	leave func() error
}

func (p confined) Wait() (int, error) { return process{p.ConfinedProcess, p.leave}.Wait() }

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
