package plan

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/cuebox/cuebox/engine/internal/hostpath"
	"github.com/cuebox/cuebox/engine/internal/rules"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// guardStack refuses whatever in the Compose file would get around a limit on paths or the network.
func (p *planner) guardStack() {
	for _, n := range p.graph.nodes {
		for _, create := range n.Creates() {
			if s := p.stack.services[create.Service]; s != nil {
				p.guardIsolation(s, create.Container)
				p.guardMounts(s, create.Container)
			}
		}
		switch {
		case n.Volume != nil:
			p.guardVolume(n)
		case n.Build != nil:
			p.guardBuild(n)
		}
	}
	for _, s := range p.stack.used {
		p.guardService(s)
	}
	p.guardLoadedFiles()
}

// guardLoadedFiles covers what the loader has read already: included files, env files and label files.
func (p *planner) guardLoadedFiles() {
	for _, file := range p.profile.Files {
		if at, lowered := p.place(p.profile.Pos, "provision.compose"), sandboxPath(p.profile.Root, file); !slices.Contains(p.profile.SpecFiles, file) && !p.allowsPath(lowered, false) {
			p.refuse(at, fmt.Sprintf("an env_file, label_file or Compose file leads to %s, which is outside the workspace and constraints.allowed_read_paths", p.realPath(lowered)), listIt)
		}
	}
}

// forbid refuses a key by name.
func (p *planner) forbid(at place, what string) {
	p.refuse(at, fmt.Sprintf("%s would get around constraints.%s", what, guardingField(p.plan.Limits)), "remove it, as with an overlay under provision.compose.services")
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

func (p *planner) guardIsolation(s *service, container runners.Container) {
	isolation := container.Isolation
	forbidIf := func(set bool, key, what string) {
		if set {
			p.forbid(p.serviceKey(s, key), what)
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
		if other, shared := strings.CutPrefix(mode, types.ContainerPrefix); shared {
			forbidIf(!p.ownsContainer(other), key, "a namespace of the container "+other)
		} else {
			forbidIf(!slices.Contains([]string{"", "none", "private", "shareable", "bridge"}, mode), key, "the namespace "+mode)
		}
	}
	for _, reference := range container.VolumesFrom {
		other := strings.TrimSuffix(strings.TrimSuffix(reference, ":ro"), ":rw")
		forbidIf(!p.ownsContainer(other), "volumes_from", "the volumes of the container "+other)
	}
}

func (p *planner) ownsContainer(name string) bool {
	return slices.ContainsFunc(p.graph.nodes, func(n *node) bool { return n.Create != nil && n.Create.Container.Name == name })
}

func (p *planner) guardMounts(s *service, container runners.Container) {
	for _, mount := range container.Mounts {
		if mount.Type != runners.MountBind {
			continue
		}
		at := p.serviceKey(s, p.keyOfMount(s, mount.Source))
		if name := path.Base(p.realPath(mount.Source)); slices.Contains([]string{"docker.sock", "podman.sock", "containerd.sock", "docker_engine"}, name) {
			p.forbid(at, "the engine's socket")
		} else {
			p.guardPath(at, mount.Source, !mount.ReadOnly)
		}
	}
}

func (p *planner) keyOfMount(s *service, source string) string {
	project := p.stack.project
	is := func(file string) bool { return file != "" && sandboxPath(p.profile.Root, file) == source }
	switch {
	case slices.ContainsFunc(s.Secrets, func(secret types.ServiceSecretConfig) bool { return is(project.Secrets[secret.Source].File) }):
		return "secrets"
	case slices.ContainsFunc(s.Configs, func(config types.ServiceConfigObjConfig) bool { return is(project.Configs[config.Source].File) }):
		return "configs"
	}
	return "volumes"
}

func (p *planner) guardService(s *service) {
	if build := valueOf(s.Build); build.Privileged || len(build.Entitlements) > 0 || len(build.SSH) > 0 {
		p.forbid(p.serviceKey(s, "build"), "a build with privileges, entitlements or SSH keys")
	}
	if s.UseAPISocket {
		p.forbid(p.serviceKey(s, "use_api_socket"), "the engine's socket")
	}
	if len(s.Gpus) > 0 || len(s.DeviceCgroupRules) > 0 || len(valueOf(valueOf(s.Deploy).Resources.Reservations).Devices) > 0 {
		p.forbid(p.serviceKey(s), "a device of the host")
	}
	hooks := slices.Concat(s.PostStart, s.PreStop)
	for _, rule := range valueOf(s.Develop).Watch {
		p.guardPath(p.serviceKey(s, "develop"), sandboxPath(p.profile.Root, rule.Path), false)
		hooks = append(hooks, rule.Exec)
	}
	if slices.ContainsFunc(hooks, func(hook types.ServiceHook) bool { return hook.Privileged }) {
		p.forbid(p.serviceKey(s), "a privileged hook")
	}
}

func (p *planner) guardVolume(n *node) {
	volume, at := n.Volume, p.stack.at("volumes", n.Name, "driver_opts")
	switch binds, writable := bindsDevice(volume.Options); {
	case volume.External:
		p.forbid(n.at, "an external volume")
	case volume.Driver != "" && volume.Driver != "local":
		p.forbid(p.stack.at("volumes", n.Name, "driver"), "the driver "+volume.Driver)
	case binds:
		p.guardPath(at, volume.Options["device"], writable)
	case len(volume.Options) > 0 && volume.Options["type"] != "tmpfs":
		p.forbid(at, "a volume that mounts "+volume.Options["device"])
	}
}

func (p *planner) guardBuild(n *node) {
	build := n.Build
	switch {
	case build.Remote != "":
		p.forbid(n.at, "the remote context "+build.Remote)
	case build.Inline == "":
		p.guardPath(n.at, build.Dockerfile, false)
		fallthrough
	default:
		p.guardPath(n.at, build.Context, false)
	}
	for _, secret := range build.Secrets {
		if secret.File != "" {
			p.guardPath(n.at, secret.File, false)
		}
	}
	if !slices.Contains([]string{"", "default", "none"}, build.Network) {
		p.forbid(n.at, "building on the network "+build.Network)
	}
}

const listIt = "list it there, or keep what is needed in the repository"

// guardPath refuses a lowered path of the host that leads out of the allowed ones.
func (p *planner) guardPath(at place, lowered string, writable bool) {
	if !p.allowsPath(lowered, writable) {
		p.refuse(at, fmt.Sprintf("%s is outside the workspace and constraints.%s", p.realPath(lowered), rules.PathField(writable)), listIt)
	}
}

func (p *planner) allowsPath(lowered string, writable bool) bool {
	paths := rules.Paths{Limits: p.plan.Limits, Real: p.realPath}
	// The checkout itself is not the workspace: only a path within the latter is a copy.
	if file := path.Clean(lowered); hostpath.Within(file, WorkspaceDir) {
		paths.Workspace = WorkspaceDir
		return paths.Allows(file, writable)
	}
	return paths.Allows(p.inCheckout(lowered), writable)
}

func (p *planner) inCheckout(lowered string) string {
	root := filepath.ToSlash(p.profile.Root)
	return path.Clean(strings.NewReplacer(WorkspaceDir, root, SourceDir, root).Replace(lowered))
}

// realPath returns what a lowered path leads to in the checkout.
func (p *planner) realPath(lowered string) string {
	file := p.inCheckout(lowered)
	if p.facts.RealPath == nil {
		return file
	}
	return p.facts.RealPath(file)
}
