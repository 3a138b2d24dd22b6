package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/carry"
)

// carriedPorts is an engine whose published ports do not answer here. Its containers publish none: a forwarder
// listens here instead, and connects to their own addresses from an agent in the engine's network.
type carriedPorts struct {
	runners.Containers
	ports  *carry.Ports
	agent  *agent
	dialer *carry.Dialer

	// stop ends the forwarders that run in this program.
	stop    context.CancelFunc
	serving sync.WaitGroup
}

// newCarriedPorts wraps engine. The agent goes past it, to the place's own.
func newCarriedPorts(config Config, p place, engine runners.Containers, identity runners.Identity) *carriedPorts {
	container := runners.Container{
		Name: ownName(identity.ID, "ports"), User: "65534", Networking: runners.Networking{Mode: "host"},
		Isolation: runners.Isolation{CapDrop: []string{"ALL"}},
		Mounts:    []runners.Mount{{Type: runners.MountTmpfs, Target: "/tmp", Options: []string{"mode=1777"}}},
	}
	if p.engine.Info().UserNSRemap {
		container.Isolation.UserNS = "host" // Docker gives its network to no other.
	}
	c := &carriedPorts{Containers: engine, agent: newAgent(p, config.Carrying.Image, identity, container)}
	c.dialer = carry.NewDialer(c.agent.exec)
	lasting, stop := context.WithCancel(context.Background())
	c.stop = stop
	c.ports = carry.NewPorts(identity.Scratch, func(ctx context.Context) (string, error) {
		if len(config.Carrying.Command) > 0 {
			return startForwarder(ctx, config, p, identity)
		}
		forwarder, err := newForwarder(ctx, p.engine, identity.ID, identity.Scratch)
		if err != nil {
			return "", err
		}
		c.serving.Go(func() { forwarder.Serve(lasting) })
		return forwarder.Address(), nil
	})
	return c
}

func newForwarder(ctx context.Context, engine runners.Containers, sandbox, scratch string) (*carry.Forwarder, error) {
	existing := &agent{engine: engine, name: ownName(sandbox, "ports")}
	return carry.NewForwarder(ctx, scratch, carry.NewDialer(existing.exec), func(ctx context.Context, container string, port int) (netip.AddrPort, error) {
		return locate(ctx, engine, container, port)
	})
}

// locate asks every time, since a restart may give a container's address to another.
func locate(ctx context.Context, engine runners.Containers, container string, port int) (netip.AddrPort, error) {
	state, err := engine.Inspect(ctx, container)
	if err != nil {
		return netip.AddrPort{}, err
	} else if !state.Running {
		return netip.AddrPort{}, runners.ErrNotRunning
	}
	for _, published := range state.Ports {
		if published.Container == port && published.Protocol == "tcp" && published.Host != 0 {
			return onLoopback(published.Host), nil
		}
	}
	for _, network := range slices.Sorted(maps.Keys(state.Addresses)) {
		if address, err := netip.ParseAddr(state.Addresses[network]); err == nil && !hidesNetworks(engine.Info()) {
			return netip.AddrPortFrom(address, uint16(port)), nil
		}
	}
	return netip.AddrPort{}, fmt.Errorf("port %d is not published, and the engine's machine has no other way to it", port)
}

func onLoopback(port int) netip.AddrPort {
	return netip.AddrPortFrom(netip.MustParseAddr(loopback), uint16(port))
}

// hidesNetworks is true for rootless Podman, whose networks are in a namespace that no container can join.
func hidesNetworks(info runners.EngineInfo) bool { return info.Name == "podman" && info.Rootless }

// dial goes past the forwarder, which could not tell that a connection is refused. mode is the container's network mode.
func (c *carriedPorts) dial(ctx context.Context, container, mode string, port int) (_ net.Conn, err error) {
	if owner, joins := strings.CutPrefix(mode, "container:"); joins {
		container = owner
	}
	address := onLoopback(port)
	if mode != "host" {
		if address, err = locate(ctx, c.Containers, container, port); err != nil {
			return nil, err
		}
	}
	if err := c.agent.start(ctx); err != nil {
		return nil, err
	}
	return c.dialer.Dial(ctx, address)
}

func (c *carriedPorts) CreateContainer(ctx context.Context, container runners.Container) (id string, err error) {
	carried := slices.DeleteFunc(slices.Clone(container.Networking.Ports), func(port runners.Port) bool { return port.Protocol != "tcp" })
	container.Networking.Ports = nil
	if len(carried) == 0 {
		return c.Containers.CreateContainer(ctx, container)
	}
	for _, port := range carried {
		there := runners.Port{Container: port.Container, Protocol: "tcp", HostIP: loopback}
		if hidesNetworks(c.Info()) && !slices.Contains(container.Networking.Ports, there) {
			container.Networking.Ports = append(container.Networking.Ports, there)
		}
	}
	var helping errgroup.Group
	helping.Go(func() error { return c.agent.start(ctx) })
	if id, err = c.Containers.CreateContainer(ctx, container); err == nil {
		err = c.ports.Declare(ctx, container.Name, carried)
	}
	return id, cmp.Or(err, helping.Wait())
}

func (c *carriedPorts) Start(ctx context.Context, container string) error {
	if err := c.ports.Open(ctx, container); err != nil {
		return err
	}
	if err := c.Containers.Start(ctx, container); err != nil {
		return errors.Join(err, c.ports.Close(context.WithoutCancel(ctx), container))
	}
	return nil
}

func (c *carriedPorts) Stop(ctx context.Context, container string, grace time.Duration) error {
	if err := c.Containers.Stop(ctx, container, grace); err != nil {
		return err
	}
	return c.ports.Close(ctx, container)
}

func (c *carriedPorts) Remove(ctx context.Context, resource runners.Resource) error {
	if err := c.Containers.Remove(ctx, resource); err != nil || resource.Kind != runners.KindContainer {
		return err
	}
	return c.ports.Forget(ctx, resource.Name)
}

func (c *carriedPorts) Inspect(ctx context.Context, container string) (runners.State, error) {
	state, err := c.Containers.Inspect(ctx, container)
	state.Ports = nil
	if err == nil && state.Running {
		state.Ports, err = c.ports.Published(container)
	}
	return state, err
}

// List leaves out the ports of the engine's machine, which are in nobody's way here.
func (c *carriedPorts) List(ctx context.Context, kind runners.Kind, label string) ([]runners.Resource, error) {
	found, err := c.Containers.List(ctx, kind, label)
	for i := range found {
		found[i].Ports = nil
	}
	return found, err
}

// retire ends what this program does for the ports.
func (c *carriedPorts) retire() {
	c.agent.retire()
	c.stop()
	c.serving.Wait()
}
