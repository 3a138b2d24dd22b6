package stack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cuebox/cuebox/engine/plan"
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

// ProjectName returns the Compose project name of a sandbox, which begins the names of its resources.
func ProjectName(sandbox string) string {
	return strings.Replace(plan.Project, plan.SandboxID, sandbox, 1)
}

// SweepLatecomers outwaits the creates that a dead program left unanswered. Some were
// never sent, so that may take long; meanwhile it removes whatever there is.
func (s *Stack) SweepLatecomers(ctx context.Context) {
	for began := time.Now(); time.Since(began) < createWindow && s.Pending.Since(time.Now().Add(-createLife)); {
		// Errors are left for the sweep that follows.
		if found, _ := s.sweepOnce(ctx, runners.KindContainer); found == 0 {
			_, _ = s.sweepOnce(ctx, runners.KindNetwork, runners.KindVolume)
		}
		if sleep(ctx, backoff(began)) != nil {
			return
		}
	}
}

// Sweep removes the sandbox's resources of the given kinds, whoever created them,
// and returns only when a fresh listing shows none.
// Kinds are removed side by side, so containers need a sweep of their own first.
func (s *Stack) Sweep(ctx context.Context, kinds ...runners.Kind) error {
	for progress, before := time.Now(), math.MaxInt; ; {
		found, err := s.sweepOnce(ctx, kinds...)
		fewer := found < before
		before = found
		switch {
		case err == nil && found == 0:
			return nil
		case fewer && err == nil:
			progress = time.Now()
			continue
		case fewer:
			progress = time.Now()
		case time.Since(progress) > sweepPatience:
			return cmp.Or(err, fmt.Errorf("the engine still lists %d things that it has removed", found))
		}
		if stopped := sleep(ctx, 100*time.Millisecond); stopped != nil {
			return errors.Join(stopped, err)
		}
	}
}

func (s *Stack) sweepOnce(ctx context.Context, kinds ...runners.Kind) (found int, err error) {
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
			resources, failure := s.Owned(ctx, kind)
			note(len(resources), failure)
			for _, resource := range resources {
				removals.Go(func() {
					s.Pending.End(resource.Name)
					if failure := s.Engine.Remove(ctx, resource); failure != nil {
						note(0, fmt.Errorf("remove %s %s: %w", kind, resource.Name, failure))
					}
				})
			}
		})
	}
	removals.Wait()
	return found, err
}

// Owned lists the sandbox's resources of one kind.
func (s *Stack) Owned(ctx context.Context, kind runners.Kind) ([]runners.Resource, error) {
	project := ProjectName(s.Sandbox)
	if kind == runners.KindImage {
		// A label for each sandbox would spoil the layer cache.
		images, err := s.Engine.List(ctx, kind, "")
		return slices.DeleteFunc(images, func(image runners.Resource) bool {
			return !strings.HasPrefix(image.Name, "localhost/"+project+"-")
		}), err
	}
	if kind == runners.KindVolume {
		// An engine makes a missing volume for a late container itself, with no labels.
		volumes, err := s.Engine.List(ctx, kind, "")
		return slices.DeleteFunc(volumes, func(volume runners.Resource) bool {
			return volume.Labels[plan.Label] != s.Sandbox && !strings.HasPrefix(volume.Name, project+"_")
		}), err
	}
	var (
		guests  []runners.Resource
		listing errgroup.Group
	)
	if kind == runners.KindContainer {
		// What a step started with `docker compose run` lacks the sandbox's label.
		listing.Go(func() (err error) {
			guests, err = s.Engine.List(ctx, kind, "com.docker.compose.project="+project)
			return err
		})
	}
	owned, err := s.Engine.List(ctx, kind, plan.Label+"="+s.Sandbox)
	err = cmp.Or(err, listing.Wait())
	return append(owned, slices.DeleteFunc(guests, func(r runners.Resource) bool { return r.Labels[plan.Label] == s.Sandbox })...), err
}
