package daemon

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/atomicfile"
)

// freezer halts a sandbox's containers for a while. It notes them on disk first, so that
// the next program to open the sandbox can resume them if this one is killed.
type freezer struct {
	sandbox *sandbox
	note    string
}

func (s *sandbox) freezer() freezer { return freezer{s, filepath.Join(s.scratch, "frozen")} }

func (f freezer) lockName() string { return "frozen-" + f.sandbox.id }

func (f freezer) during(ctx context.Context, do func() error) (err error) {
	lock, err := runners.AwaitLock(ctx, f.sandbox.place.host, f.lockName(), func() {})
	if err != nil {
		return err
	}
	defer lock.Close()
	running, err := f.running(ctx)
	if err != nil {
		return err
	}
	if err := errors.Join(os.MkdirAll(f.sandbox.scratch, 0o700), atomicfile.Write(f.note, []byte(strings.Join(running, "\n")), 0o600, false)); err != nil {
		return err
	}
	// A call that is given up halfway could take effect after the thaw.
	steady := context.WithoutCancel(ctx)
	defer func() { err = errors.Join(err, f.thaw(steady, running)) }()
	for _, name := range running {
		if f.sandbox.engine.SetPaused(steady, name, true) == nil {
			continue
		}
		// A rootless engine on cgroup v1 cannot pause.
		if err := f.sandbox.engine.Stop(steady, name, 10*time.Second); err != nil {
			return err
		}
	}
	return do()
}

func (f freezer) running(ctx context.Context) (names []string, err error) {
	containers, err := f.sandbox.sweeper().owned(ctx, runners.KindContainer)
	if err != nil {
		return nil, err
	}
	for _, container := range containers {
		if container.Labels[toolboxLabel] != "" {
			continue
		}
		_ = f.sandbox.engine.SetPaused(ctx, container.Name, false) // an earlier release left no note
		state, err := f.sandbox.engine.Inspect(ctx, container.Name)
		if err != nil {
			return nil, err
		} else if state.Running {
			names = append(names, container.Name)
		}
	}
	return names, nil
}

// thaw resumes containers, whether they were paused, stopped or never reached.
func (f freezer) thaw(ctx context.Context, names []string) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	var errs []error
	for _, name := range names {
		if f.sandbox.engine.SetPaused(ctx, name, false) == nil {
			continue
		}
		state, err := f.sandbox.engine.Inspect(ctx, name)
		if err == nil && !state.Running {
			err = f.sandbox.engine.Start(ctx, name)
		}
		if !errors.Is(err, runners.ErrNotFound) {
			errs = append(errs, err)
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return os.Remove(f.note)
}

// mend undoes the freeze of a program that has died. If it fails, the next program tries again.
func (f freezer) mend(ctx context.Context) {
	if _, err := os.Stat(f.note); err != nil || f.sandbox.scratch == "" {
		return
	}
	lock, err := f.sandbox.place.host.Lock(ctx, f.lockName())
	if err != nil {
		return
	}
	defer lock.Close()
	if names, err := os.ReadFile(f.note); err == nil {
		_ = f.thaw(ctx, strings.Fields(string(names)))
	}
	f.sandbox.toolbox(savingRole, runners.Helper{}).remove(ctx)
}
