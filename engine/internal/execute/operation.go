package execute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/command"
	"github.com/cuebox/cuebox/engine/internal/dockerfile"
	"github.com/cuebox/cuebox/engine/internal/environ"
	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/stack"
	"github.com/cuebox/cuebox/engine/internal/supervise"
	"github.com/cuebox/cuebox/engine/internal/symbol"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// operator does what single operations say.
type operator struct {
	session  *session.Session
	commands *command.Executor
	report   *Report
	options  Options
	// untested is set if the sandbox is kept before any test has run, so that no artifact is expected yet.
	untested bool
	seeding  *seeding
	// dataUsed is set once a validate step may have changed the data.
	dataUsed atomic.Bool
}

// perform carries out an operation between the hooks. Only a step, or one that is skipped, changes outcome.
func (o *operator) perform(ctx context.Context, op plan.Operation, out *output, outcome *event.Outcome) error {
	if o.seeding.seeder.Skips(op) {
		outcome.Status, outcome.Reason = event.StatusSkipped, "its work is in the seeded data"
		return nil
	}
	hooks := o.options.Hooks
	if hooks.Before != nil {
		if done, err := hooks.Before(ctx, o.session, op); done || err != nil {
			return err
		}
	}
	if err := o.carryOut(ctx, op, out, outcome); err != nil || hooks.After == nil {
		return err
	}
	return hooks.After(ctx, o.session, op)
}

func (o *operator) carryOut(ctx context.Context, op plan.Operation, out *output, outcome *event.Outcome) error {
	s := o.session
	switch op.Kind {
	case plan.KindWorkspace:
		return o.createWorkspace(ctx)
	case plan.KindPull:
		return o.pull(ctx, op)
	case plan.KindBuild:
		return o.build(ctx, op, out)
	case plan.KindNetwork:
		network := symbol.Expand(*op.Network, s.ContainerValues())
		return s.Sandbox.Ensure(ctx, runners.Shared{Network: &network.Network, External: network.External})
	case plan.KindVolume:
		volume := symbol.Expand(*op.Volume, s.ContainerValues())
		return s.Sandbox.Ensure(ctx, runners.Shared{Volume: &volume.Volume, External: volume.External})
	case plan.KindCreate:
		return o.create(ctx, op)
	case plan.KindStart:
		return o.start(ctx, op, out)
	case plan.KindProcess:
		return o.commands.StartProcess(ctx, op.Name, *op.Process)
	case plan.KindReady:
		return o.awaitReady(ctx, op)
	case plan.KindStep:
		return o.step(ctx, op, out, outcome)
	case plan.KindStop:
		return o.stop(ctx, op.Stop.Grace, out)
	case plan.KindSeed:
		return o.seeding.perform(ctx, op, out)
	case plan.KindArtifacts:
		return o.collectArtifacts(ctx, op.Artifacts)
	case plan.KindRemove:
		return o.remove(ctx)
	}
	return fmt.Errorf("the plan has an operation of the unknown kind %q; use the cuebox that made it", op.Kind)
}

func (o *operator) createWorkspace(ctx context.Context) error {
	s := o.session
	options := session.WorkspaceOptions(s.Plan.Plan)
	options.Track = s.Plan.Cleanup != "always" || o.options.Apply
	if err := s.Files.Create(ctx, options); err != nil {
		return err
	}
	return s.Files.Push(ctx)
}

func (o *operator) pull(ctx context.Context, op plan.Operation) error {
	s := o.session
	pull := symbol.Expand(*op.Pull, s.ContainerValues())
	progress := func(p runners.Progress) {
		s.Events.Emit(event.Progress{ID: op.ID, Text: p.Status, Done: p.Done, Total: p.Total})
	}
	_, err := s.Sandbox.Image(ctx, runners.ImageRequest{Ref: pull.Image, Platform: pull.Platform, Policy: pull.Policy, Progress: progress})
	return err
}

