package session

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/cuebox/cuebox/engine/internal/stack"
	"github.com/cuebox/cuebox/engine/internal/symbol"
	"github.com/cuebox/cuebox/engine/plan"
)

// Load reads the kept sandbox with exactly this id, to take the draft's place: it gets the draft's secrets and listener.
func (d *Draft) Load(id string) (*Recorded, error) {
	recorded, err := d.Env.Load(id)
	if err != nil {
		return nil, err
	}
	recorded.Secrets, recorded.Events.Mask, recorded.Events.sink = d.Secrets, d.Secrets.Mask, d.Events.sink
	return recorded, nil
}

// Digest changes with any value. The salt keeps equal values of two sandboxes from showing.
func (s Secrets) Digest(salt string) string {
	hash := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(s.values)) {
		fmt.Fprintf(hash, "%q %q %q\n", salt, name, s.values[name])
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// Marks turns the sandbox's processes into text and back.
func (s *Session) Marks() stack.Marks {
	return stack.Marks{Finder: s.Sandbox.Capabilities().Finder, Sandbox: s.ID}
}

// Resume takes over the services and processes that another program left, and names those that are not as it left them.
func (s *Session) Resume(ctx context.Context, saved stack.Saved) (dead []string, err error) {
	s.Stack.Inherit(saved)
	var (
		looks errgroup.Group
		mu    sync.Mutex
	)
	look := func(name string, resume func() (bool, error)) {
		looks.Go(func() error {
			intact, err := resume()
			if !intact {
				mu.Lock()
				defer mu.Unlock()
				dead = append(dead, name)
			}
			return err
		})
	}
	looks.SetLimit(16)
	values := s.ContainerValues()
	for _, op := range s.Plan.Of(plan.KindStart) {
		_, started := saved.Standings[s.Named(op.Start.Container)]
		if seed := s.Plan.Seed(); seed != nil && slices.Contains(seed.Skipped, op.ID) && !started {
			continue // its work is in the seeded data
		}
		container := symbol.Expand(s.Plan.Container(op.Start.Container), values)
		look(op.Name, func() (bool, error) { return s.Stack.Resume(ctx, op.Name, container, saved) })
	}
	for _, op := range s.Plan.Of(plan.KindProcess) {
		look(op.Name, func() (bool, error) {
			return s.Stack.Processes.Resume(ctx, op.Name, s.ProcessPort(op.Name), saved, s.Marks())
		})
	}
	err = looks.Wait()
	slices.Sort(dead)
	return dead, err
}
