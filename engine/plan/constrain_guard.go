package plan

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/engine/internal/rules"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// guard refuses whatever in the Compose file would get around a limit on paths or the network. It changes nothing.
type guard struct {
	profile   *spec.Profile
	limits    spec.Limits
	positions positions
	nodes     []*node
	// resolve is [Facts.RealPath].
	resolve func(string) string
	found   *findings
}

func (g *guard) check(services []serviceAccess) {
	byName := map[string]serviceAccess{}
	for _, s := range services {
		byName[s.name] = s
	}
	for _, n := range g.nodes {
		for _, create := range n.Creates() {
			if create.Service != "" {
				g.checkIsolation(create.Service, create.Container)
				g.checkMounts(byName[create.Service], create.Container)
			}
		}
		switch {
		case n.Volume != nil:
			g.checkVolume(n)
		case n.Build != nil:
			g.checkBuild(n)
		}
	}
	for _, s := range services {
		for _, privilege := range s.privileges {
			g.forbid(privilege.at, privilege.what)
		}
		for _, path := range s.watched {
			g.checkPath(g.positions.at("services", s.name, "develop"), path, false)
		}
	}
	g.checkLoadedFiles()
}

// checkLoadedFiles covers what the loader has read already: included files, env files and label files.
func (g *guard) checkLoadedFiles() {
	const message = "an env_file, label_file or Compose file leads to %s, which is outside the workspace and constraints.allowed_read_paths"
	at := profilePlace(g.profile, g.profile.Pos, "provision.compose")
	for _, file := range g.profile.Files {
		lowered := sandboxPath(g.profile, file)
		if !slices.Contains(g.profile.SpecFiles, file) && !g.allowsPath(lowered, false) {
			g.found.refuse(at, fmt.Sprintf(message, g.realPath(lowered)), listIt)
		}
	}
}

// forbid refuses a key by name.
func (g *guard) forbid(at place, what string) {
	g.found.refuse(at, fmt.Sprintf("%s would get around constraints.%s", what, guardingField(g.limits)), "remove it, as with an overlay under provision.compose.services")
}

func guardingField(limits spec.Limits) string {
	switch {
	case limits.AllowedReadPaths != nil:
		return "allowed_read_paths"
	case limits.AllowedWritePaths != nil:
		return "allowed_write_paths"
	case limits.Offline():
		return "network"
	}
	return "read_only_root"
}

func (g *guard) checkIsolation(service string, container runners.Container) {
	isolation := container.Isolation
	forbidIf := func(set bool, key, what string) {
		if set {
			g.forbid(g.positions.at("services", service, key), what)
		}
	}
	forbidIf(isolation.Privileged, "privileged", "a privileged container")
	forbidIf(len(isolation.CapAdd) > 0, "cap_add", "adding "+strings.Join(isolation.CapAdd, ", "))
	forbidIf(len(isolation.Devices) > 0, "devices", "a device of the host")
	forbidIf(isolation.CgroupParent != "", "cgroup_parent", "a cgroup of the host")
	forbidIf(isolation.Runtime != "", "runtime", "another runtime")
	for _, option := range isolation.SecurityOptions {
		forbidIf(!strings.HasPrefix(option, "no-new-privileges") && option != "seccomp=builtin", "security_opt", option)
	}
	for _, namespace := range [][2]string{
		{"network_mode", container.Networking.Mode}, {"pid", isolation.PID}, {"ipc", isolation.IPC},
		{"uts", isolation.UTS}, {"userns_mode", isolation.UserNS}, {"cgroup", isolation.CgroupNS},
	} {
		key, mode := namespace[0], namespace[1]
		if other, shared := strings.CutPrefix(mode, "container:"); shared {
			forbidIf(!g.ownsContainer(other), key, "a namespace of the container "+other)
		} else {
			forbidIf(!slices.Contains([]string{"", "none", "private", "shareable", "bridge"}, mode), key, "the namespace "+mode)
		}
	}
	for _, reference := range container.VolumesFrom {
		other := strings.TrimSuffix(strings.TrimSuffix(reference, ":ro"), ":rw")
		forbidIf(!g.ownsContainer(other), "volumes_from", "the volumes of the container "+other)
	}
}

