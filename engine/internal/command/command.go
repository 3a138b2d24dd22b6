// Package command runs a sandbox's commands where the plan says, within its constraints.
package command

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/egress"
	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/limits"
	"github.com/cuebox/cuebox/engine/internal/rules"
	"github.com/cuebox/cuebox/engine/internal/script"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// Executor runs the commands of one sandbox.
type Executor struct {
	compose composeProgram
	session *session.Session
	// spawned, if set, is told of the process of each command on the host.
	spawned func(plan.Command, runners.Process)
}

// New returns an executor. spawned may be nil.
func New(s *session.Session, spawned func(plan.Command, runners.Process)) *Executor {
	return &Executor{session: s, spawned: spawned}
}

// WithArguments returns a step that gives its command these arguments.
func WithArguments(step plan.Step, arguments []string) plan.Step {
	step.Args = script.WithArguments(step.Args, step.Shell, step.Text, arguments)
	if step.OneOff != nil && len(arguments) > 0 {
		step.OneOff = new(*step.OneOff)
		rules.SetCommand(&step.OneOff.Container, step.Args, step.Entrypoint)
	}
	return step
}

// Run runs a command to its end, if the lists allow it, and kills its whole process tree if ctx ends.
// who is the step, service or process that it runs for.
func (x *Executor) Run(ctx context.Context, who string, step plan.Step, streams runners.Streams) (int, error) {
	if err := x.check(ctx, who, step); err != nil {
		return 0, err
	}
	if s := x.session; step.OneOff != nil && s.Plan.Limits.AllowedHosts != nil {
		s.Egress.Assign(who, s.Named(step.OneOff.Container.Name), s.Named(step.Warm))
		defer s.Egress.Collect(context.WithoutCancel(ctx)) //nolint:errcheck // It is for the next step's sake; the round hears of a death.
	}
	return limits.WithinQuota(ctx, x.session.Plan.Limits.MaxOutput, streams, func(ctx context.Context, streams runners.Streams) (int, error) {
		return x.dispatch(ctx, who, step, streams)
	})
}

func (x *Executor) check(ctx context.Context, who string, step plan.Step) error {
	s := x.session
	runThere := func(ctx context.Context, args []string, streams runners.Streams) (int, error) {
		if step.OneOff != nil {
			return x.runBeside(ctx, *step.OneOff, args, streams)
		}
		return x.dispatch(ctx, who, plan.Step{Command: plan.Command{Args: args}, Container: step.Container}, streams)
	}
	target := limits.Target{Workspace: s.Handle.Record().Workspace, Remote: s.Host().Remote, Run: runThere}
	return s.Env.Checker.CheckStep(ctx, s.Plan, step, target)
}

func (x *Executor) dispatch(ctx context.Context, who string, step plan.Step, streams runners.Streams) (int, error) {
	switch {
	case step.Warm != "":
		return x.runWarm(ctx, step, streams)
	case step.OneOff != nil:
		return x.runOneOff(ctx, step, streams)
	case step.Container != "":
		return x.runInService(ctx, step, streams)
	}
	return x.runOnHost(ctx, who, step.Command, streams)
}

// RunAdHoc runs a command that is no part of the plan, under the same constraints as one that is.
// It gets the place, folder and variables of like, which is zero for the place of host steps.
func (x *Executor) RunAdHoc(ctx context.Context, run spec.Run, like plan.Step, streams runners.Streams) (int, error) {
	s := x.session
	if err := s.ApplyPolicies(ctx); err != nil {
		return 0, err
	}
	step := plan.Step{Command: plan.Command{Args: script.Argv(run, nil), Text: run.Script, Env: like.Env, Dir: like.Dir}, Container: like.Container}
	if run.Script != "" {
		step.Shell = run.Shell
	}
	switch {
	case like.Container != "":
	case like.OneOff == nil && !rules.MovesSteps(s.Plan.Limits, s.Env.Runners.TraitsOf(s.Plan.Runner.Name)):
		step.Args = script.Argv(run, new(s.Host()))
	case like.OneOff == nil && s.Plan.Shell == nil:
		return 0, spec.Problems{{
			Field:   "constraints",
			Message: fmt.Sprintf("sandbox %s runs no command on the host, and its profile has no image to run one in", s.ID),
			Fix:     "name a service with --service",
		}}
	default:
		// Only a container that runs already can be given input and a terminal.
		shell := *cmp.Or(like.OneOff, s.Plan.Shell)
		shell.Container.Name += "_" + strings.ToLower(rand.Text()[:8])
		step.OneOff, step.Warm = &shell, shell.Container.Name+"_warm"
		defer s.Stack.TryRemove(ctx, s.Named(shell.Container.Name))
		defer s.Stack.TryRemove(ctx, s.Named(step.Warm))
	}
	defer x.tellRefusals(ctx, streams)
	return x.Run(ctx, "the command", step, streams)
}

// tellRefusals is for a command that is part of no round, and so has no report.
func (x *Executor) tellRefusals(ctx context.Context, streams runners.Streams) {
	s := x.session
	if err := s.Egress.Collect(ctx); err != nil && ctx.Err() == nil {
		tell(streams, "cuebox: %v", fault.From(err))
	}
	asked, _ := s.Egress.Take(s.Plan.Services())
	for _, line := range egress.Describe(asked) {
		tell(streams, "cuebox: %s", s.Secrets.Mask.String(line))
	}
}

// tell adds a line to a command's output.
func tell(streams runners.Streams, format string, args ...any) {
	if streams.Stderr != nil {
		fmt.Fprintf(streams.Stderr, format+"\n", args...)
	}
}
