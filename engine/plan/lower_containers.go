package plan

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// containerLowerer turns the container of a service or a hook into a runner's.
type containerLowerer struct {
	profile   *spec.Profile
	runner    choice
	stack     *stack
	paths     *pathLowerer
	resources *resourceLowerer
	secrets   *secretLowerer
	found     *findings
}

// lower lowers what a service's replicas, one-offs and hooks have in common,
// and makes n wait for what the container is made of. Name, image and labels are left to the caller.
func (l *containerLowerer) lower(n *node, s *service, c types.ContainerSpec) Create {
	create := Create{Service: s.Name, Container: runners.Container{
		Platform:    platformName(c.Platform),
		Entrypoint:  c.Entrypoint,
		Command:     c.Command,
		Env:         composeAssignments(c.Environment),
		Dir:         c.WorkingDir,
		User:        c.User,
		Groups:      c.GroupAdd,
		Init:        valueOf(c.Init),
		StopSignal:  c.StopSignal,
		Mounts:      l.mounts(n, s, c),
		VolumesFrom: l.volumesFrom(n, s, c.VolumesFrom),
		Networking:  l.networking(n, s, c),
		Isolation:   l.isolation(n, s, c),
		Limits:      l.limits(s, c),
	}}
	for _, grant := range l.stack.grants(c) {
		l.secrets.addGrant(n, s, &create, grant)
	}
	return create
}

func (l *containerLowerer) isolation(n *node, s *service, c types.ContainerSpec) runners.Isolation {
	isolation := runners.Isolation{
		Privileged:   c.Privileged,
		ReadOnlyRoot: c.ReadOnly,
		CapAdd:       c.CapAdd,
		CapDrop:      c.CapDrop,
		Sysctls:      c.Sysctls,
		PID:          l.namespace(n, s.at("pid"), c.Pid),
		IPC:          l.namespace(n, s.at("ipc"), c.Ipc),
		UTS:          c.Uts,
		UserNS:       c.UserNSMode,
		CgroupNS:     c.Cgroup,
		CgroupParent: c.CgroupParent,
		Runtime:      c.Runtime,
	}
	for _, option := range c.SecurityOpt {
		if !strings.Contains(option, "=") {
			option = strings.Replace(option, ":", "=", 1)
		}
		if profile, ok := strings.CutPrefix(option, "seccomp="); ok && profile != "unconfined" && profile != "builtin" {
			option = "seccomp=" + l.paths.read(n, s.at("security_opt"), l.paths.inProject(profile))
		}
		isolation.SecurityOptions = append(isolation.SecurityOptions, strings.Replace(option, "no-new-privileges=true", "no-new-privileges", 1))
	}
	for _, device := range c.Devices {
		isolation.Devices = append(isolation.Devices, runners.Device{
			Source: device.Source, Target: cmp.Or(device.Target, device.Source), Permissions: cmp.Or(device.Permissions, "rwm"),
		})
		l.found.note(Outside, s.at("devices"), "the host's device %s", device.Source)
	}
	return isolation
}

// namespace lowers a mode that may name another container, as "service:db" and "container:db" do.
func (l *containerLowerer) namespace(n *node, at place, mode string) string {
	if strings.HasPrefix(mode, types.ServicePrefix) || strings.HasPrefix(mode, types.ContainerPrefix) {
		return types.ContainerPrefix + l.sharedContainer(n, at, mode)
	}
	if mode == "host" {
		l.found.note(Outside, at, "shared with the host")
	}
	return mode
}

// sharedContainer resolves "container:NAME", "service:NAME" or a service's name, and makes n wait until it exists.
func (l *containerLowerer) sharedContainer(n *node, at place, reference string) string {
	name := strings.TrimPrefix(reference, types.ServicePrefix)
	if container, ok := strings.CutPrefix(reference, types.ContainerPrefix); ok {
		other := l.stack.byContainerName(container)
		if other == nil {
			l.found.note(Outside, at, "shared with the container %s, which is not the sandbox's", container)
			return container
		}
		name = other.Name
	}
	n.needs(reason{"it shares a namespace or volumes with it", "let only one of them share"}, operationID(KindCreate, name))
	return l.stack.runningContainer(at, name)
}

func (l *containerLowerer) volumesFrom(n *node, s *service, references []string) []string {
	var containers []string
	for _, reference := range references {
		var access string
		if strings.HasSuffix(reference, ":ro") || strings.HasSuffix(reference, ":rw") {
			reference, access = reference[:len(reference)-3], reference[len(reference)-3:]
		}
		containers = append(containers, l.sharedContainer(n, s.at("volumes_from"), reference)+access)
	}
	return containers
}

