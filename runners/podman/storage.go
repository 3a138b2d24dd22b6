package podman

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	oci "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/endpoint"
)

type storageSpec struct {
	Mounts      []oci.Mount   `json:"mounts,omitempty"`
	Volumes     []namedVolume `json:"volumes,omitempty"`
	VolumesFrom []string      `json:"volumes_from,omitempty"`
}

type namedVolume struct {
	Name, Dest string
	Options    []string
	SubPath    string `json:",omitempty"`
}

func newStorageSpec(c runners.Container) storageSpec {
	s := storageSpec{VolumesFrom: c.VolumesFrom}
	for _, m := range c.Mounts {
		options := mountOptions(m)
		switch m.Type {
		case runners.MountVolume:
			s.Volumes = append(s.Volumes, namedVolume{Name: m.Source, Dest: m.Target, Options: options, SubPath: m.Subpath})
		case runners.MountTmpfs:
			s.Mounts = append(s.Mounts, oci.Mount{Type: "tmpfs", Source: "tmpfs", Destination: m.Target, Options: options})
		default:
			s.Mounts = append(s.Mounts, oci.Mount{Type: "bind", Source: machinePath(m.Source), Destination: m.Target, Options: options})
		}
	}
	return s
}

func mountOptions(m runners.Mount) []string {
	options := slices.Clone(m.Options)
	add := func(wanted bool, option string) {
		if wanted && !slices.Contains(options, option) {
			options = append(options, option)
		}
	}
	add(m.ReadOnly, "ro")
	add(m.NoCopy, "nocopy")
	add(m.Relabel, "z")
	add(m.Propagation != "", m.Propagation)
	add(m.Type == runners.MountBind, "rbind")
	// As on Docker, a tmpfs starts out empty and holds no programs.
	add(m.Type == runners.MountTmpfs, "notmpcopyup")
	add(m.Type == runners.MountTmpfs && !slices.Contains(options, "exec"), "noexec")
	return options
}

// machinePath turns a Windows path into the one that a Podman machine sees it at.
func machinePath(path string) string {
	if len(path) < 3 || path[1] != ':' || path[0] == '/' {
		return path
	}
	return "/mnt/" + strings.ToLower(path[:1]) + strings.ReplaceAll(path[2:], `\`, "/")
}

// createSources makes the missing folders that are to be bound, which the libpod API does not.
func (e *engine) createSources(ctx context.Context, mounts []runners.Mount) error {
	for _, m := range mounts {
		var err error
		switch {
		case m.Type != runners.MountBind || !m.CreateSource || e.info.Distant:
		case e.host.Info().Remote:
			err = endpoint.Script(ctx, e.host, nil, `[ -e "$1" ] || mkdir -p -- "$1"`, m.Source)
		default:
			if _, missing := os.Lstat(m.Source); os.IsNotExist(missing) {
				err = os.MkdirAll(m.Source, 0o755)
			}
		}
		if err != nil {
			return fmt.Errorf("create the folder to mount at %s: %w", m.Target, err)
		}
	}
	return nil
}
