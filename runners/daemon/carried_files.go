package daemon

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"sync"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/carry"
)

const (
	carriedMount = "/cuebox"
	// carriedFolder is below the volume's root, so that a volume that was lost is not taken for one in which all was deleted.
	carriedFolder = "workspace"
)

// carriedFiles is an engine that cannot see the workspace. It keeps a copy in a volume, and binds lead into that.
type carriedFiles struct {
	runners.Containers
	identity  runners.Identity
	workspace *carry.Workspace
	agent     *agent
	volume    string

	mu sync.Mutex
	// path is the volume's, on the engine's machine.
	path string
}

func newCarriedFiles(p place, image string, identity runners.Identity) *carriedFiles {
	f := &carriedFiles{Containers: p.engine, identity: identity, volume: ownName(identity.ID, "workspace")}
	f.agent = newAgent(p, image, identity, runners.Container{
		Name: ownName(identity.ID, "files"), User: "0", Networking: runners.Networking{Mode: "none"},
		Mounts: []runners.Mount{{Type: runners.MountVolume, Source: f.volume, Target: carriedMount, NoCopy: true}},
	})
	create := f.agent.create
	f.agent.create = func(ctx context.Context) error {
		if _, err := f.volumePath(ctx); err != nil {
			return err
		}
		return create(ctx)
	}
	// Containers see the owner that they would see through a bind.
	var owner carry.Owner
	if host := p.host.Info(); !p.engine.Info().Rootless && host.UID > 0 {
		owner = carry.Owner{UID: host.UID, GID: host.GID}
	}
	f.workspace = carry.NewWorkspace(f.agent.exec, path.Join(carriedMount, carriedFolder), owner, identity.Scratch)
	return f
}

// volumePath creates the volume unless it exists.
func (f *carriedFiles) volumePath(ctx context.Context) (string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.findVolume(ctx); err != nil || f.path != "" {
		return f.path, err
	}
	volume := runners.Volume{Name: f.volume, Labels: map[string]string{runners.Label: f.identity.ID}}
	err := pendingIn(f.identity.Scratch).during(f.volume, func() error { return f.Containers.CreateVolume(ctx, volume) })
	if err == nil {
		err = f.findVolume(ctx)
	}
	if err == nil && f.path == "" {
		err = fmt.Errorf("the engine does not report where it keeps the volume %s", f.volume)
	}
	return f.path, err
}

func (f *carriedFiles) findVolume(ctx context.Context) error {
	if f.path != "" {
		return nil
	}
	volumes, err := f.Containers.List(ctx, runners.KindVolume, runners.Label+"="+f.identity.ID)
	if i := slices.IndexFunc(volumes, func(volume runners.Resource) bool { return volume.Name == f.volume }); i >= 0 {
		f.path = volumes[i].Path
	}
	return err
}

// carried sends a part of the workspace, and returns its path on the engine's machine. For any other source that is empty.
// A bind of that path works on every engine, unlike a volume's subpath.
func (f *carriedFiles) carried(ctx context.Context, source string, writable bool) (string, error) {
	name, err := f.workspace.Mount(ctx, source, writable)
	if name == "" || err != nil {
		return "", err
	}
	root, err := f.volumePath(ctx)
	return path.Join(root, carriedFolder, name), err
}

func (f *carriedFiles) CreateContainer(ctx context.Context, container runners.Container) (string, error) {
	container.Mounts = slices.Clone(container.Mounts)
	for i := range container.Mounts {
		mount := &container.Mounts[i]
		if mount.Type != runners.MountBind {
			continue
		}
		far, err := f.carried(ctx, mount.Source, !mount.ReadOnly)
		if err != nil {
			return "", err
		}
		if far != "" {
			// Docker decides the propagation of what is in its own folder.
			mount.Source, mount.CreateSource, mount.Relabel, mount.Propagation = far, false, false, ""
		} else if _, err := os.Stat(mount.Source); err == nil {
			mount.CreateSource = false // A path of this machine that the engine lacks must not turn into an empty folder there.
		}
	}
	return f.Containers.CreateContainer(ctx, container)
}

// CreateVolume is for a volume that binds a folder of the workspace.
func (f *carriedFiles) CreateVolume(ctx context.Context, volume runners.Volume) error {
	if device := volume.Options["device"]; device != "" {
		far, err := f.carried(ctx, device, true)
		if err != nil {
			return err
		} else if far != "" {
			volume.Options = maps.Clone(volume.Options)
			volume.Options["device"] = far
		}
	}
	return f.Containers.CreateVolume(ctx, volume)
}

func (f *carriedFiles) Start(ctx context.Context, container string) error {
	if err := f.workspace.Refresh(ctx); err != nil {
		return err
	}
	return f.Containers.Start(ctx, container)
}

func (f *carriedFiles) Exec(ctx context.Context, container string, exec runners.Exec) (int, error) {
	if err := f.workspace.Refresh(ctx); err != nil {
		return 0, err
	}
	return f.Containers.Exec(ctx, container, exec)
}

// List leaves out the agent and its volume. They must work while the sandbox's other containers are frozen or gone.
func (f *carriedFiles) List(ctx context.Context, kind runners.Kind, label string) ([]runners.Resource, error) {
	found, err := f.Containers.List(ctx, kind, label)
	return slices.DeleteFunc(found, func(r runners.Resource) bool { return r.Name == f.agent.name || r.Name == f.volume }), err
}

// destroy removes what List leaves out.
func (f *carriedFiles) destroy(ctx context.Context) error {
	f.agent.retire()
	_ = f.workspace.Close()
	all := sweeper{f.identity.ID, f.Containers, pendingIn(f.identity.Scratch)}
	if err := all.sweep(ctx, runners.KindContainer); err != nil {
		return err
	}
	return all.sweep(ctx, runners.KindVolume)
}
