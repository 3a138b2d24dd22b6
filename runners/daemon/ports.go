package daemon

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/cuebox/cuebox/runners"
)

// portPicker takes host ports from ranges, which not every engine can do.
type portPicker struct {
	place place

	mu sync.Mutex
	// owners maps the ports that were given out to their containers, which hold them only once they start.
	owners map[hostPort]string
}

type hostPort struct {
	number   int
	protocol string
}

// pick returns the ports of a container that is about to be created, each range replaced by its first free port.
func (p *portPicker) pick(ctx context.Context, container runners.Container) ([]runners.Port, error) {
	ports := slices.Clone(container.Networking.Ports)
	if !slices.ContainsFunc(ports, func(port runners.Port) bool { return port.Among.First != 0 }) {
		return ports, nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.owners, func(_ hostPort, owner string) bool { return owner == container.Name })
	neighbors, err := p.place.engine.List(ctx, runners.KindContainer, "")
	if err != nil {
		return nil, err
	}
	held := map[hostPort]bool{}
	for _, neighbor := range neighbors {
		for _, port := range neighbor.Ports {
			held[hostPort{port.Host, port.Protocol}] = true
		}
	}
	for i := range ports {
		port := &ports[i]
		for number := port.Among.First; number != 0 && port.Host == 0; number++ {
			if number > port.Among.Last {
				return nil, &runners.Failure{
					Message: fmt.Sprintf("every port from %d to %d is taken", port.Among.First, port.Among.Last),
					Fix:     `Free one, widen the range, or set provision.compose.ports to "ephemeral".`,
				}
			}
			if free := (hostPort{number, port.Protocol}); !held[free] && p.owners[free] == "" && !p.answers(ctx, free) {
				port.Host, p.owners[free] = number, container.Name
			}
		}
	}
	return ports, nil
}

func (p *portPicker) answers(ctx context.Context, port hostPort) bool {
	if port.protocol != "tcp" {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	conn, err := p.place.host.Dial(ctx, "tcp", net.JoinHostPort(p.place.engine.Info().PublishHost, strconv.Itoa(port.number)))
	if err == nil {
		conn.Close()
	}
	return err == nil
}
