package daemon

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/carry"
)

// sendLimit bounds the sending of what a process wrote, which has no context by then.
const sendLimit = 10 * time.Minute

// carriedSandbox is a sandbox on an engine that does not see our files, our loopback, or either.
// The sandbox within knows nothing of that: its engine and its host are wrapped.
type carriedSandbox struct {
	runners.Sandbox
	host *carriedHost
}

func openCarriedSandbox(ctx context.Context, config Config, p place, identity runners.Identity) runners.Sandbox {
	sharing, bare := p.engine.Info().Sharing, p
	note := sync.OnceValue(func() error {
		return sandboxSharing(identity.Scratch).Write(shared{Files: !sharing.CarriesFiles, Ports: !sharing.CarriesPorts})
	})
	host := &carriedHost{Host: p.host, note: note}
	if sharing.CarriesFiles {
		host.files = newCarriedFiles(bare, config.Carrying.Image, identity)
		p.engine = host.files
	}
	if sharing.CarriesPorts {
		host.ports = newCarriedPorts(config, bare, p.engine, identity)
		p.engine, p.ports = host.ports, host.ports
	}
	p.host, p.confiner, p.finder = host, carry.Enter(host.enter).Confiner(p.confiner), carry.Finder(p.finder)
	return carriedSandbox{openSandbox(ctx, p, identity), host}
}

func (s carriedSandbox) Create(ctx context.Context, workload runners.Workload) error {
	if err := s.host.note(); err != nil {
		return err
	}
	return s.Sandbox.Create(ctx, workload)
}

func (s carriedSandbox) Destroy(ctx context.Context, cleanup runners.Cleanup) error {
	s.host.ending.Store(true)
	if s.host.ports != nil {
		s.host.ports.retire()
	}
	if callers := cleanup.Files; s.host.files != nil {
		cleanup.Files = func(ctx context.Context) error {
			if callers != nil {
				if err := callers(ctx); err != nil {
					return err
				}
			}
			return s.host.files.destroy(ctx)
		}
	}
	return s.Sandbox.Destroy(ctx, cleanup)
}

// carriedHost lets each process see the files and ports of the engine, and the engine what the process wrote.
type carriedHost struct {
	runners.Host
	// One of files and ports may be nil.
	files *carriedFiles
	ports *carriedPorts
	// note tells later programs what is carried.
	note   func() error
	ending atomic.Bool
}

func (h *carriedHost) Push(ctx context.Context, sandbox, dir string, paths ...string) (string, error) {
	err := h.note()
	if err == nil && h.files != nil {
		err = h.files.workspace.Push(ctx, dir, paths...)
	}
	if err != nil {
		return "", err
	}
	return h.Host.Push(ctx, sandbox, dir, paths...)
}

func (h *carriedHost) Pull(ctx context.Context, sandbox, dir string) error {
	if h.files != nil {
		return h.files.workspace.Pull(ctx)
	}
	return h.Host.Pull(ctx, sandbox, dir)
}

func (h *carriedHost) Start(ctx context.Context, cmd runners.Command) (runners.Process, error) {
	return carry.Enter(h.enter).Start(ctx, h.Host, cmd)
}

// enter is a [carry.Enter].
func (h *carriedHost) enter(ctx context.Context) (leave func(int) error, err error) {
	if h.ports != nil {
		err = h.ports.ports.Restore(ctx)
	}
	if err != nil || h.files == nil {
		return func(int) error { return nil }, err
	}
	return func(int) error {
		if h.ending.Load() {
			return nil
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sendLimit)
		defer cancel()
		return h.files.workspace.Leave(ctx)
	}, h.files.workspace.Enter(ctx)
}
