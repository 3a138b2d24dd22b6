package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cuebox/cuebox/runners"
)

const (
	// createWindow is how long a create may take effect after its caller has died.
	createWindow = 10 * time.Second
	// createLife is the same from the moment it was begun, which includes its wait for a turn.
	createLife = time.Minute
	// sweepPatience is how long a sweep goes on without progress, as while an engine restarts.
	sweepPatience = 15 * time.Second
)

func (s hostSandbox) Destroy(ctx context.Context, cleanup runners.Cleanup) error {
	if err := s.clearLocal(ctx); err != nil {
		return err
	}
	return s.removeFiles(ctx, s, cleanup)
}

// Destroy goes by labels, never by memory.
func (s *sandbox) Destroy(ctx context.Context, cleanup runners.Cleanup) error {
	for _, network := range s.gateways.files.list(runners.KindNetwork) {
		s.gateways.abandon(network)
	}
	if err := s.clearLocal(ctx); err != nil {
		return err
	}
	sweeper := s.sweeper()
	sweeper.awaitLateCreates(ctx)
	if err := sweeper.sweep(ctx, runners.KindContainer); err != nil {
		return err
	}
	var rest errgroup.Group
	rest.Go(func() error { return sweeper.sweep(ctx, runners.KindNetwork, runners.KindVolume) })
	rest.Go(func() error {
		if err := s.removeFiles(ctx, s, cleanup); err != nil || !cleanup.Built {
			return err
		}
		return sweeper.sweep(ctx, runners.KindImage) // last: reclaiming files takes an image
	})
	return cmp.Or(rest.Wait(), sweeper.checkAbandoned())
}

// clearLocal ends the processes first, since a step that still runs could start containers.
// A remote host's go last, since clearing it also removes files that are still needed.
func (s hostSandbox) clearLocal(ctx context.Context) error {
	if s.place.host.Info().Remote {
		return nil
	}
	return s.place.host.Clear(ctx, s.id)
}

func (s hostSandbox) removeFiles(ctx context.Context, files runners.Files, cleanup runners.Cleanup) error {
	if cleanup.Files != nil {
		if err := cleanup.Files(ctx); err != nil {
			return err
		}
	}
	if !s.place.host.Info().Remote {
		return nil
	}
	return runners.Reclaiming(ctx, files, cleanup.Images, func() error { return s.place.host.Clear(ctx, s.id) })
}

// sweeper finds and removes a sandbox's resources, whoever created them.
type sweeper struct {
	id      string
	engine  runners.Containers
	pending pending
}

func (s *sandbox) sweeper() sweeper { return sweeper{s.id, s.engine, s.pending} }

// awaitLateCreates waits for the creates that a dead program left unanswered. Some were
// never sent, so that may take long; meanwhile it removes whatever there is.
func (s sweeper) awaitLateCreates(ctx context.Context) {
	for began := time.Now(); time.Since(began) < createWindow && len(s.pending.since(time.Now().Add(-createLife))) > 0; {
		// Errors are left for the sweep that follows.
		if found, err := s.sweepOnce(ctx, runners.KindContainer); errors.Is(err, runners.ErrHung) {
			return
		} else if found == 0 {
			_, _ = s.sweepOnce(ctx, runners.KindNetwork, runners.KindVolume)
		}
		if sleep(ctx, backoff(began)) != nil {
			return
		}
	}
}

// checkAbandoned keeps the sandbox live, for its keeper, while a create that is known to have been sent may yet take effect.
func (s sweeper) checkAbandoned() error {
	for _, note := range s.pending.since(time.Now().Add(-createLife)) {
		if note.Size() > 0 {
			return fmt.Errorf("%w, and may still create %s", runners.ErrHung, note.Name())
		}
	}
	return nil
}

// sweep removes the resources of the given kinds, and returns only when a fresh listing shows none.
// Kinds are removed side by side, so containers need a sweep of their own first.
func (s sweeper) sweep(ctx context.Context, kinds ...runners.Kind) error {
	for progress, before := time.Now(), math.MaxInt; ; {
		found, err := s.sweepOnce(ctx, kinds...)
		fewer := found < before
		before = found
		switch {
		case err == nil && found == 0:
			return nil
		case errors.Is(err, runners.ErrHung):
			return err
		case fewer && err == nil:
			progress = time.Now()
			continue
		case fewer:
			progress = time.Now()
		case time.Since(progress) > sweepPatience:
			return cmp.Or(err, fmt.Errorf("the engine still lists %d containers, networks or volumes after removing them", found))
		}
		if stopped := sleep(ctx, 100*time.Millisecond); stopped != nil {
			return errors.Join(stopped, err)
		}
	}
}

func (s sweeper) sweepOnce(ctx context.Context, kinds ...runners.Kind) (found int, err error) {
	var (
		mu       sync.Mutex
		removals sync.WaitGroup
	)
	note := func(foundNow int, failure error) {
		mu.Lock()
		defer mu.Unlock()
		found += foundNow
		if err == nil {
			err = failure
		}
	}
	for _, kind := range kinds {
		removals.Go(func() {
			resources, failure := s.owned(ctx, kind)
			note(len(resources), failure)
			for _, resource := range resources {
				removals.Go(func() {
					s.pending.end(resource.Name)
					if failure := s.engine.Remove(ctx, resource); failure != nil {
						note(0, fmt.Errorf("remove %s %s: %w", kind, resource.Name, failure))
					}
				})
			}
		})
	}
	removals.Wait()
	return found, err
}

// owned lists the sandbox's resources of one kind.
func (s sweeper) owned(ctx context.Context, kind runners.Kind) ([]runners.Resource, error) {
	project := runners.ProjectName(s.id)
	if kind == runners.KindImage {
		// A label for each sandbox would spoil the layer cache.
		images, err := s.engine.List(ctx, kind, "")
		return slices.DeleteFunc(images, func(image runners.Resource) bool {
			return !strings.HasPrefix(path.Base(image.Name), project+"-") // a step's Compose tags its builds without localhost/
		}), err
	}
	if kind == runners.KindVolume {
		// An engine makes a missing volume for a late container itself, with no labels.
		volumes, err := s.engine.List(ctx, kind, "")
		unfinished := unfinishedBases(volumes, s.id)
		return append(unfinished, slices.DeleteFunc(volumes, func(volume runners.Resource) bool {
			return volume.Labels[runners.Label] != s.id && !strings.HasPrefix(volume.Name, project+"_")
		})...), err
	}
	var (
		guests  []runners.Resource
		listing errgroup.Group
	)
	// What a step's own `docker compose run` or `up` has made lacks the sandbox's label.
	listing.Go(func() (err error) {
		guests, err = s.engine.List(ctx, kind, "com.docker.compose.project="+project)
		return err
	})
	owned, err := s.engine.List(ctx, kind, runners.Label+"="+s.id)
	err = cmp.Or(err, listing.Wait())
	return append(owned, slices.DeleteFunc(guests, func(r runners.Resource) bool { return r.Labels[runners.Label] == s.id })...), err
}