func (o *operator) build(ctx context.Context, op plan.Operation, log io.Writer) error {
	s := o.session
	if err := o.commands.CheckBuild(*op.Build); err != nil {
		return err
	}
	// The context and secrets are read here, and sent to the engine wherever that is.
	if err := s.Files.PullReadable(ctx); err != nil {
		return err
	}
	values, local := s.ContainerValues(), s.Files.Local().Dir()
	values[plan.WorkspaceDir] = local
	build := symbol.Expand(*op.Build, values)
	if build.Context == "" {
		return s.Sandbox.Build(ctx, build.Build, nil, log)
	}
	build.Platform = cmp.Or(build.Platform, s.Plan.Runner.Platform) // it decides what $TARGETARCH reads
	files, err := dockerfile.OpenBuild(build)
	if missing, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(err, fs.ErrNotExist) {
		name := strings.TrimPrefix(missing.Path, local+string(filepath.Separator))
		return fault.Newf("service %s cannot be built: %s does not exist", op.Name, filepath.ToSlash(name)).
			Fixf("Correct its build's context or dockerfile, and see that workspace.exclude does not match them.")
	} else if err != nil {
		return err
	}
	files.Rebase(s.Plan.Pinned)
	if built := o.options.Hooks.Built; built != nil {
		defer built(op, files)
	}
	build.Dockerfile, build.Hidden, build.CacheDir = files.Name, files.Hidden(), s.Env.CacheDir
	return s.Sandbox.Build(ctx, build.Build, files, log)
}

func (o *operator) create(ctx context.Context, op plan.Operation) error {
	planned, err := o.seeding.seeder.NameVolumes(ctx, op)
	if err != nil {
		return err
	}
	container, err := o.commands.Prepare(planned)
	if err == nil {
		err = o.commands.LabelForCompose(ctx, &container.Create)
	}
	if creating := o.options.Hooks.Creating; creating != nil && err == nil {
		err = creating(ctx, o.session, op, &container.Container)
	}
	if err != nil {
		return err
	}
	return o.session.Stack.Create(ctx, container)
}

func (o *operator) start(ctx context.Context, op plan.Operation, log io.Writer) error {
	s := o.session
	if err := o.commands.CheckBinds(s.Plan.Container(op.Start.Container)); err != nil {
		return err
	}
	s.NotePrivateAddresses(op.Start.Container)
	var before []stack.Container
	for _, planned := range op.Start.Before {
		container, err := o.commands.Prepare(planned)
		if err != nil {
			return err
		}
		before = append(before, container)
	}
	return s.Stack.Start(ctx, op.Name, symbol.Expand(*op.Start, s.ContainerValues()), before, log)
}

func (o *operator) awaitReady(ctx context.Context, op plan.Operation) error {
	s := o.session
	return s.Stack.Supervisor.AwaitReady(ctx, supervise.Check{
		Name: op.Name, Ready: symbol.Expand(*op.Ready, s.ContainerValues()), Images: s.Sandbox, Dial: s.Stack.Dial,
		Run:     func(ctx context.Context) (int, string, error) { return o.probe(ctx, op.Name, *op.Ready) },
		Waiting: func(text string) { s.Events.Emit(event.Progress{ID: op.ID, Text: s.Secrets.Mask.String(text)}) },
		Warn:    o.report.warn,
	})
}

// probe runs a probe's command once, and returns its status and last output.
func (o *operator) probe(ctx context.Context, name string, ready plan.Ready) (int, string, error) {
	step := plan.Step{Command: *ready.Probe.Run, Container: ready.Probe.RunIn}
	if step.Container == "" && ready.Process != "" {
		step.Env = environ.Merge(step.Env, []string{"PORT=" + strconv.Itoa(o.session.ProcessPort(ready.Process))})
	}
	var tail fault.Tail
	out := o.session.Secrets.Mask.Writer(&tail)
	exit, err := o.commands.Run(ctx, name, step, runners.Streams{Stdout: out, Stderr: out})
	out.Close()
	return exit, tail.String(), err
}
