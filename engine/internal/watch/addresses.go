package watch

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// addresses keeps the services' host ports the same for as long as watch mode runs.
// An engine would pick new ones at each start, and an open browser tab would lose its service.
type addresses struct {
	mu    sync.Mutex
	ports map[publishedPort]int
	// shown is what the user was last told.
	shown string
}

type publishedPort struct {
	create string
	// index is its place among the container's ports.
	index, port int
}

// pin is the hook before each container of a service is created.
func (a *addresses) pin(ctx context.Context, s *session.Session, op plan.Operation, container *runners.Container) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	ports := slices.Clone(container.Networking.Ports)
	for i, port := range ports {
		if port.Host != 0 || port.Among.First != 0 || port.Protocol != "tcp" {
			continue
		}
		key := publishedPort{op.ID, i, port.Container}
		if a.ports[key] == 0 {
			free, err := s.Stack.Processes.FreePort(ctx)
			if err != nil {
				return err
			}
			a.ports[key] = free
		}
		ports[i].Host = a.ports[key]
	}
	container.Networking.Ports = ports
	return nil
}

// release gives up the ports of a service that did not start: another program may have taken one.
func (a *addresses) release(service string) {
	for key := range a.ports {
		if key.create == string(plan.KindCreate)+":"+service {
			delete(a.ports, key)
		}
	}
}

// show tells the addresses, unless they are those that it told last.
func (a *addresses) show(s *session.Session) {
	known := s.Handle.Record().Addresses
	var lines []string
	for _, address := range s.Plan.Addresses {
		switch value := known[address.Variable]; {
		case value == "":
		case address.Container == "":
			lines = append(lines, fmt.Sprintf("%s is at %s", address.Owner, value))
		default:
			lines = append(lines, fmt.Sprintf("%s:%d is at %s", address.Owner, address.Port, value))
		}
	}
	if text := strings.Join(lines, "\n"); text != a.shown && text != "" {
		a.shown = text
		s.Events.Notef("%s", text)
	}
}
