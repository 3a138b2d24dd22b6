package carry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"time"

	"github.com/cuebox/cuebox/runners"
)

// answerPatience is how long a forwarder may take to answer.
const answerPatience = 30 * time.Second

// table is the ports of a sandbox. The forwarder takes orders only from this file, so no other user can give it any.
type table struct {
	// Forwarder is the address at which a connection makes the [Forwarder] read the table again.
	Forwarder string  `json:"forwarder,omitempty"`
	Routes    []route `json:"routes,omitempty"`
}

// route leads from a port of this machine to one of a container.
type route struct {
	Container string       `json:"container"`
	Port      runners.Port `json:"port"`
	Open      bool         `json:"open,omitempty"`
}

// answer is what a forwarder has made of a table.
type answer struct {
	// Table is the table's path, which tells the forwarder from a stranger that has its port by now.
	Table string
	// Routes holds the ports that were picked.
	Routes   []route
	Refusals []refusal
}

// refusal is a port that cannot be listened on.
type refusal struct {
	Container, Reason string
	Forbidden         bool
}

func (r refusal) err() error {
	if r.Forbidden {
		return &runners.Failure{Message: r.Reason, Fix: `Declare a port above 1023, or set provision.compose.ports to "ephemeral".`}
	}
	return &runners.Failure{Message: r.Reason, Err: runners.ErrConflict}
}

func tablePath(scratch string) string { return filepath.Join(scratch, "carried-ports.json") }

// Ports says which TCP ports of this machine lead to which container's. It is safe for concurrent use.
type Ports struct {
	table guarded[table]
	start func(context.Context) (string, error)
}

// NewPorts starts nothing. start is called whenever a [Forwarder] for scratch is needed and none answers, and returns its address.
func NewPorts(scratch string, start func(context.Context) (string, error)) *Ports {
	return &Ports{guard[table](tablePath(scratch)), start}
}

// Declare notes the TCP ports of a new container. They stay closed.
func (p *Ports) Declare(ctx context.Context, container string, ports []runners.Port) error {
	return p.table.with(ctx, true, func(t table) error {
		t.Routes = slices.DeleteFunc(t.Routes, func(r route) bool { return r.Container == container })
		for _, port := range ports {
			t.Routes = append(t.Routes, route{Container: container, Port: port})
		}
		_, err := p.apply(ctx, t, true)
		return err
	})
}

// Open listens on a container's ports: on all, or none. If one is taken, the error is [runners.ErrConflict].
func (p *Ports) Open(ctx context.Context, container string) error {
	return p.table.with(ctx, false, func(t table) error {
		if !t.setOpen(container, true) {
			return nil
		}
		refusals, err := p.apply(ctx, t, true)
		i := slices.IndexFunc(refusals, func(r refusal) bool { return r.Container == container })
		if i < 0 {
			return err
		}
		if t, _, err = p.table.Read(); err == nil {
			t.setOpen(container, false)
			_, err = p.apply(ctx, t, false)
		}
		return errors.Join(refusals[i].err(), err)
	})
}

// Close stops listening on a container's ports. They keep their numbers.
func (p *Ports) Close(ctx context.Context, container string) error {
	return p.table.with(ctx, false, func(t table) (err error) {
		if t.setOpen(container, false) {
			_, err = p.apply(ctx, t, false)
		}
		return err
	})
}

// Forget closes the ports of a container that is gone.
func (p *Ports) Forget(ctx context.Context, container string) error {
	return p.table.with(ctx, false, func(t table) (err error) {
		if t.setOpen(container, false) {
			t.Routes = slices.DeleteFunc(t.Routes, func(r route) bool { return r.Container == container })
			_, err = p.apply(ctx, t, false)
		}
		return err
	})
}

// setOpen reports whether the container has any route.
func (t table) setOpen(container string, open bool) (found bool) {
	for i := range t.Routes {
		if t.Routes[i].Container == container {
			t.Routes[i].Open, found = open, true
		}
	}
	return found
}

// Restore listens on the open ports again if their forwarder has ended, as it does with this machine.
func (p *Ports) Restore(ctx context.Context) error {
	return p.table.with(ctx, false, func(t table) error {
		refusals, err := p.apply(ctx, t, slices.ContainsFunc(t.Routes, func(r route) bool { return r.Open }))
		if len(refusals) > 0 {
			return fmt.Errorf("carry a port of %s: %w", refusals[0].Container, refusals[0].err())
		}
		return err
	})
}

// Published returns a container's open ports.
func (p *Ports) Published(container string) (ports []runners.Port, err error) {
	t, _, err := p.table.Read()
	for _, r := range t.Routes {
		if r.Container == container && r.Open {
			ports = append(ports, r.Port)
		}
	}
	return ports, err
}

// apply stores the table, and has the forwarder follow it. If there is none, it starts one only if that is needed.
func (p *Ports) apply(ctx context.Context, t table, needed bool) ([]refusal, error) {
	if err := p.table.Write(t); err != nil {
		return nil, err
	}
	got, err := p.ask(ctx, t.Forwarder)
	if err != nil && !needed {
		return nil, nil
	}
	if err != nil && ctx.Err() == nil {
		if t.Forwarder, err = p.start(ctx); err == nil {
			got, err = p.ask(ctx, t.Forwarder)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("carry ports from the engine: %w", err)
	}
	t.Routes = got.Routes
	return got.Refusals, p.table.Write(t)
}

func (p *Ports) ask(ctx context.Context, forwarder string) (got answer, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerPatience)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", forwarder)
	if err != nil {
		return got, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err = json.NewDecoder(conn).Decode(&got); err == nil && got.Table != string(p.table.File) {
		err = fmt.Errorf("another program listens on %s", forwarder)
	}
	return got, err
}
