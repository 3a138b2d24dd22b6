package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/cuebox/cuebox/engine/internal/stack"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// Dead describes each service or process of a kept sandbox that should be running and is not.
// It asks the runner, and fails if that does not answer.
func (s *Session) Dead(ctx context.Context) ([]string, error) {
	starts := s.Plan.Of(plan.KindStart)
	statuses := make([]*runners.Status, len(starts))
	var asking errgroup.Group
	for i, op := range starts {
		asking.Go(func() (err error) {
			statuses[i], err = s.status(ctx, op.Start.Container)
			return err
		})
	}
	if err := asking.Wait(); err != nil {
		return nil, err
	}
	anyRuns := slices.ContainsFunc(statuses, func(status *runners.Status) bool { return status != nil && status.Running })
	var dead []string
	for i, op := range starts {
		ready, status := s.readyOf(op.Start.Container), statuses[i]
		// One that nothing shows to be a server may be a job that nobody declared.
		mayBeDone := anyRuns && ready.Probe == nil && !looksLikeServer(s.Plan.Container(op.Start.Container))
		switch {
		case ready.Job || ready.Optional:
		case status == nil:
			dead = append(dead, "service "+op.Name+" is gone")
		case !status.Running && (status.ExitCode != 0 || !mayBeDone):
			dead = append(dead, fmt.Sprintf("service %s exited with status %d", op.Name, status.ExitCode))
		}
	}
	return append(dead, s.deadProcesses(ctx)...), context.Cause(ctx)
}

// status returns nil for a container that does not exist.
func (s *Session) status(ctx context.Context, planned string) (*runners.Status, error) {
	instance, err := s.Sandbox.Attach(s.Named(planned))
	if err != nil {
		return nil, err
	}
	status, err := instance.Status(ctx)
	if errors.Is(err, runners.ErrNotFound) {
		return nil, nil
	}
	return &status, err
}

func (s *Session) readyOf(container string) plan.Ready {
	for _, op := range s.Plan.Of(plan.KindReady) {
		if slices.Contains(op.Ready.Containers, container) {
			return *op.Ready
		}
	}
	return plan.Ready{}
}

func looksLikeServer(container runners.Container) bool {
	restarts := container.Restart == "always" || container.Restart == "unless-stopped"
	return restarts || container.Health != nil || len(container.Networking.Ports)+len(container.Networking.Expose) > 0
}

// deadProcesses can tell only of those that were probed on a port of the machine.
func (s *Session) deadProcesses(ctx context.Context) (dead []string) {
	for _, op := range s.Plan.Of(plan.KindReady) {
		probe := op.Ready.Probe
		if op.Ready.Process == "" || probe == nil || probe.Endpoint == nil || probe.Endpoint.Container != "" || s.Plan.Limits.Isolates() {
			continue
		}
		port := cmp.Or(probe.Endpoint.Port, s.ProcessPort(op.Ready.Process))
		if !stack.Answers(ctx, s.Sandbox.Machine(), port) {
			dead = append(dead, fmt.Sprintf("process %s does not answer on port %d", op.Ready.Process, port))
		}
	}
	return dead
}
