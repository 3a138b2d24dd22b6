package command

import (
	"cmp"
	"context"
	"net"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/environ"
	"github.com/cuebox/cuebox/engine/internal/limits"
	"github.com/cuebox/cuebox/engine/internal/rules"
	"github.com/cuebox/cuebox/engine/internal/runnerset"
	"github.com/cuebox/cuebox/engine/internal/stack"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

func (x *Executor) runOnHost(ctx context.Context, who string, planned plan.Command, streams runners.Streams) (int, error) {
	command := x.hostCommand(planned)
	command.Streams = streams
	started, err := x.start(ctx, who, command)
	if err != nil {
		return 0, err
	}
	if x.spawned != nil {
		x.spawned(planned, started.Process)
	}
	exit, err := runnerset.Await(ctx, started.Process)
	if err == nil && exit != 0 && started.Confined != nil && started.Confined.OutOfMemory() {
		tell(streams, "a process was killed for using more than %s (constraints.memory)", x.session.Plan.Limits.Memory)
	}
	return exit, err
}

// StartProcess starts one of the stack's long-running processes.
func (x *Executor) StartProcess(ctx context.Context, name string, process plan.Process) error {
	s := x.session
	if err := x.check(ctx, name, plan.Step{Command: process.Command}); err != nil {
		return err
	}
	// A process that is started again keeps its port, which containers may know.
	port := cmp.Or(process.Port, s.ProcessPort(name))
	if port == 0 {
		var err error
		if port, err = s.Stack.Processes.FreePort(ctx); err != nil {
			return err
		}
	}
	s.SetProcessPort(name, port)
	command := x.hostCommand(process.Command)
	command.Name = name
	command.Env = environ.Merge(command.Env, []string{"PORT=" + strconv.Itoa(port)})
	return s.Stack.Processes.Start(ctx, name, port, func(output *os.File) (stack.Started, error) {
		command.Stdout, command.Stderr = output, output
		return x.start(ctx, name, command)
	})
}

func (x *Executor) hostCommand(command plan.Command) runners.Command {
	s := x.session
	values, host := s.HostValues(), s.Host()
	dir, workspace := values.String(command.Dir), values[plan.WorkspaceDir]
	if host.Remote && !path.IsAbs(dir) {
		dir = path.Join(workspace, dir)
	} else if !host.Remote && !filepath.IsAbs(dir) {
		dir = filepath.Join(workspace, dir)
	}
	var tools []string
	if engine := s.Sandbox.Capabilities().Engine; engine != nil && !s.Plan.Limits.Isolates() {
		tools = slices.Concat(engine.Env, x.composeEnv(values))
	}
	if s.Plan.Limits.LimitsWrites() {
		tools = []string{"TMPDIR=/tmp", "TMP=/tmp", "TEMP=/tmp"} // the one that is writable
	}
	return runners.Command{Sandbox: s.ID, Args: command.Args, Dir: dir, Env: environ.Merge(host.Env, tools, s.StepEnv(command.Env, values))}
}

// start starts a command within the plan's limits. It has a name if it is one of the stack's processes.
func (x *Executor) start(ctx context.Context, who string, command runners.Command) (stack.Started, error) {
	s := x.session
	if err := x.writeOverride(ctx); err != nil {
		return stack.Started{}, err
	}
	if !s.Plan.Limits.Isolates() {
		started, err := s.Sandbox.Machine().Start(ctx, command)
		return stack.Started{Process: started}, err
	}
	confiner := s.Sandbox.Capabilities().Confiner
	if confiner == nil {
		message := "the sandbox's host cannot enforce them: " + runnerset.NoConfiner
		return stack.Started{}, spec.Problems{{Field: "constraints", Message: message, Fix: "run the command in a service"}}
	}
	confinement := x.paths().Confinement()
	for _, local := range s.Plan.Localhost {
		if to := local.To; to.Container != "" || to.Process != command.Name {
			to.Container = s.Named(to.Container)
			dial := func(ctx context.Context) (net.Conn, error) { return s.Stack.DialPrivate(ctx, to) }
			confinement.Forwards = append(confinement.Forwards, runners.Forward{Port: uint16(local.Port), Dial: dial})
		}
	}
	if allowed := rules.Hosts(s.Plan.Limits); allowed != nil {
		confinement.Gateway = &runners.Gateway{Rules: *allowed, Report: func(request runners.HostRequest) { s.Egress.Note(who, request) }}
	}
	confined, err := confiner.StartConfined(ctx, command, confinement)
	return stack.Started{Process: confined, Confined: confined}, err
}

func (x *Executor) paths() limits.Paths {
	s := x.session
	record := s.Handle.Record()
	hidden := slices.Concat([]string{s.Env.Store.Root}, s.Env.Policies.Files)
	if socket, ok := strings.CutPrefix(record.Endpoint, "unix://"); ok && filepath.IsAbs(socket) {
		hidden = append(hidden, socket)
	}
	return limits.Paths{Plan: s.Plan, Workspace: record.Workspace, Top: s.Files.Top(), Hidden: hidden}
}
