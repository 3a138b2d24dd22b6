// Package daemon makes a [runners.Runner] of a [runners.Host] and, if there is one, the
// [runners.Containers] engine that is reached through it.
//
// All that a run must know of Docker and Podman, beyond their APIs, is here.
package daemon

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/gateway"
)

// Config says what a runner is made of.
type Config struct {
	Traits runners.Traits
	// Hosts may be shared with other runners.
	Hosts *Hosts
	// Containers opens the engine on a host. It is nil unless Traits.Containers is set.
	Containers func(ctx context.Context, host runners.Host, to runners.Connection) (runners.Containers, error)
	// Carrying, if set, makes the runner work with an engine that does not see this machine's files or loopback.
	Carrying *Carrying
	// Trace, if set, logs every call to a host or an engine.
	Trace *slog.Logger
}

// Hosts opens each machine once, for all the runners that are made with it. The last of them to close closes the hosts.
type Hosts struct {
	open  func(context.Context, runners.Locator) (runners.Host, error)
	hosts pool[runners.Host]
}

// NewHosts returns the hosts that open finds. Its locator has no Endpoint.
func NewHosts(open func(context.Context, runners.Locator) (runners.Host, error)) *Hosts {
	return &Hosts{open: open}
}

type runner struct {
	config  Config
	engines pool[runners.Containers]
	sharing sharingFinder
}

// New returns a runner. It connects to nothing until it is asked to.
func New(config Config) runners.Runner {
	r := &runner{config: config, sharing: sharingFinder{config: config}}
	r.engines.retain()
	config.Hosts.hosts.retain()
	return r
}

func (r *runner) Traits() runners.Traits { return r.config.Traits }

func (r *runner) Close() error {
	return errors.Join(r.engines.release(), r.config.Hosts.hosts.release())
}

// place is an open host, with what else it has.
type place struct {
	config Config
	host   runners.Host
	// These are nil unless the host is one.
	stopper     runners.Stopper
	finder      runners.Finder
	confiner    runners.Confiner
	gatewayHost gateway.Host
	// engine may be nil, and so are the next two unless it is one.
	engine   runners.Containers
	timed    runners.TimedLogger
	archiver runners.ImageArchiver
	// ports is nil unless they are carried.
	ports *carriedPorts
	// gatewayFiles is set in a sandbox.
	gatewayFiles gatewayFiles
}

// mayCarry is false on a remote host, where nothing of cuebox could listen.
func (c Config) mayCarry(p place) bool {
	return c.Carrying != nil && p.engine != nil && !p.host.Info().Remote
}

func (p place) capabilities() runners.Capabilities {
	offered := runners.Capabilities{Host: p.host.Info(), Confiner: p.confiner, Stopper: p.stopper, Finder: p.finder, TimedLogs: p.timed, Archiver: p.archiver}
	if p.engine != nil {
		offered.Engine = new(p.engine.Info())
		offered.Engine.Gateway = p.gatewaySupport()
	}
	return offered
}

// connect passes what the place's calls log through mask, which may be nil.
func (r *runner) connect(ctx context.Context, to runners.Connection, mask func(string) string) (place, error) {
	machine := to.Locator
	machine.Endpoint = ""
	host, err := r.config.Hosts.hosts.get(ctx, machine, false, func() (runners.Host, error) { return r.config.Hosts.open(ctx, machine) })
	if err != nil {
		return place{}, err
	}
	found := place{config: r.config, host: host}
	found.stopper, _ = host.(runners.Stopper)
	found.confiner, _ = host.(runners.Confiner)
	found.finder, _ = host.(runners.Finder)
	found.gatewayHost, _ = host.(gateway.Host)
	if to.Containers && r.config.Containers != nil {
		found.engine, err = r.engines.get(ctx, to.Locator, to.Passive || to.IfRunning, func() (runners.Containers, error) {
			return r.config.Containers(ctx, found.wrapped(r.config.Trace, nil).host, to)
		})
		if err != nil {
			return place{}, err
		}
	}
	return found.wrapped(r.config.Trace, mask), nil
}

func (r *runner) Probe(ctx context.Context, to runners.Connection) (runners.Capabilities, error) {
	found, err := r.connect(ctx, to, nil)
	if err != nil {
		return runners.Capabilities{}, err
	}
	if r.config.mayCarry(found) {
		found.engine = withSharing(found.engine, r.sharing.find(ctx, found, to.Passive || to.IfRunning))
	}
	return found.capabilities(), nil
}

func (r *runner) Open(ctx context.Context, to runners.Connection, identity runners.Identity) (runners.Sandbox, error) {
	found, err := r.connect(ctx, to, identity.Mask)
	if err != nil {
		return nil, err
	}
	if !r.config.mayCarry(found) {
		return openSandbox(ctx, found, identity), nil
	}
	sharing, err := r.sharing.ofSandbox(ctx, found, identity.Scratch)
	if err != nil {
		return nil, err
	}
	found.engine = withSharing(found.engine, sharing)
	if !sharing.CarriesFiles && !sharing.CarriesPorts {
		return openSandbox(ctx, found, identity), nil
	}
	return openCarriedSandbox(ctx, r.config, found, identity), nil
}

func openSandbox(ctx context.Context, found place, identity runners.Identity) runners.Sandbox {
	opened := newSandbox(found, identity)
	if s, ok := opened.(*sandbox); ok {
		s.freezer().mend(ctx)
	}
	return opened
}

func (r *runner) Images(ctx context.Context, to runners.Connection) (runners.ImageStore, error) {
	to.Containers = true
	found, err := r.connect(ctx, to, nil)
	if err != nil {
		return nil, err
	}
	if found.engine == nil {
		return nil, errNoEngine
	}
	return newImages(found), nil
}

// backoff paces attempts so that the time lost to waiting stays a small share of the time spent.
func backoff(since time.Time) time.Duration {
	return min(5*time.Millisecond+time.Since(since)/20, 500*time.Millisecond)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
