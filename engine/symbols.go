package engine

import (
	"encoding/json"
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

// named returns the real name of a planned resource.
func (s *sandbox) named(planned string) string {
	return strings.ReplaceAll(planned, plan.SandboxID, s.id)
}

func (values symbols) expandAll(texts []string) []string {
	expanded := make([]string, len(texts))
	for i, text := range texts {
		expanded[i] = values.expand(text)
	}
	return expanded
}
