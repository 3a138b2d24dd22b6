package kubernetes

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/runners"
)

// refuser knows what pods cannot do.
type refuser struct {
	registry string
	// These are what admission said to a pod that asks for more than the baseline, if it was asked.
	privileged, capabilities, unconfined error
}

type refusals []runners.Refusal

func (r *refusals) when(asked bool, key, format string, args ...any) {
	if asked {
		*r = append(*r, runners.Refusal{Key: key, Reason: fmt.Sprintf(format, args...)})
	}
}

func (r refuser) Refusals(need runners.Need) []runners.Refusal {
	var found refusals
	switch {
	case need.Workload != nil:
		container := need.Workload.Container
		found.mounts(container.Mounts, need.Workload.Workspace)
		found.networking(container.Networking)
		found.isolation(container)
		found.limits(container.Limits)
		found.admission(r, container.Isolation)
	case need.Shared != nil:
		found.shared(*need.Shared)
	case need.Image != nil && need.Image.Policy == "never":
		found = refusals{{Key: "pull_policy", Reason: "nodes pull their images, and pull_policy is never", Fix: "push the image to a registry, or give the service a build"}}
	case need.Build != nil && r.registry == "":
		found = refusals{{Key: "build", Reason: "nodes pull their images, and no registry is named", Fix: "set kubernetes.registry in the profile"}}
	}
	return found
}

// check is for a caller that has no plan.
func (r refuser) check(need runners.Need) error {
	for _, refusal := range r.Refusals(need) {
		return &runners.Failure{Message: refusal.Key + " cannot be carried out in a cluster: " + refusal.Reason, Fix: refusal.Fix, Err: errors.ErrUnsupported}
	}
	return nil
}

func (r *refusals) shared(shared runners.Shared) {
	r.when(shared.External, "external", "a cluster has none of an engine's networks and volumes")
	if volume := shared.Volume; volume != nil {
		r.when(volume.Driver != "" && volume.Driver != "local", "driver", "a volume is a folder of the sandbox's claim")
		r.when(len(volume.Options) > 0, "driver_opts", "a volume is a folder of the sandbox's claim")
		return
	}
	const theClusters = "pods are on the cluster's own network"
	network := shared.Network
	r.when(network.Driver != "" && network.Driver != "bridge", "driver", theClusters)
	r.when(len(network.Options) > 0, "driver_opts", theClusters)
	r.when(len(network.Subnets) > 0, "ipam", theClusters)
	r.when(network.IPv6, "enable_ipv6", theClusters)
	r.when(network.Internal, "internal", "nothing shows that the cluster would keep pods from the outside")
}

func (r *refusals) mounts(mounts []runners.Mount, workspace string) {
	for _, mount := range mounts {
		outside := workspace == "" || !strings.HasPrefix(filepath.ToSlash(mount.Source)+"/", filepath.ToSlash(workspace)+"/")
		r.when(mount.Type == runners.MountBind && outside, "volumes", "pods mount only the workspace, and not %s", mount.Source)
		r.when(mount.Propagation != "" && mount.Propagation != "rprivate", "volumes", "mounts do not propagate")
		if mount.Type == runners.MountTmpfs {
			_, unknown := parseTmpfs(mount.Options)
			r.when(len(unknown) > 0, "tmpfs", "a pod's tmpfs cannot have the option %s", strings.Join(unknown, ","))
		}
	}
}

func (r *refusals) networking(n runners.Networking) {
	r.when(n.Mode != "" && n.Mode != "bridge", "network_mode", "each pod has a network of its own, which is the cluster's")
	for _, attachment := range n.Networks {
		r.when(attachment.IPv4 != "" || attachment.IPv6 != "", "networks", "the cluster picks a pod's address")
		r.when(attachment.MAC != "", "mac_address", "the cluster picks a pod's address")
	}
	isLabel := n.Hostname == "" || regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`).MatchString(n.Hostname)
	r.when(!isLabel, "hostname", "a pod's hostname has only lower-case letters, digits and hyphens")
	r.when(slices.ContainsFunc(n.ExtraHosts, func(entry string) bool { return strings.HasSuffix(entry, ":host-gateway") }),
		"extra_hosts", "host-gateway would have to lead from a pod to this machine")
}

func (r *refusals) isolation(container runners.Container) {
	const notShared = "a pod shares no namespace with another, nor with its node"
	i := container.Isolation
	r.when(i.PID != "", "pid", notShared)
	r.when(i.IPC != "" && i.IPC != "private" && i.IPC != "shareable", "ipc", notShared)
	r.when(i.UTS != "", "uts", notShared)
	r.when(i.UserNS != "", "userns_mode", "the cluster decides on user namespaces")
	r.when(i.CgroupNS != "", "cgroup", "the cluster decides on cgroups")
	r.when(i.CgroupParent != "", "cgroup_parent", "the cluster decides on cgroups")
	r.when(i.Runtime != "", "runtime", "the cluster decides on the runtime")
	r.when(len(i.Devices) > 0, "devices", "pods get none of their node's devices")
	for _, option := range i.SecurityOptions {
		r.when(option != noNewPrivileges && option != unconfined, "security_opt", "a pod cannot have %s", option)
	}
	r.when(slices.ContainsFunc(container.Groups, func(group string) bool { return numeric(group) == nil }), "group_add", "a pod takes groups only by number")
	user, group, _ := strings.Cut(container.User, ":")
	r.when(!switchesUser(container) && (user != "" && numeric(user) == nil || group != "" && numeric(group) == nil),
		"user", "with group_add or this cap_drop, a pod takes its user only by number")
}

func (r *refusals) limits(l runners.Limits) {
	r.when(l.Pids > 0, "pids_limit", "only a node's settings limit a pod's processes")
	r.when(l.CPUSet != "", "cpuset", "the cluster picks a pod's processors")
	r.when(l.MemorySwap != 0 && l.MemorySwap != l.Memory, "memswap_limit", "only a node's settings give pods swap")
	r.when(l.OOMScoreAdj != 0, "oom_score_adj", "the cluster sets that score")
	for _, limit := range l.Ulimits {
		_, known := ulimitOptions()[limit.Name]
		r.when(!known, "ulimits", "only these can be set: %s", strings.Join(slices.Sorted(maps.Keys(ulimitOptions())), ", "))
	}
}

func (r *refusals) admission(said refuser, i runners.Isolation) {
	const baseline = "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID SYS_CHROOT"
	beyond := slices.ContainsFunc(capabilityNames(i.CapAdd), func(name string) bool { return !slices.Contains(strings.Fields(baseline), name) })
	for _, each := range []struct {
		asked  bool
		key    string
		answer error
	}{
		{i.Privileged, "privileged", said.privileged},
		// The trial added one capability. Only of Pod Security is it known that it treats all alike.
		{beyond && mentions(said.capabilities, "violates PodSecurity"), "cap_add", said.capabilities},
		{slices.Contains(i.SecurityOptions, unconfined), "security_opt", said.unconfined},
	} {
		if each.asked && each.answer != nil {
			reason, _, _ := strings.Cut(withoutSubject(each.answer), ` (container "`)
			r.when(true, each.key, "admission refuses such a pod: %s", reason)
		}
	}
}
