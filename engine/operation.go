package engine

import (
	"context"
	"fmt"
	"io"
	"strconv"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/stack"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// carryOut does what an operation says. It decides nothing: the plan has.
func (r *round) carryOut(ctx context.Context, op plan.Operation, out *output, outcome *event.Outcome) error {
	if r.origin.holds(op) {
		return nil
	}
	switch op.Kind {
	case plan.KindWorkspace:
		return r.createWorkspace(ctx)
	case plan.KindPull:
		return r.stack.Pull(ctx, expand(*op.Pull, r.symbols(inContainer)), func(p runners.Progress) {
			r.emit(event.Progress{ID: op.ID, Text: p.Status, Done: p.Done, Total: p.Total})
		})
	case plan.KindBuild:
		if err := r.checkBuild(ctx, *op.Build); err != nil {
			return err
		}
		return r.build(ctx, op, out)
	case plan.KindNetwork:
		network := expand(*op.Network, r.symbols(inContainer))
		if r.plan.Limits.Offline() {
			network = r.stack.WithoutGateway(ctx, network)
		}
		return r.stack.Network(ctx, network)
	case plan.KindVolume:
		return r.stack.Volume(ctx, expand(*op.Volume, r.symbols(inContainer)))
	case plan.KindCreate:
		return r.create(ctx, *op.Create)
	case plan.KindStart:
		return r.start(ctx, op, out)
	case plan.KindProcess:
		return r.startProcess(ctx, op.Name, *op.Process)
	case plan.KindReady:
		return r.awaitReady(ctx, op)
	case plan.KindStep:
		return r.step(ctx, op, out, outcome)
	case plan.KindArtifacts:
		return r.collectArtifacts(ctx, op.Artifacts)
	case plan.KindRemove:
		return r.remove(ctx, *op.Remove, out)
	}
	return fmt.Errorf("this cuebox knows no operation of kind %q", op.Kind)
}

func (s *sandbox) create(ctx context.Context, create plan.Create) error {
	create, err := s.prepareHeld(create)
	if err != nil {
		return err
	}
	if err := s.origin.fillVolumes(ctx, s, create.Container); err != nil {
		return err
	}
	if err := s.stack.Create(ctx, create); err != nil {
		return s.explainMounts(create.Container, err)
	}
	if s.watched {
		return s.syncInitially(ctx, create)
	}
	return nil
}

func (s *sandbox) start(ctx context.Context, op plan.Operation, log io.Writer) error {
	if err := s.checkBinds(s.definition(op.Start.Container)); err != nil {
		return err
	}
	s.notePrivateAddresses(op.Start.Container)
	start := expand(*op.Start, s.symbols(inContainer))
	for i, before := range op.Start.Before {
		var err error
		if start.Before[i], err = s.prepareHeld(before); err != nil {
			return err
		}
	}
	return s.stack.Start(ctx, op.Name, start, log)
}

func (s *sandbox) startProcess(ctx context.Context, name string, process plan.Process) error {
	if err := s.vet(ctx, plan.Step{Command: process.Command}); err != nil {
		return err
	}
	port := process.Port
	if port == 0 {
		// A process that is started again keeps its port, which containers may know.
		port = s.processPort(name)
	}
	if port == 0 {
		var err error
		if port, err = s.stack.FreePort(ctx); err != nil {
			return err
		}
	}
	s.setProcessPort(name, port)
	command := s.hostCommand(process.Command)
	command.Env = mergeEnv(command.Env, []string{"PORT=" + strconv.Itoa(port)})
	return s.stack.StartProcess(ctx, name, port, command, func(ctx context.Context, command runners.Command) (runners.Process, error) {
		return s.startOnHost(ctx, command, name)
	})
}

func (s *sandbox) awaitReady(ctx context.Context, op plan.Operation) error {
	check := stack.Check{Ready: expand(*op.Ready, s.symbols(inContainer)), Name: op.Name}
	check.Waiting = func(text string) { s.emit(event.Progress{ID: op.ID, Text: s.mask.String(text)}) }
	check.Run = func(ctx context.Context) (int, string, error) {
		var tail fault.Tail
		out := s.mask.Writer(&tail)
		probe := plan.Step{Command: *op.Ready.Probe.Run, Container: op.Ready.Probe.RunIn}
		if probe.Container == "" && op.Ready.Process != "" {
			probe.Env = mergeEnv(probe.Env, []string{"PORT=" + strconv.Itoa(s.processPort(op.Ready.Process))})
		}
		exit, err := s.execute(ctx, probe, runners.Streams{Stdout: out, Stderr: out})
		out.Close()
		return exit, tail.String(), err
	}
	return s.stack.AwaitReady(ctx, check)
}