func (g *guard) ownsContainer(name string) bool {
	return slices.ContainsFunc(g.nodes, func(n *node) bool { return n.Create != nil && n.Create.Container.Name == name })
}

func (g *guard) checkMounts(s serviceAccess, container runners.Container) {
	for _, mount := range container.Mounts {
		if mount.Type != runners.MountBind {
			continue
		}
		at := g.positions.at("services", s.name, cmp.Or(s.mountKeys[mount.Source], "volumes"))
		name := path.Base(g.realPath(mount.Source))
		if slices.Contains([]string{"docker.sock", "podman.sock", "containerd.sock", "docker_engine"}, name) {
			g.forbid(at, "the engine's socket")
		} else {
			g.checkPath(at, mount.Source, !mount.ReadOnly)
		}
	}
}

func (g *guard) checkVolume(n *node) {
	volume, at := n.Volume, g.positions.at("volumes", n.Name, "driver_opts")
	switch binds, writable := bindsDevice(volume.Options); {
	case volume.External:
		g.forbid(n.at, "an external volume")
	case volume.Driver != "" && volume.Driver != "local":
		g.forbid(g.positions.at("volumes", n.Name, "driver"), "the driver "+volume.Driver)
	case binds:
		g.checkPath(at, volume.Options["device"], writable)
	case len(volume.Options) > 0 && volume.Options["type"] != "tmpfs":
		g.forbid(at, "a volume that mounts "+volume.Options["device"])
	}
}

func (g *guard) checkBuild(n *node) {
	build := n.Build
	switch {
	case build.Remote != "":
		g.forbid(n.at, "the remote context "+build.Remote)
	case build.Inline == "":
		g.checkPath(n.at, build.Dockerfile, false)
		fallthrough
	default:
		g.checkPath(n.at, build.Context, false)
	}
	for _, secret := range build.Secrets {
		if secret.File != "" {
			g.checkPath(n.at, secret.File, false)
		}
	}
	if !slices.Contains([]string{"", "default", "none"}, build.Network) {
		g.forbid(n.at, "building on the network "+build.Network)
	}
}

const listIt = "list it there, or keep what is needed in the repository"

// checkPath refuses a lowered path of the host that leads out of the allowed ones.
func (g *guard) checkPath(at place, lowered string, writable bool) {
	if !g.allowsPath(lowered, writable) {
		g.found.refuse(at, fmt.Sprintf("%s is outside the workspace and constraints.%s", g.realPath(lowered), rules.PathField(writable)), listIt)
	}
}

func (g *guard) allowsPath(lowered string, writable bool) bool {
	paths := rules.Paths{Limits: g.limits, Real: g.realPath}
	// The checkout itself is not the workspace: only a path within the latter is a copy.
	if rest, ok := strings.CutPrefix(lowered, WorkspaceDir); ok && g.profile.Workspace.Holds("."+rest) {
		root := g.profile.Workspace.Root
		paths.Workspace, paths.Real = WorkspaceDir, func(file string) string {
			return g.realPath(strings.Replace(file, WorkspaceDir, workspacePath(root), 1))
		}
		return paths.Allows(path.Join(WorkspaceDir, pathutil.Subfolder(g.profile.Root, g.profile.Workspace.Root), rest), writable) // here the symbol is the top
	}
	return paths.Allows(g.inCheckout(lowered), writable)
}

func (g *guard) inCheckout(lowered string) string {
	root := filepath.ToSlash(g.profile.Root)
	return path.Clean(strings.NewReplacer(WorkspaceDir, root, SourceDir, root).Replace(lowered))
}

// realPath returns what a lowered path leads to in the checkout.
func (g *guard) realPath(lowered string) string {
	file := g.inCheckout(lowered)
	if g.resolve == nil {
		return file
	}
	return g.resolve(file)
}
