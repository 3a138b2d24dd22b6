// Package wsl2 is the [runners.Host] for a WSL2 distro, reached through wsl.exe.
//
// A distro is not a security boundary: its programs can read the Windows drives and start Windows programs.
package wsl2

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/posix"
)

// How long WSL gets to list its distros, which takes only its service, and to start one, which may boot its virtual machine.
const (
	listPatience  = 15 * time.Second
	startPatience = 45 * time.Second
)

// Options says which distro to use.
type Options struct {
	// Distro and User are WSL's defaults if they are empty. User is a name, not a number.
	Distro, User string
	// StateDir is the local folder in which the host remembers what it has pushed.
	// A workspace inside it is copied to the distro, and any other is used in place.
	StateDir string
	// Environ is the caller's environment. Nothing of it reaches the distro.
	Environ []string
}

type host struct {
	*posix.Host
	stateDir string

	mu    sync.Mutex
	paths paths
	held  map[string]bool
}

// Open starts the distro if it is stopped. If it cannot be used, the error is a [runners.UnavailableError].
func Open(ctx context.Context, options Options) (runners.Host, error) {
	stateDir, err := filepath.Abs(options.StateDir)
	if err != nil {
		return nil, err
	}
	c, err := newClient(options)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	var far *posix.Host
	if err = c.chooseDistro(ctx); err == nil {
		far, err = posix.Open(ctx, c, stateDir)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, &runners.UnavailableError{
			Reason: "WSL does not answer",
			Fix:    "if WSL is not installed, run `wsl --install`; otherwise run `wsl --shutdown`, and if that hangs too, restart Windows",
		}
	} else if err != nil {
		return nil, err
	}
	return &host{Host: far, stateDir: stateDir, paths: paths{distro: c.distro, drives: map[string]string{}}, held: map[string]bool{}}, nil
}

// Push copies a workspace of cuebox's own to the distro's disk, since drive mounts are slow.
// The user's own folder, and any that is on that disk already, is used where it is.
func (h *host) Push(ctx context.Context, sandbox, dir string, only ...string) (string, error) {
	place, err := h.inPlace(ctx, dir)
	if err == nil {
		err = h.keepAlive(ctx, sandbox)
	}
	if err != nil || place != "" {
		return place, err
	}
	return h.Host.Push(ctx, sandbox, dir, only...)
}

func (h *host) Pull(ctx context.Context, sandbox, dir string) error {
	if place, err := h.inPlace(ctx, dir); err != nil || place != "" {
		return err
	}
	return h.Host.Pull(ctx, sandbox, dir)
}

// ReadFile reads a file on a Windows drive without the detour.
func (h *host) ReadFile(ctx context.Context, name string) ([]byte, error) {
	h.mu.Lock()
	windows := h.paths.toWindows(name)
	h.mu.Unlock()
	if driveOf(windows) != "" {
		return os.ReadFile(windows)
	}
	return h.Host.ReadFile(ctx, name)
}

func (h *host) Clear(ctx context.Context, sandbox string) error {
	h.mu.Lock()
	delete(h.held, sandbox)
	h.mu.Unlock()
	return h.Host.Clear(ctx, sandbox)
}

// inPlace returns the distro's path for dir, or "" if dir is to be copied.
func (h *host) inPlace(ctx context.Context, dir string) (string, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !isWindowsPath(dir) {
		return "", nil
	}
	inside, err := filepath.Rel(plain(h.stateDir), plain(dir))
	ours := err == nil && filepath.IsLocal(inside)
	if drive := driveOf(dir); drive != "" && !ours && h.paths.drives[drive] == "" {
		// wslpath knows the live mount table, and so a changed automount root.
		mount, err := h.Output(ctx, "sh", "-c", `wslpath -u "$1" || true`, "sh", drive+`:\`)
		if err != nil {
			return "", err
		}
		if mount = strings.TrimSuffix(mount, "\n"); mount != "" {
			h.paths.drives[drive] = mount
		}
	}
	place, err := h.paths.toLinux(dir)
	if errors.Is(err, errNotMounted) || ours && (err != nil || driveOf(dir) != "") {
		return "", nil
	}
	return place, err
}

// keepAlive leaves a wsl.exe running until the sandbox is cleared, because WSL stops a distro
// soon after its last one. The lock ends a second, from another cuebox, at once.
func (h *host) keepAlive(ctx context.Context, sandbox string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.held[sandbox] {
		return nil
	}
	_, err := h.Start(ctx, runners.Command{
		Sandbox: sandbox, Dir: "/", Env: h.Info().Env,
		Args: []string{"flock", "-n", h.SandboxDir(sandbox) + "/alive", "sleep", "2147483647"},
	})
	if err != nil {
		return fmt.Errorf("keep the distro running: %w", err)
	}
	h.held[sandbox] = true
	return nil
}