func (l *containerLowerer) mounts(n *node, s *service, c types.ContainerSpec) []runners.Mount {
	var mounts []runners.Mount
	at := s.at("volumes")
	for _, volume := range c.Volumes {
		mount := runners.Mount{Type: runners.MountType(volume.Type), Target: volume.Target, ReadOnly: volume.ReadOnly}
		switch volume.Type {
		case types.VolumeTypeBind:
			l.bind(n, at, volume, &mount)
		case types.VolumeTypeVolume:
			mount.NoCopy, mount.Subpath = valueOf(volume.Volume).NoCopy, l.subpath(s, valueOf(volume.Volume).Subpath)
			if volume.Source != "" {
				mount.Source = l.resources.volume(n, volume.Source)
			}
		case types.VolumeTypeTmpfs:
			mount.Options = tmpfsOptions(valueOf(volume.Tmpfs))
		default:
			l.found.unsupported(at, "a mount is a bind, a volume or a tmpfs, not of type "+volume.Type)
		}
		mounts = append(mounts, mount)
	}
	for _, entry := range c.Tmpfs {
		target, options, _ := strings.Cut(entry, ":")
		mounts = append(mounts, runners.Mount{
			Type: runners.MountTmpfs, Target: target, Options: strings.FieldsFunc(options, func(r rune) bool { return r == ',' }),
		})
	}
	return mounts
}

func (l *containerLowerer) subpath(s *service, written string) string {
	if engine := l.runner.answer.Engine; written != "" && engine != nil && !engine.Subpaths {
		l.found.refuse(s.at("volumes.volume.subpath"), "this engine can only mount a volume whole", "use Docker 26 or Podman 4.5 or later, or a volume of its own")
	}
	return written
}

func (l *containerLowerer) bind(n *node, at place, volume types.ServiceVolumeConfig, mount *runners.Mount) {
	bind := valueOf(volume.Bind)
	mount.Source = l.paths.mounted(n, at, volume.Source, !volume.ReadOnly)
	mount.CreateSource, mount.Propagation, mount.Relabel = bool(bind.CreateHostPath), bind.Propagation, l.paths.relabels(mount.Source)
	if bind.SELinux != "" && !mount.Relabel {
		mount.Relabel = l.relabelsOnRequest(at, volume)
	}
	if bind.Recursive != "" && bind.Recursive != "enabled" {
		l.found.unsupported(at, "a bind always includes the mounts below it, and cannot be recursive: "+bind.Recursive)
	}
}

// relabelsOnRequest decides on the :z or :Z of a bind whose source is the user's own.
func (l *containerLowerer) relabelsOnRequest(at place, volume types.ServiceVolumeConfig) bool {
	if volume.ReadOnly && l.paths.profile.Constraints.LimitsWrites() {
		if valueOf(l.runner.answer.Engine).SELinux {
			l.found.warn(at, "the source of "+volume.Target+" is not relabelled, as the constraints let it only be read",
				"label it yourself, with `chcon -R -t container_file_t`")
		}
		return false
	}
	if volume.Bind.SELinux == types.SELinuxPrivate {
		l.found.note(Rewritten, at, "the source of %s gets the SELinux label that containers share, since other sandboxes may mount it too", volume.Target)
	}
	return true
}

func tmpfsOptions(tmpfs types.ServiceVolumeTmpfs) []string {
	var options []string
	if tmpfs.Size != 0 {
		options = append(options, fmt.Sprintf("size=%d", tmpfs.Size))
	}
	if tmpfs.Mode != 0 {
		options = append(options, fmt.Sprintf("mode=%o", tmpfs.Mode))
	}
	return options
}

func (l *containerLowerer) networking(n *node, s *service, c types.ContainerSpec) runners.Networking {
	networking := runners.Networking{
		Mode:       l.namespace(n, s.at("network_mode"), l.stack.networkMode(c)),
		Hostname:   c.Hostname,
		Domainname: c.DomainName,
		ExtraHosts: extraHosts(c.ExtraHosts),
		DNS:        c.DNS,
		DNSSearch:  c.DNSSearch,
		DNSOptions: c.DNSOpts,
	}
	switch kind, _, _ := strings.Cut(networking.Mode, ":"); kind {
	case "":
		networking.Networks = l.attachments(n, s, c)
	case "none", "host", "bridge", "container":
	default:
		l.found.unsupported(s.at("network_mode"), "a mode is none, host, bridge, service:NAME or container:NAME; join other networks under networks")
	}
	if networking.Mode != "" && c.MacAddress != "" {
		l.found.unsupported(s.at("mac_address"), "an address is set on one of the project's networks, not with network_mode")
	}
	for _, link := range s.ExternalLinks {
		if name, alias, ok := strings.Cut(link, ":"); ok && alias != name {
			l.found.unsupported(s.at("external_links"), "a container that is not the sandbox's cannot be given the alias "+alias)
		}
	}
	l.reachProcesses(&networking)
	return networking
}

