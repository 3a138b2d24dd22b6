package engine

import (
	"context"
	"time"

	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// killedStatus is what a command exits with after SIGKILL, the kernel's answer to a lack of memory.
const killedStatus = 128 + 9

// executeWarm runs a step in the container that it shares with others. An image that cannot
// be kept running gets a container for each step after all.
func (s *sandbox) executeWarm(ctx context.Context, step plan.Step, streams runners.Streams) (int, error) {
	create, err := s.prepareHeld(*step.OneOff)
	if err != nil {
		return 0, err
	}
	name := s.named(step.Warm)
	exec := runners.Exec{
		Args: step.Args, Dir: create.Container.Dir, Streams: streams,
		Env: s.stepEnv(step.Env, s.symbolsFor(step.OneOff.Container)),
	}
	if err := s.stack.Warm(ctx, name, create.Container); err != nil {
		return s.executeOnce(ctx, step, streams)
	}
	exit, err := s.stack.Engine.Exec(ctx, name, exec)
	if exit != 0 || err != nil {
		s.discard(ctx, name) // what failed may have left anything behind
	}
	if exit == killedStatus && s.plan.Limits.Memory > 0 {
		tell(streams, "the command was killed, most likely for using more than %s (constraints.memory)", s.plan.Limits.Memory)
	}
	return exit, err
}

// discard removes a container even after ctx has ended. If that fails, teardown tries again and reports.
func (s *sandbox) discard(ctx context.Context, container string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	_ = s.stack.Discard(ctx, container)
}
