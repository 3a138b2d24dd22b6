package kubernetes

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/kubernetes/internal/api"
)

const (
	// The containers of a service's pod, in the order of their start.
	helperContainer  = "cuebox"
	fillContainer    = "cuebox-fill"
	serviceContainer = "service"

	// roleLabel tells the pods of services from the one that holds the files.
	roleLabel   = "cuebox.role"
	serviceRole = "service"
	filesRole   = "files"

	nodeLabel = "kubernetes.io/hostname"

	noNewPrivileges = "no-new-privileges"
	unconfined      = "seccomp=unconfined"
)

// servicePod is what the pod of one container is made from.
type servicePod struct {
	sandbox     string
	container   runners.Container
	image       image
	helperImage string
	// stored holds its binds and volumes.
	stored     []storedMount
	pullSecret string
}

// storedMount is a part of the sandbox's claim in a container.
type storedMount struct {
	Path     string `json:"path"`
	Target   string `json:"target"`
	ReadOnly bool   `json:"read_only,omitempty"`
	// fills is set for a whole volume, and copies if that is to begin with what the image has at Target.
	fills, copies bool
}

// baseSpec is what all pods have in common. They are spread over the nodes where nothing else decides.
func baseSpec(role string) api.PodSpec {
	return api.PodSpec{
		RestartPolicy: "Never", TerminationGracePeriodSeconds: 2,
		NodeSelector:    map[string]string{"kubernetes.io/os": "linux"},
		SecurityContext: api.PodSecurity{SeccompProfile: api.Profile{Type: "RuntimeDefault"}},
		TopologySpreadConstraints: []api.Spread{{
			Placement: api.Placement{TopologyKey: nodeLabel, LabelSelector: api.Selector{MatchLabels: map[string]string{roleLabel: role}}},
			MaxSkew:   1, WhenUnsatisfiable: "ScheduleAnyway",
		}},
	}
}

// ownContainer is one of cuebox's, which runs as root and asks for next to nothing.
func ownContainer(name, image string, command ...string) api.Container {
	return api.Container{
		Name: name, Image: image, ImagePullPolicy: "IfNotPresent", Command: escapeDollars(command...), TerminationMessagePolicy: "FallbackToLogsOnError",
		Resources:       api.Resources{Requests: api.Quantities{CPU: "1m", Memory: "4Mi"}},
		SecurityContext: api.Security{RunAsUser: new(int64(0)), AllowPrivilegeEscalation: new(false)},
	}
}

func (p servicePod) spec() api.PodSpec {
	c, spec := p.container, baseSpec(serviceRole)
	spec.Hostname = c.Networking.Hostname
	if p.image.architecture != "" {
		spec.NodeSelector["kubernetes.io/arch"] = p.image.architecture
	}
	if p.pullSecret != "" {
		spec.ImagePullSecrets = []api.Named{{Name: p.pullSecret}}
	}
	for _, group := range c.Groups {
		spec.SecurityContext.SupplementalGroups = append(spec.SecurityContext.SupplementalGroups, *numeric(group))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Isolation.Sysctls)) {
		spec.SecurityContext.Sysctls = append(spec.SecurityContext.Sysctls, api.Sysctl{Name: name, Value: c.Isolation.Sysctls[name]})
	}

	tools := api.VolumeMount{Name: "tools", MountPath: toolsDir}
	spec.Volumes = []api.Volume{{Name: tools.Name, EmptyDir: &api.EmptyDir{}}}
	helper := ownContainer(helperContainer, p.helperImage, "sh", "-c", script("helper.sh"), "helper")
	helper.VolumeMounts = []api.VolumeMount{tools}
	// The kubelet starts the next container once this hook has ended. After an init container it would wait up to a second.
	helper.Lifecycle.PostStart.Exec.Command = []string{"sh", "-c", "until [ -e " + toolsDir + "/ready ]; do usleep 2000; done"}
	service := api.Container{
		Name: serviceContainer, Image: p.image.ref, ImagePullPolicy: "IfNotPresent", Command: escapeDollars(busybox, "sh", "-c", script("holder.sh")),
		WorkingDir: c.Dir, Stdin: c.OpenStdin, TTY: c.TTY, VolumeMounts: []api.VolumeMount{tools},
		Resources: resources(c.Limits), SecurityContext: security(c),
	}
	p.addMemory(&spec, &helper, &service)
	fill := p.addStored(&spec, tools, &service)
	for _, file := range []string{"hosts", "resolv.conf"} {
		mount := api.VolumeMount{Name: tools.Name, MountPath: "/etc/" + file, SubPath: file}
		if !slices.ContainsFunc(service.VolumeMounts, func(own api.VolumeMount) bool { return own.MountPath == mount.MountPath }) {
			service.VolumeMounts = append(service.VolumeMounts, mount)
		}
	}
	spec.Containers = slices.Concat([]api.Container{helper}, fill, []api.Container{service})
	return spec
}

