// Package local is the [runners.Host] for the machine that cuebox runs on.
package local

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/environ"
	"github.com/cuebox/cuebox/runners/internal/hostwide"
	"github.com/cuebox/cuebox/runners/internal/proctree"
)

type host struct {
	stateDir string
	info     runners.HostInfo
}

// Open returns this machine as a host. env is the caller's environment. Nothing is
// created under stateDir until a process starts.
func Open(stateDir string, env []string) (runners.Host, error) {
	stateDir, err := filepath.Abs(stateDir)
	if err != nil {
		return nil, fmt.Errorf("find the state folder: %w", err)
	}
	info := runners.HostInfo{OS: runtime.GOOS, Env: environ.Env(env).Base(), UID: os.Getuid(), GID: os.Getgid()}
	info.Sh, info.Bash, info.PowerShell = findShells(env)
	return &host{stateDir: stateDir, info: info}, nil
}

func (h *host) Info() runners.HostInfo { return h.info }

func (h *host) Push(_ context.Context, _, dir string, _ ...string) (string, error) { return dir, nil }

func (h *host) Pull(context.Context, string, string) error { return nil }

func (h *host) ReadFile(_ context.Context, path string) ([]byte, error) { return os.ReadFile(path) }

func (h *host) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return dial(ctx, network, address)
}

func (h *host) Lock(_ context.Context, name string) (runners.Lock, error) {
	held, err := lock(name)
	if err != nil {
		return nil, fmt.Errorf("lock %s: %w", name, err)
	}
	return held, nil
}

func (h *host) Clear(ctx context.Context, sandbox string) error {
	ledger := h.ledger(sandbox)
	trees, err := ledger.read()
	if err != nil {
		return err
	}
	if err := killTrees(ctx, trees); err != nil {
		return err
	}
	return ledger.remove()
}

func (h *host) StopProcess(ctx context.Context, sandbox, name string, grace time.Duration) error {
	trees, err := h.ledger(sandbox).read()
	if err == nil {
		trees, err = proctree.Named(trees, name)
	}
	if err != nil {
		return err
	}
	return stopTrees(ctx, trees, grace)
}

func (h *host) Close() error { return nil }

func (h *host) ledger(sandbox string) ledger {
	return ledger(filepath.Join(h.stateDir, "processes", hostwide.FileName(sandbox)))
}
