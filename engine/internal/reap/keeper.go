package reap

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"time"

	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/runners"
)

// keeperPatience is how long a keeper goes on trying, as while an engine restarts.
const keeperPatience = 2 * time.Minute

// Keeper is the process that removes a sandbox if this one dies first. It learns of the
// death from the end of a pipe, which not even SIGKILL can prevent. A nil one does nothing.
type Keeper struct {
	command *exec.Cmd
	pipe    io.Closer
}

// StartKeeper starts program, which is to call [RunKeeper], unless that is empty. The keeper
// inherits locks, and so keeps waiting runs away until the sandbox's ports are really free.
func StartKeeper(env *session.Env, program []string, id string, locks []runners.Lock) (*Keeper, error) {
	if len(program) == 0 {
		return nil, nil
	}
	command := exec.Command(program[0], slices.Concat(program[1:], []string{id})...) //nolint:noctx // it must outlive every context
	command.Dir, command.SysProcAttr = env.Store.Root, detached()
	// Where cuebox is itself a step, the variable spares its keeper when that step is killed.
	command.Env = append(slices.Clip(env.Caller), "CUEBOX_KEEPER=1")
	for _, lock := range locks {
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
	return &Keeper{command, pipe}, nil
}

// Dismiss ends a keeper that has nothing to do.
func (k *Keeper) Dismiss() {
	if k != nil {
		_ = k.command.Process.Kill()
		_ = k.command.Wait()
	}
}

// HandOver leaves the removal to the keeper.
func (k *Keeper) HandOver() {
	if k != nil {
		k.pipe.Close()
		go func() { _ = k.command.Wait() }()
	}
}

// RunKeeper is the work of a keeper process: it waits until parent ends, and then
// removes the sandbox unless it was kept or is gone already.
func RunKeeper(ctx context.Context, env *session.Env, id string, parent io.Reader) error {
	_, _ = io.Copy(io.Discard, parent)
	if _, err := env.Store.Read(id); errors.Is(err, state.ErrUnknown) {
		return env.Store.Forget(id) // its maker died before the record was complete
	}
	ctx, cancel := context.WithTimeout(ctx, keeperPatience)
	defer cancel()
	var cause error
	for {
		_, err := Orphan(ctx, env, id, keeperPatience)
		if _, damaged := errors.AsType[*state.DamagedError](err); damaged {
			err = Down(ctx, env, id, Options{})
		}
		if err == nil {
			return nil
		}
		if cause == nil || ctx.Err() == nil { // a try that was cut short tells less than the one before
			cause = err
		}
		select {
		case <-ctx.Done():
			return cause
		case <-time.After(time.Second):
		}
	}
}
