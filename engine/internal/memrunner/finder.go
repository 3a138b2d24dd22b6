package memrunner

import (
	"context"
	"fmt"

	"github.com/cuebox/cuebox/runners"
)

func markOf(process *Process) string { return fmt.Sprintf("%p", process) }

func (machine) Mark(started runners.Process) string {
	if h, ok := started.(hostProcess); ok {
		return markOf(h.process)
	}
	return ""
}

// marked needs the place's lock.
func (p *Place) marked(sandbox, mark string) *Process {
	for process, owner := range p.processes {
		if owner == sandbox && markOf(process) == mark {
			return process
		}
	}
	return nil
}

func (m machine) Running(ctx context.Context, sandbox, mark string) (running bool, err error) {
	err = m.place.quick(ctx, "Running", sandbox, func() error {
		running = m.place.marked(sandbox, mark) != nil
		return nil
	})
	return running, err
}

func (m machine) Kill(ctx context.Context, sandbox, mark string) error {
	return m.place.call(ctx, "Kill", sandbox, func() error {
		var process *Process
		m.place.change(func() { process = m.place.marked(sandbox, mark) })
		if process == nil {
			return nil
		}
		process.Exit(killed)
		return m.place.await(ctx, func() bool { return m.place.processes[process] == "" })
	})
}