// addMemory adds each tmpfs, to which the helper gives its mode and owner.
func (p servicePod) addMemory(spec *api.PodSpec, helper, service *api.Container) {
	mounts := slices.Clone(p.container.Mounts)
	if size := p.container.Limits.ShmSize; size > 0 {
		mounts = append(mounts, runners.Mount{Type: runners.MountTmpfs, Target: "/dev/shm", Options: []string{fmt.Sprint("size=", size)}})
	}
	for i, mount := range mounts {
		if mount.Type != runners.MountTmpfs {
			continue
		}
		options, _ := parseTmpfs(mount.Options)
		name := fmt.Sprint("tmpfs-", i)
		spec.Volumes = append(spec.Volumes, api.Volume{Name: name, EmptyDir: &api.EmptyDir{Medium: "Memory", SizeLimit: options.size}})
		service.VolumeMounts = append(service.VolumeMounts, api.VolumeMount{Name: name, MountPath: path.Clean(mount.Target), ReadOnly: mount.ReadOnly || options.readOnly})
		helper.VolumeMounts = append(helper.VolumeMounts, api.VolumeMount{Name: name, MountPath: "/" + name})
		helper.Command = append(helper.Command, escapeDollars(options.mode, options.uid+":"+options.gid, "/"+name)...)
	}
}

// addStored puts the pod on the node that has the claim. It returns the container that fills its volumes, if it has any.
func (p servicePod) addStored(spec *api.PodSpec, tools api.VolumeMount, service *api.Container) []api.Container {
	if len(p.stored) == 0 {
		return nil
	}
	claim := claimVolume(p.sandbox)
	spec.Volumes = append(spec.Volumes, claim)
	spec.Affinity.PodAffinity.Required = []api.Placement{{TopologyKey: nodeLabel, LabelSelector: api.Selector{MatchLabels: podLabels(p.sandbox, filesRole)}}}
	const mounted = "/.cuebox-claim"
	var volumes []string
	for _, mount := range p.stored {
		service.VolumeMounts = append(service.VolumeMounts, api.VolumeMount{Name: claim.Name, MountPath: mount.Target, SubPath: mount.Path, ReadOnly: mount.ReadOnly})
		if mount.copies {
			volumes = append(volumes, path.Join(mounted, mount.Path), mount.Target)
		} else if mount.fills {
			volumes = append(volumes, path.Join(mounted, mount.Path), "")
		}
	}
	if len(volumes) == 0 {
		return nil
	}
	fill := ownContainer(fillContainer, p.image.ref, append([]string{busybox, "sh", "-c", script("fill.sh"), "fill"}, volumes...)...)
	fill.VolumeMounts = []api.VolumeMount{tools, {Name: claim.Name, MountPath: mounted}}
	return []api.Container{fill}
}

func podLabels(sandbox, role string) map[string]string {
	return map[string]string{runners.Label: sandbox, roleLabel: role}
}