func (l *containerLowerer) attachments(n *node, s *service, c types.ContainerSpec) []runners.Attachment {
	var attachments []runners.Attachment
	for i, name := range c.NetworksByPriority() {
		config := valueOf(c.Networks[name])
		attachment := runners.Attachment{
			Network: l.resources.network(n, name), Aliases: s.aliases(config),
			IPv4: config.Ipv4Address, IPv6: config.Ipv6Address, MAC: config.MacAddress,
		}
		if i == 0 {
			attachment.MAC = cmp.Or(attachment.MAC, c.MacAddress)
		}
		attachments = append(attachments, attachment)
	}
	return attachments
}

// reachProcesses lets a container find the host's processes by name, unless constraints.network keeps it from the host.
func (l *containerLowerer) reachProcesses(networking *runners.Networking) {
	processes := l.profile.Provision.Processes
	ownNetwork := networking.Mode != "none" && !strings.HasPrefix(networking.Mode, types.ContainerPrefix)
	if len(processes) == 0 || !ownNetwork || l.profile.Constraints.Offline() || l.runner.answer.inCluster() {
		return
	}
	names := []string{"host.docker.internal"}
	for _, process := range processes {
		names = append(names, process.Name)
	}
	for _, name := range names {
		if !slices.ContainsFunc(networking.ExtraHosts, func(entry string) bool { return strings.HasPrefix(entry, name+":") }) {
			networking.ExtraHosts = append(networking.ExtraHosts, name+":host-gateway")
		}
	}
}

// extraHosts sorts by name, and keeps the order of each name's addresses.
func extraHosts(hosts types.HostsList) []string {
	var entries []string
	for _, name := range sortedKeys(hosts) {
		for _, address := range hosts[name] {
			entries = append(entries, name+":"+address)
		}
	}
	return entries
}

// defaultCPUPeriod is the kernel's, in microseconds.
const defaultCPUPeriod = 100_000

// limits merges the two spellings of a limit; as in Compose, deploy.resources wins.
func (l *containerLowerer) limits(s *service, c types.ContainerSpec) runners.Limits {
	resources := valueOf(s.Deploy).Resources
	limit, reserved := valueOf(resources.Limits), valueOf(resources.Reservations)
	quota := float64(max(c.CPUQuota, 0)) / float64(cmp.Or(c.CPUPeriod, defaultCPUPeriod))
	cpus := cmp.Or(float64(limit.NanoCPUs), float64(c.CPUS), quota)
	limits := runners.Limits{
		CPUs:              math.Round(cpus*defaultCPUPeriod) / defaultCPUPeriod, // 0.1 is not exact in a float32
		CPUShares:         c.CPUShares,
		CPUSet:            c.CPUSet,
		Memory:            int64(cmp.Or(limit.MemoryBytes, c.MemLimit)),
		MemoryReservation: int64(cmp.Or(reserved.MemoryBytes, c.MemReservation)),
		MemorySwap:        int64(c.MemSwapLimit),
		Pids:              cmp.Or(limit.Pids, c.PidsLimit),
		ShmSize:           int64(c.ShmSize),
		OOMScoreAdj:       int(c.OomScoreAdj),
		Ulimits:           lowerUlimits(c.Ulimits),
	}
	warnUnless := func(enforced, wanted bool, resource string) {
		if wanted && !enforced {
			l.found.warn(s.at(), "this engine does not enforce the limit on "+resource, "use an engine that has the cgroup controller for it")
		}
	}
	warnUnless(l.runner.enforces.Memory, limits.Memory > 0, "memory")
	warnUnless(l.runner.enforces.CPUs, limits.CPUs > 0, "CPUs")
	warnUnless(l.runner.enforces.Pids, limits.Pids > 0, "processes")
	return limits
}

func lowerUlimits(ulimits map[string]*types.UlimitsConfig) []runners.Ulimit {
	var lowered []runners.Ulimit
	for _, name := range sortedKeys(ulimits) {
		limit := valueOf(ulimits[name])
		lowered = append(lowered, runners.Ulimit{Name: name, Soft: int64(cmp.Or(limit.Soft, limit.Single)), Hard: int64(cmp.Or(limit.Hard, limit.Single))})
	}
	return lowered
}
