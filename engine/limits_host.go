package engine

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// startOnHost starts a command within the plan's limits. process names it if it is one of the stack's.
func (s *sandbox) startOnHost(ctx context.Context, command runners.Command, process string) (runners.Process, error) {
	if !s.plan.Limits.Isolates() {
		return s.stack.Host.Start(ctx, command)
	}
	limits := s.confinement(process)
	confiner, ok := s.stack.Host.(runners.Confiner)
	if !ok {
		return nil, spec.Problems{{Field: "constraints", Message: "the sandbox's host cannot enforce them: " + confinesNothing, Fix: "run the command in a service"}}
	}
	return confiner.StartConfined(ctx, command, limits)
}

const confinesNothing = "processes are confined only on the machine that cuebox runs on, not over SSH or in WSL2"

func confinementOf(ctx context.Context, host runners.Host) runners.ConfinementSupport {
	if confiner, ok := host.(runners.Confiner); ok {
		return confiner.Confines(ctx)
	}
	return runners.NoConfinement(confinesNothing)
}

func (s *sandbox) confinement(process string) runners.Confinement {
	limits := s.plan.Limits
	confinement := runners.Confinement{
		Write: slices.Concat([]string{s.current().Workspace}, limits.AllowedWritePaths), Read: limits.AllowedReadPaths,
		ReadOnlyRoot: limits.LimitsWrites(), ListedOnly: limits.AllowedReadPaths != nil, Hide: s.ownPaths(),
		CPUs: limits.CPUs, Memory: int64(limits.Memory), Pids: limits.Pids, MaxFileSize: int64(limits.MaxFileSize),
	}
	switch limits.Network {
	case "none":
		confinement.Network = runners.NetworkNone
	case "services":
		confinement.Network = runners.NetworkPrivate
	}
	for _, local := range s.plan.Localhost {
		if to := local.To; to.Container != "" || to.Process != process {
			to.Container = s.named(to.Container)
			dial := func(ctx context.Context) (net.Conn, error) { return s.stack.DialInside(ctx, to) }
			confinement.Forwards = append(confinement.Forwards, runners.Forward{Port: uint16(local.Port), Dial: dial})
		}
	}
	return confinement
}

// ownPaths returns what nothing in a constrained sandbox may touch: the records, the policies and the engine.
func (s *sandbox) ownPaths() []string {
	paths := slices.Concat([]string{s.config.StateDir}, s.config.Policies)
	if socket, ok := strings.CutPrefix(s.current().Endpoint, "unix://"); ok && filepath.IsAbs(socket) {
		paths = append(paths, socket)
	}
	return paths
}

// explainEnd says which limit ended a confined command, where its status does not.
func (s *sandbox) explainEnd(process runners.Process, exit int, streams runners.Streams) {
	if confined, ok := process.(runners.ConfinedProcess); ok && exit != 0 && confined.OutOfMemory() {
		tell(streams, "a process was killed for using more than %s (constraints.memory)", s.plan.Limits.Memory)
	}
}

// tell adds a line to a command's output.
func tell(streams runners.Streams, format string, args ...any) {
	if streams.Stderr != nil {
		fmt.Fprintf(streams.Stderr, format+"\n", args...)
	}
}
