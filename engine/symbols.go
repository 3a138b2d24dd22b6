package engine

import (
	"encoding/json"
	"maps"
	"net"
	"strconv"
	"strings"

	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// symbols maps the ${CUEBOX_…} of a plan to their values in one sandbox, as seen from one place.
type symbols map[string]string

// viewpoint decides what an address is.
type viewpoint int

const (
	onHost viewpoint = iota
	inContainer
)

func (s *sandbox) symbols(from viewpoint) symbols {
	s.noteAddresses()
	record := s.current()
	values := symbols{plan.SandboxID: s.id, plan.WorkspaceDir: record.Workspace, plan.SourceDir: s.plan.Dir}
	for name, value := range s.secrets {
		values[spec.SecretSymbol(name)] = value
	}
	for _, address := range s.plan.Addresses {
		value, known := record.Addresses[address.Variable]
		switch {
		case from == inContainer && address.Container != "":
			value = net.JoinHostPort(address.Owner, strconv.Itoa(address.Port))
		case !known:
			continue
		case from == inContainer:
			_, port, _ := net.SplitHostPort(value)
			value = net.JoinHostPort(address.Owner, port)
		}
		values["${"+address.Variable+"}"] = value
	}
	return values
}

// symbolsFor is what a command in this container sees: the workspace is where the container mounts it.
func (s *sandbox) symbolsFor(container runners.Container) symbols {
	values := s.symbols(inContainer)
	for _, mount := range container.Mounts {
		if mount.Type == runners.MountBind && mount.Source == plan.WorkspaceDir {
			values[plan.WorkspaceDir] = mount.Target
		}
	}
	return values
}

// expand replaces the symbols in text, in one pass, so that a value stays as it is whatever it holds.
func (values symbols) expand(text string) string {
	var result strings.Builder
	for {
		start := strings.Index(text, "${CUEBOX_")
		if start < 0 {
			return result.String() + text
		}
		end := start + strings.IndexByte(text[start:], '}') + 1
		if value, known := values[text[start:end]]; known {
			result.WriteString(text[:start] + value)
		} else {
			end = start + 1
			result.WriteString(text[:end])
		}
		text = text[end:]
	}
}

// expand returns a copy of a part of a plan with the symbols in all its strings
// replaced. It goes through JSON, which every part of a plan survives.
func expand[Part any](part Part, values symbols) Part {
	escaped := make(symbols, len(values))
	for symbol, value := range values {
		quoted, _ := json.Marshal(value)
		escaped[symbol] = string(quoted[1 : len(quoted)-1])
	}
	var expanded Part
	encoded, err := json.Marshal(part)
	if err == nil {
		err = json.Unmarshal([]byte(escaped.expand(string(encoded))), &expanded)
	}
	if err != nil {
		panic("a part of the plan does not survive JSON: " + err.Error())
	}
	return expanded
}

// noteAddresses brings the record in memory up to date with the ports that the engine has picked.
func (s *sandbox) noteAddresses() {
	if s.stack == nil {
		return
	}
	for _, address := range s.plan.Addresses {
		if value, ok := s.stack.Published(s.named(address.Container), address.Port); ok {
			s.setAddress(address.Variable, value)
		}
	}
}

// named returns the real name of a planned resource.
func (s *sandbox) named(planned string) string {
	return strings.ReplaceAll(planned, plan.SandboxID, s.id)
}

func (s *sandbox) setAddress(variable, value string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.record.Addresses[variable] != value {
		// Copies of the record share the map, so it is replaced and never changed.
		addresses := map[string]string{}
		maps.Copy(addresses, s.record.Addresses)
		addresses[variable] = value
		s.record.Addresses = addresses
	}
}

func (s *sandbox) setProcessPort(process string, port int) {
	s.setAddress(s.processVariable(process), net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
}

// processPort returns zero for a process that has not been started.
func (s *sandbox) processPort(process string) int {
	_, text, _ := net.SplitHostPort(s.current().Addresses[s.processVariable(process)])
	port, _ := strconv.Atoi(text)
	return port
}

func (s *sandbox) processVariable(process string) string {
	for _, address := range s.plan.Addresses {
		if address.Owner == process && address.Container == "" {
			return address.Variable
		}
	}
	return ""
}