type tmpfs struct {
	size, mode, uid, gid string
	readOnly             bool
}

func parseTmpfs(options []string) (found tmpfs, unknown []string) {
	found = tmpfs{mode: "1777", uid: "0", gid: "0"}
	for _, option := range options {
		switch name, value, _ := strings.Cut(option, "="); {
		case name == "size" && numeric(strings.TrimRight(value, "kmgKMG")) != nil:
			found.size = strings.NewReplacer("K", "Ki", "M", "Mi", "G", "Gi").Replace(strings.ToUpper(value))
		case name == "mode":
			found.mode = value
		case name == "uid":
			found.uid = value
		case name == "gid":
			found.gid = value
		case name == "ro":
			found.readOnly = true
		case name != "rw" && name != "exec":
			unknown = append(unknown, option)
		}
	}
	return found, unknown
}

// resources reserves little processor time for a container that only has a limit, or few would fit on a node.
func resources(limits runners.Limits) (r api.Resources) {
	milli := int64(math.Ceil(limits.CPUs * 1000))
	if milli > 0 {
		r.Limits.CPU = fmt.Sprint(milli, "m")
	}
	if weight := cmp.Or(limits.CPUShares*1000/1024, min(milli, 100)); weight > 0 {
		r.Requests.CPU = fmt.Sprint(min(weight, cmp.Or(milli, weight)), "m")
	}
	if limits.Memory > 0 {
		r.Limits.Memory = fmt.Sprint(limits.Memory)
	}
	if limits.MemoryReservation > 0 {
		r.Requests.Memory = fmt.Sprint(limits.MemoryReservation)
	}
	return r
}

// switchesUser reports whether the container runs as root, and each command in it becomes its user. Only then can
// cuebox do there what an engine would: take users by name, run a command as another, and write any file.
func switchesUser(c runners.Container) bool {
	added, dropped := capabilityNames(c.Isolation.CapAdd), capabilityNames(c.Isolation.CapDrop)
	lacks := func(name string) bool {
		return (slices.Contains(dropped, name) || slices.Contains(dropped, "ALL")) && !slices.Contains(added, name)
	}
	return len(c.Groups) == 0 && !slices.ContainsFunc([]string{"SETUID", "SETGID", "CHOWN"}, lacks)
}

func security(c runners.Container) api.Security {
	i := c.Isolation
	s := api.Security{
		Privileged: i.Privileged, ReadOnlyRootFilesystem: i.ReadOnlyRoot,
		Capabilities: api.Capabilities{Add: capabilityNames(i.CapAdd), Drop: capabilityNames(i.CapDrop)},
	}
	// Without KILL cuebox could not stop a service that has changed its user.
	if s.Capabilities.Drop = slices.DeleteFunc(s.Capabilities.Drop, func(name string) bool { return name == "KILL" }); slices.Contains(s.Capabilities.Drop, "ALL") {
		s.Capabilities.Add = append(s.Capabilities.Add, "KILL")
	}
	if slices.Contains(i.SecurityOptions, noNewPrivileges) && !i.Privileged {
		s.AllowPrivilegeEscalation = new(false)
	}
	if slices.Contains(i.SecurityOptions, unconfined) {
		s.SeccompProfile.Type = "Unconfined"
	}
	if user, group, _ := strings.Cut(c.User, ":"); switchesUser(c) {
		s.RunAsUser = new(int64(0))
	} else {
		s.RunAsUser, s.RunAsGroup = numeric(user), numeric(group)
	}
	return s
}

func capabilityNames(written []string) (names []string) {
	for _, name := range written {
		names = append(names, strings.TrimPrefix(strings.ToUpper(name), "CAP_"))
	}
	return names
}

// numeric returns nil for a name.
func numeric(id string) *int64 {
	if id == "root" {
		id = "0"
	}
	number, err := strconv.ParseInt(id, 10, 64)
	if err != nil || number < 0 {
		return nil
	}
	return &number
}
