package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"time"
)

// keeperPatience is how long a keeper goes on trying, as while an engine restarts.
const keeperPatience = 2 * time.Minute

// keeper is the process that removes a sandbox if this one dies first. It learns
// of the death from the end of a pipe, which not even SIGKILL can prevent.
type keeper struct {
	command *exec.Cmd
	pipe    io.Closer
}

func (s *sandbox) startKeeper() (*keeper, error) {
	if len(s.config.Keeper) == 0 {
		return nil, nil
	}
	args := slices.Concat(s.config.Keeper[1:], []string{s.id})
	command := exec.Command(s.config.Keeper[0], args...) //nolint:noctx // it must outlive every context
	command.Dir, command.SysProcAttr = s.config.StateDir, detached()
	// Where cuebox is itself a step, the variable spares its keeper when that step is killed.
	command.Env = append(slices.Clip(s.config.Environ), "CUEBOX_KEEPER=1")
	// With the claims it keeps waiting runs away until the ports are really free.
	for _, lock := range s.claims {
		if file := lock.File(); file != nil && inheritsFiles {
			command.ExtraFiles = append(command.ExtraFiles, file)
		}
	}
	pipe, err := command.StdinPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start the keeper: %w", err)
	}
	return &keeper{command, pipe}, nil
}

// release dismisses the keeper if all is done, and else leaves the rest to it.
func (k *keeper) release(done bool) {
	switch {
	case k == nil:
	case done:
		_ = k.command.Process.Kill()
		_ = k.command.Wait()
	default:
		k.pipe.Close()
		go func() { _ = k.command.Wait() }()
	}
}

// Keep is the work of a keeper process: it waits until parent ends, and then
// removes the sandbox unless it was kept or is gone already.
func (e *Engine) Keep(ctx context.Context, id string, parent io.Reader) error {
	_, _ = io.Copy(io.Discard, parent)
	if _, err := e.store.Read(id); errors.Is(err, ErrUnknownSandbox) {
		return e.store.Forget(id) // its maker died before the record was complete
	}
	ctx, cancel := context.WithTimeout(ctx, keeperPatience)
	defer cancel()
	for {
		_, err := e.reap(ctx, id, keeperPatience, Options{}, isOrphan)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(time.Second):
		}
	}
}
