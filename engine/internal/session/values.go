package session

import (
	"net"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/environ"
	"github.com/cuebox/cuebox/engine/internal/symbol"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// Named returns the real name of a planned resource.
func (s *Session) Named(planned string) string {
	return strings.ReplaceAll(planned, plan.SandboxID, s.ID)
}

// HostValues returns what the plan's symbols mean on the sandbox's machine.
func (s *Session) HostValues() symbol.Values {
	s.NoteAddresses()
	record := s.Handle.Record()
	values := symbol.Values{plan.SandboxID: s.ID, plan.WorkspaceDir: record.Workspace, plan.SourceDir: s.Plan.Dir}
	for name, value := range s.Secrets.values {
		values[spec.SecretSymbol(name)] = value
	}
	for _, address := range s.Plan.Addresses {
		if value, known := record.Addresses[address.Variable]; known {
			values[symbolOf(address)] = value
		}
	}
	return values
}

// ContainerValues returns what they mean in a container's definition, where addresses go by name.
func (s *Session) ContainerValues() symbol.Values {
	values := s.HostValues()
	for _, address := range s.Plan.Addresses {
		if address.Container != "" {
			values[symbolOf(address)] = net.JoinHostPort(address.Owner, strconv.Itoa(address.Port))
		} else if _, port, err := net.SplitHostPort(values[symbolOf(address)]); err == nil {
			values[symbolOf(address)] = net.JoinHostPort(address.Owner, port)
		}
	}
	return values
}

// ValuesInside returns what they mean to a command in a planned container: the workspace is where the container mounts it.
func (s *Session) ValuesInside(container runners.Container) symbol.Values {
	values := s.ContainerValues()
	for _, mount := range container.Mounts {
		rest, inWorkspace := strings.CutPrefix(mount.Source, plan.WorkspaceDir)
		way, err := filepath.Rel(filepath.Join(s.Plan.Dir, rest), s.Plan.Dir)
		if mount.Type == runners.MountBind && inWorkspace && err == nil && filepath.IsLocal(way) {
			values[plan.WorkspaceDir] = path.Join(mount.Target, filepath.ToSlash(way))
		}
	}
	return values
}

func symbolOf(address plan.Address) string { return "${" + address.Variable + "}" }

// StepEnv is what a step gets wherever it runs. Later sources win.
func (s *Session) StepEnv(own []string, values symbol.Values) []string {
	var given []string
	for _, secret := range s.Plan.StepSecrets() {
		if value, ok := s.Secrets.values[secret.Name]; ok {
			given = append(given, secret.Name+"="+value)
		}
	}
	given = append(given, "CUEBOX_SANDBOX_ID="+s.ID, "CUEBOX_WORKSPACE="+values[plan.WorkspaceDir])
	for _, address := range s.Plan.Addresses {
		if value, ok := values[symbolOf(address)]; ok {
			given = append(given, address.Variable+"="+value)
		}
	}
	return environ.Merge(s.Env.Caller.Passed(s.Plan.PassEnv), symbol.Expand(s.Plan.Env, values), given, symbol.Expand(own, values))
}

// NoteAddresses brings the record in memory up to date with the ports that the engine has picked.
func (s *Session) NoteAddresses() {
	for _, address := range s.Plan.Addresses {
		if value, ok := s.Stack.Supervisor.Address(s.Named(address.Container), address.Port); ok {
			s.Handle.SetAddress(address.Variable, value)
		}
	}
}

// NotePrivateAddresses gives a planned container's variables their values on the private localhost.
func (s *Session) NotePrivateAddresses(container string) {
	for _, address := range s.Plan.Addresses {
		to := plan.Endpoint{Container: container, Port: address.Port}
		i := slices.IndexFunc(s.Plan.Localhost, func(local plan.LocalPort) bool { return local.To == to })
		if i >= 0 && address.Container == container {
			s.Handle.SetAddress(address.Variable, loopback(s.Plan.Localhost[i].Port))
		}
	}
}

// SetProcessPort notes where a process is to listen.
func (s *Session) SetProcessPort(process string, port int) {
	s.Handle.SetAddress(s.Plan.ProcessVariable(process), loopback(port))
}

// ProcessPort returns zero for a process that has not been started.
func (s *Session) ProcessPort(process string) int {
	_, text, _ := net.SplitHostPort(s.Handle.Record().Addresses[s.Plan.ProcessVariable(process)])
	port, _ := strconv.Atoi(text)
	return port
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }
