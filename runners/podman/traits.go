package podman

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/endpoint"
)

const (
	traitsFormat = 1
	// traitsLifetime bounds how long a change to the engine's settings goes unnoticed.
	traitsLifetime = time.Hour
)

// traits is what /info tells. That call takes a third of a second, so its answer is remembered.
type traits struct {
	Format   int                 `json:"format"`
	Version  string              `json:"version"`
	Learnt   time.Time           `json:"learnt"`
	Rootless bool                `json:"rootless"`
	SELinux  bool                `json:"selinux"`
	Enforces runners.Enforcement `json:"enforces"`
}

// traitFinder learns an engine's traits in the cheapest way.
type traitFinder struct {
	host runners.Host
	link *endpoint.Link
	api  *api
}

func (f traitFinder) find(ctx context.Context, opts Options) (traits, error) {
	if known, ok := f.fromPeer(ctx); ok {
		return known, nil
	}
	path := f.cachePath(ctx, opts.StateDir)
	var known traits
	if saved, err := os.ReadFile(path); err == nil && json.Unmarshal(saved, &known) == nil &&
		known.Format == traitsFormat && known.Version == f.link.PodmanVersion && time.Since(known.Learnt).Abs() < traitsLifetime {
		return known, nil
	}
	err := endpoint.Bounded(ctx, f.link.Address, func(ctx context.Context) (err error) {
		known, err = f.ask(ctx)
		return err
	})
	if err == nil && path != "" && !opts.NoStart {
		known.save(path)
	}
	return known, err
}

func (f traitFinder) fromPeer(ctx context.Context) (traits, bool) {
	if f.host.Info().Remote || f.link.Address.Scheme != "unix" {
		return traits{}, false
	}
	conn, err := f.link.Dial(ctx)
	if err != nil {
		return traits{}, false
	}
	defer conn.Close()
	return peerTraits(conn)
}

// cachePath returns nothing where an answer cannot be told from another engine's.
func (f traitFinder) cachePath(ctx context.Context, stateDir string) string {
	if stateDir == "" {
		return ""
	}
	host := f.host.Info()
	key := fmt.Appendf(nil, "%s %d ", f.link.Address, host.UID)
	if host.Remote {
		// The same socket path leads to another engine on each host.
		boot, err := f.host.ReadFile(ctx, "/proc/sys/kernel/random/boot_id")
		if err != nil {
			return ""
		}
		key = fmt.Append(key, string(boot), host.Env)
	}
	return filepath.Join(stateDir, "podman", fmt.Sprintf("engine-%.8x.json", sha256.Sum256(key)))
}

func (f traitFinder) ask(ctx context.Context) (traits, error) {
	var info struct{ Host machine }
	err := f.api.call(ctx, get("/info", ""), &info)
	return traits{
		Format:   traitsFormat,
		Version:  f.link.PodmanVersion,
		Learnt:   time.Now(),
		Rootless: info.Host.Security.Rootless,
		SELinux:  info.Host.Security.SELinuxEnabled,
		Enforces: info.Host.enforces(),
	}, err
}

// machine is what /info tells of the engine's machine.
type machine struct {
	CgroupVersion, CgroupManager string
	CgroupControllers            []string
	Security                     struct{ Rootless, SELinuxEnabled bool }
}

// enforces knows that rootless Podman gets its cgroups from systemd, and only those of version 2.
// Without a systemd session it still lists the controllers, and accepts limits that have no effect.
func (m machine) enforces() runners.Enforcement {
	if m.Security.Rootless && (m.CgroupVersion != "v2" || m.CgroupManager != "systemd") {
		return runners.Enforcement{}
	}
	return enforcement(m.CgroupControllers)
}

func enforcement(controllers []string) runners.Enforcement {
	return runners.Enforcement{
		Memory: slices.Contains(controllers, "memory"),
		CPUs:   slices.Contains(controllers, "cpu"),
		Pids:   slices.Contains(controllers, "pids"),
	}
}

// save ignores failures: a file that is missing or half-written only means asking again.
func (t traits) save(path string) {
	if encoded, err := json.Marshal(t); err == nil && os.MkdirAll(filepath.Dir(path), 0o700) == nil {
		_ = os.WriteFile(path, encoded, 0o600)
	}
}
