package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/rogpeppe/go-internal/robustio"
	"golang.org/x/sync/errgroup"

	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// destroy removes everything of a sandbox that is in the state destroying. It
// goes by labels and by the record, never by memory, so any process can do it, any number of times.
func (s *sandbox) destroy(ctx context.Context) error {
	s.stack.Close()
	if err := s.removeResources(ctx); err != nil {
		_ = s.move(ctx, state.Failed) // it stays live either way, for the next try
		return s.unfinished(err)
	}
	if err := errors.Join(robustio.RemoveAll(s.scratch()), robustio.RemoveAll(s.store.Path(s.id, "pending"))); err != nil {
		return err
	}
	return s.move(ctx, state.Destroyed)
}

func (s *sandbox) removeResources(ctx context.Context) error {
	host := s.stack.Host
	// Processes go first, since a step that still runs could start containers. A
	// remote host's go last, since clearing it also removes files that are still needed.
	if !host.Info().Remote {
		if err := host.Clear(ctx, s.id); err != nil {
			return err
		}
	}
	if s.stack.Engine != nil {
		s.stack.SweepLatecomers(ctx)
	}
	if err := s.sweep(ctx, runners.KindContainer); err != nil {
		return err
	}
	var rest errgroup.Group
	rest.Go(func() error { return s.sweep(ctx, runners.KindNetwork, runners.KindVolume) })
	rest.Go(func() error {
		if err := s.removeFiles(ctx); err != nil || !s.mayHaveBuilt() {
			return err
		}
		return s.sweep(ctx, runners.KindImage) // last: reclaiming files takes an image
	})
	return rest.Wait()
}

func (s *sandbox) sweep(ctx context.Context, kinds ...runners.Kind) error {
	if s.stack.Engine == nil {
		return nil
	}
	return s.stack.Sweep(ctx, kinds...)
}

// mayHaveBuilt spares most runs the listing of images, which is slow.
func (s *sandbox) mayHaveBuilt() bool {
	return includes(s.plan, plan.KindBuild) || len(s.builds) > 0 || len(s.plan.Operations) == 0
}

func (s *sandbox) removeFiles(ctx context.Context) error {
	if s.current().Kept {
		if err := s.savePatch(ctx); err != nil {
			return fmt.Errorf("save the changes that were never applied: %w", err)
		}
	}
	if s.stack.Host.Info().Remote {
		if err := s.clearRemote(ctx); err != nil {
			return err
		}
	}
	return s.releaseWorkspace(ctx)
}

// unfinished describes a failed removal, with the commands that finish it.
func (s *sandbox) unfinished(err error) error {
	commands := []string{"Finish it with:", "  cuebox down " + s.id}
	if s.record.Endpoint != "" {
		program, filter := s.record.Runner, "--filter label="+plan.Label+"="+s.id
		if s.stack.Engine != nil {
			program = s.stack.Engine.Info().Name
		}
		commands = append(commands, "or, by hand:",
			fmt.Sprintf("  %[1]s rm -f -v $(%[1]s ps -aq %[2]s)", program, filter),
			fmt.Sprintf("  %[1]s network rm $(%[1]s network ls -q %[2]s)", program, filter),
			fmt.Sprintf("  %[1]s volume rm $(%[1]s volume ls -q %[2]s)", program, filter))
	}
	return fault.Newf("sandbox %s could not be removed: %v", s.id, err).Fixf("%s", strings.Join(commands, "\n"))
}
