package plan

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/hostpath"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// limitsOf drops what only spells out a default, which must not change a digest.
func limitsOf(profile *spec.Profile) spec.Limits {
	limits := profile.Constraints.Limits
	if !limits.Offline() {
		limits.Network = ""
	}
	if limits.ExecutionMode == "local_only" {
		limits.ExecutionMode = ""
	}
	return limits
}

// constrain applies the limits to the lowered operations.
func (p *planner) constrain(request Request) {
	limits := p.plan.Limits
	if !limits.Isolates() {
		return
	}
	if limits.Offline() || limits.LimitsWrites() {
		p.guardStack()
	}
	if limits.Offline() {
		p.isolateNetwork(request)
	}
	for _, n := range p.nodes() {
		for _, create := range n.Creates() {
			p.limitContainer(n, create)
		}
		if n.Build != nil && (limits.CPUs > 0 || limits.Memory > 0 || limits.Pids > 0 || limits.MaxFileSize > 0) {
			p.warn(n.at, "the limits on resources hold for containers, and not for this build", "use an image that is built already")
		}
	}
}

func (p *planner) limitContainer(n *node, create *Create) {
	limits, container := p.plan.Limits, &create.Container
	limitResources(&container.Limits, limits)
	isolation := &container.Isolation
	isolation.SecurityOptions = append(slices.DeleteFunc(slices.Clone(isolation.SecurityOptions), func(option string) bool {
		return strings.HasPrefix(option, "no-new-privileges")
	}), "no-new-privileges")
	if limits.Offline() || limits.LimitsWrites() {
		// Raw packets get past routes, and device nodes past mounts.
		isolation.CapDrop = slices.Concat(isolation.CapDrop, []string{"MKNOD", "NET_RAW"})
	}
	if create.Service == "" {
		p.mountAllowedPaths(n, container)
	}
	if !limits.ReadOnlyRoot {
		return
	}
	if len(create.Files) > 0 {
		p.refuse(n.at, create.Files[0].Target+" has to be copied into the container, which constraints.read_only_root forbids", "give it a file, which is mounted instead")
	}
	isolation.ReadOnlyRoot = true
	if !slices.ContainsFunc(container.Mounts, func(m runners.Mount) bool { return path.Clean(m.Target) == "/tmp" }) {
		container.Mounts = append(container.Mounts, runners.Mount{Type: runners.MountTmpfs, Target: "/tmp", Options: []string{"exec", "mode=1777"}})
	}
}

func limitResources(own *runners.Limits, limits spec.Limits) {
	own.CPUs = tighter(own.CPUs, limits.CPUs)
	own.Pids = tighter(own.Pids, limits.Pids)
	if limits.Memory > 0 {
		own.Memory = tighter(own.Memory, int64(limits.Memory))
		own.MemorySwap, own.MemoryReservation = own.Memory, min(own.MemoryReservation, own.Memory)
	}
	if size := int64(limits.MaxFileSize); size > 0 {
		limit := runners.Ulimit{Name: "fsize", Soft: size, Hard: size}
		if i := slices.IndexFunc(own.Ulimits, func(u runners.Ulimit) bool { return u.Name == limit.Name }); i >= 0 {
			limit.Soft, limit.Hard = tighter(own.Ulimits[i].Soft, size), tighter(own.Ulimits[i].Hard, size)
			own.Ulimits = slices.Delete(own.Ulimits, i, i+1)
		}
		own.Ulimits = append(own.Ulimits, limit)
	}
}

// tighter returns the lower of two limits, where one that is not positive is none.
func tighter[Number int64 | float64](own, limit Number) Number {
	if limit > 0 && (own <= 0 || own > limit) {
		return limit
	}
	return own
}

// mountAllowedPaths shows a step's container the listed paths under their own names.
func (p *planner) mountAllowedPaths(n *node, container *runners.Container) {
	limits := p.plan.Limits
	for _, source := range slices.Concat(limits.AllowedWritePaths, limits.AllowedReadPaths) {
		target := source
		if drive, rest, ok := strings.Cut(source, ":/"); ok && len(drive) == 1 {
			target = path.Join("/", strings.ToLower(drive), rest)
		}
		switch {
		case target == "/" || hostpath.Within(target, ContainerWorkspace, "/proc", "/sys", "/dev"):
			p.refuse(n.at, fmt.Sprintf("the allowed path %s cannot be mounted into a container, which has its own", source), "list only what the step needs")
		case !slices.ContainsFunc(container.Mounts, func(m runners.Mount) bool { return m.Target == target }):
			container.Mounts = append(container.Mounts, runners.Mount{
				Type: runners.MountBind, Source: source, Target: target, ReadOnly: !hostpath.Within(source, limits.AllowedWritePaths...),
			})
		}
	}
}
