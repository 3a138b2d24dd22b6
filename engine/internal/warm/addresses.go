package warm

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// addresses keeps the services' host ports the same from round to round.
// An engine would pick new ones at each start, and an open browser tab would lose its service.
type addresses struct {
	mu sync.Mutex
	// ports goes by operation, and then by the place and number of a container's port.
	ports map[string]map[string]int
	// shown is what the user was last told.
	shown string
}

func newAddresses() *addresses { return &addresses{ports: map[string]map[string]int{}} }

// pin is the hook before each container of a service is created.
func (a *addresses) pin(ctx context.Context, s *session.Session, op plan.Operation, container *runners.Container) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	pinned := map[string]int{}
	maps.Copy(pinned, a.ports[op.ID])
	ports := slices.Clone(container.Networking.Ports)
	for i, port := range ports {
		if port.Host != 0 || port.Among.First != 0 || port.Protocol != "tcp" {
			continue
		}
		key := fmt.Sprintf("%d:%d", i, port.Container)
		if pinned[key] == 0 {
			free, err := s.Stack.Processes.FreePort(ctx)
			if err != nil {
				return err
			}
			pinned[key] = free
		}
		ports[i].Host = pinned[key]
	}
	a.ports[op.ID], container.Networking.Ports = pinned, ports
	return nil
}

// release gives up the ports of services that did not start: another program may have taken one.
func (a *addresses) release(outcomes []event.Outcome) {
	for _, outcome := range outcomes {
		if outcome.Kind == string(plan.KindStart) && outcome.Status == event.StatusFailed {
			delete(a.ports, index.ID(plan.KindCreate, outcome.Name))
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
