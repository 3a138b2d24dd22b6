package plan

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/engine/internal/symbol"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// Hold says how one constraint is enforced or checked.
type Hold struct {
	// Field is its name under constraints, and Value is what it is set to, in words.
	Field string `json:"field"`
	Value string `json:"value"`
	// How is "enforced", by the kernel, the engine or cuebox while a command runs, or "checked" before it runs.
	How string `json:"how"`
	// Means goes on from How, as in "by Landlock on the host".
	Means string `json:"means"`
	// Pos is where the constraint is set: in the spec, or in a policy.
	Pos spec.Position `json:"position,omitzero"`
}

// constrainer applies the limits to its own copy of a draft.
type constrainer struct {
	limits    spec.Limits
	plan      *Plan
	positions positions
	guard     *guard
	found     *findings
}

// constrain is the third stage: it applies the limits to the operations, and refuses what would get around them.
func constrain(d draft, profile *spec.Profile, facts Facts, runner choice) draft {
	limits := d.plan.Limits
	d.plan.Holds = listHolds(profile, limits, runner)
	if !limits.Isolates() {
		return d
	}
	d.found, d.nodes = d.found.clone(), slices.Clone(d.nodes)
	for i, n := range d.nodes {
		d.nodes[i] = n.clone()
	}
	nodes := d.nodes
	if d.shell != nil {
		d.shell = d.shell.clone()
		nodes = append(slices.Clip(nodes), d.shell)
	}
	g := &guard{profile: profile, limits: limits, positions: d.positions, nodes: d.nodes, resolve: facts.RealPath, found: &d.found}
	c := &constrainer{limits: limits, plan: &d.plan, positions: d.positions, guard: g, found: &d.found}

	guarded := limits.Offline() || limits.LimitsWrites()
	if guarded {
		g.check(d.services)
	}
	if limits.AllowedHosts != nil {
		planned := len(d.nodes)
		d.nodes = c.addGateways(profile, d.nodes, nodes)
		nodes = slices.Concat(nodes, d.nodes[planned:])
	}
	if limits.Offline() {
		c.listLocalPorts(d.services, nodes)
		for _, n := range nodes {
			c.isolate(n, d.keep || d.plan.Cleanup != "always")
		}
	}
	for _, n := range nodes {
		c.limit(n)
	}
	if guarded && !runner.host.Remote {
		c.noteCovers(profile, nodes)
	}
	return d
}

// clone returns a node whose operation shares no memory with n's.
func (n *node) clone() *node {
	own := *n
	own.Operation = symbol.Rewrite(n.Operation, func(text string) string { return text })
	return &own
}

func (c *constrainer) limit(n *node) {
	for _, create := range n.Creates() {
		c.limitContainer(n, create)
	}
	if l := c.limits; n.Build != nil && (l.CPUs > 0 || l.Memory > 0 || l.Pids > 0 || l.MaxFileSize > 0) {
		c.found.warn(n.at, "resource limits apply to containers, not to this build", "use an image that is built already")
	}
}

func (c *constrainer) limitContainer(n *node, create *Create) {
	limits, container := c.limits, &create.Container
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
		c.mountAllowedPaths(n, container)
	}
	if !limits.ReadOnlyRoot {
		return
	}
	if len(create.Files) > 0 {
		c.found.refuse(n.at, create.Files[0].Target+" has to be copied into the container, which constraints.read_only_root forbids", "give it a file, which is mounted instead")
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
func (c *constrainer) mountAllowedPaths(n *node, container *runners.Container) {
	limits := c.limits
	for _, source := range slices.Concat(limits.AllowedWritePaths, limits.AllowedReadPaths) {
		target := source
		if drive, rest, ok := strings.Cut(source, ":/"); ok && len(drive) == 1 {
			target = path.Join("/", strings.ToLower(drive), rest)
		}
		switch {
		case target == "/" || pathutil.Within(target, ContainerWorkspace, "/proc", "/sys", "/dev"):
			c.found.refuse(n.at, fmt.Sprintf("the allowed path %s cannot be mounted into a container, which has its own", source), "list only what the step needs")
		case !slices.ContainsFunc(container.Mounts, func(m runners.Mount) bool { return m.Target == target }):
			container.Mounts = append(container.Mounts, runners.Mount{
				Type: runners.MountBind, Source: source, Target: target, ReadOnly: !pathutil.Within(source, limits.AllowedWritePaths...),
			})
		}
	}
}

// noteCovers tells what the executor hides in a mount of the host. Only it knows where those paths are.
func (c *constrainer) noteCovers(profile *spec.Profile, nodes []*node) {
	ofHost := func(mount runners.Mount) bool {
		return mount.Type == runners.MountBind && (!inWorkspace(mount.Source) || c.plan.Workspace.Strategy == "none")
	}
	for _, n := range nodes {
		if slices.ContainsFunc(n.Creates(), func(create *Create) bool { return slices.ContainsFunc(create.Container.Mounts, ofHost) }) {
			c.found.note(Rewritten, profilePlace(profile, profile.Pos, "constraints."+guardingField(c.limits)),
				"where a mount holds cuebox's state folder, a policy or the engine's socket, an empty one covers it")
			return
		}
	}
}

// LocalPort is a port of the private localhost that each command on the host has under network "services".
type LocalPort struct {
	Port int `json:"port"`
	// Owner is the service or process that answers.
	Owner string   `json:"owner"`
	To    Endpoint `json:"to"`
}

// firstPrivatePort begins the ports of what declares none. It lies below those that systems hand out.
const firstPrivatePort = 30000

// listLocalPorts keeps the declared ports, whichever sandboxes run beside this one, and numbers the rest.
func (c *constrainer) listLocalPorts(services []serviceAccess, nodes []*node) {
	taken := map[int]LocalPort{}
	take := func(at place, local LocalPort) int {
		if local.Port == 0 {
			local.Port = firstPrivatePort
			for taken[local.Port].Port != 0 {
				local.Port++
			}
		} else if other := taken[local.Port].Owner; other != "" && other != local.Owner {
			c.found.refuse(at, fmt.Sprintf("%s and %s both ask for the port %d/tcp", other, local.Owner, local.Port), "give one of them another")
		}
		taken[local.Port] = local
		return local.Port
	}
	for _, s := range services {
		for _, local := range s.declared {
			take(c.positions.at("services", s.name, "ports"), local)
		}
	}
	for _, fixed := range []bool{true, false} {
		for _, n := range nodes {
			if n.Process != nil && (n.Process.Port != 0) == fixed {
				n.Process.Port = take(n.at, LocalPort{n.Process.Port, n.Name, Endpoint{Process: n.Name}})
			}
		}
	}
	for _, address := range c.plan.Addresses {
		to := Endpoint{Container: address.Container, Port: address.Port}
		if to.Container != "" && !slices.ContainsFunc(slices.Collect(maps.Values(taken)), func(local LocalPort) bool { return local.To == to }) {
			take(place{}, LocalPort{Owner: address.Owner, To: to})
		}
	}
	if c.limits.Network == "services" {
		c.plan.Localhost = slices.SortedFunc(maps.Values(taken), func(a, b LocalPort) int { return a.Port - b.Port })
	}
}

// isolate takes away an operation's ways out of the stack. mayBeKept tells whether the sandbox may outlast cuebox.
func (c *constrainer) isolate(n *node, mayBeKept bool) {
	switch {
	case n.Network != nil:
		c.isolateBridge(n)
	case n.Build != nil:
		n.Build.Network = "none"
	case n.Process != nil && mayBeKept:
		c.found.refuse(n.at, "under constraints.network a process is connected only while cuebox runs, so the sandbox cannot be kept",
			"make it a Compose service")
	case n.Ready != nil && n.Ready.Probe != nil && n.Ready.Probe.Endpoint != nil:
		if to := n.Ready.Probe.Endpoint; to.Container == "" && to.Process == "" {
			c.found.refuse(n.at, fmt.Sprintf("nothing in the sandbox has port %d, and constraints.network forbids the host's", to.Port),
				"name a service or a process")
		}
	}
	for _, create := range n.Creates() {
		c.isolateContainer(n, create)
	}
	c.checkReach(n)
}

func (c *constrainer) isolateBridge(n *node) {
	switch network := n.Network; {
	case network.External:
		c.guard.forbid(n.at, "an external network")
	case network.Driver != "" && network.Driver != "bridge":
		c.guard.forbid(c.positions.at("networks", n.Name, "driver"), "the driver "+network.Driver)
	case len(network.Options) > 0:
		c.guard.forbid(c.positions.at("networks", n.Name, "driver_opts"), "an option of the network's driver")
	}
	n.Network.Internal, n.Network.NoGateway = true, true
}

func (c *constrainer) isolateContainer(n *node, create *Create) {
	networking := &create.Container.Networking
	networking.ExtraHosts = slices.DeleteFunc(networking.ExtraHosts, isHostGateway)
	switch {
	case strings.HasPrefix(networking.Mode, "container:"):
	case c.limits.Network == "none", networking.Mode == "bridge" && create.Service == "":
		*networking = runners.Networking{Mode: "none", Hostname: networking.Hostname}
	case networking.Mode == "bridge":
		c.guard.forbid(c.positions.at("services", create.Service, "network_mode"), "the engine's own bridge")
	}
	if len(networking.DNS) > 0 {
		c.guard.forbid(n.at, "a name server of its own")
	}
}

// checkReach refuses the use of an address that the network leaves no way to.
func (c *constrainer) checkReach(n *node) {
	inContainer := len(n.Creates()) > 0 || n.Step != nil && n.Step.Container != ""
	for _, variable := range slices.Concat(n.modelAddresses, n.commandAddresses) {
		i := slices.IndexFunc(c.plan.Addresses, func(address Address) bool { return address.Variable == variable })
		switch {
		case i < 0 || c.plan.Addresses[i].Owner == n.Name && n.Process != nil:
		case c.limits.Network == "none":
			c.found.refuse(n.at, variable+` cannot be reached under network: "none"`, `write network: "services"`)
		case inContainer && c.plan.Addresses[i].Container == "":
			c.found.refuse(n.at, variable+" is a process on the host, which constraints.network keeps containers from", "make the process a Compose service")
		}
	}
}

func listHolds(profile *spec.Profile, limits spec.Limits, chosen choice) (holds []Hold) {
	where := placesOf(profile, chosen.traits)
	hold := func(set bool, field, value, how, means string) {
		if set {
			holds = append(holds, Hold{field, value, how, means, profile.Constraints.Written[field]})
		}
	}
	for _, limit := range enforcedLimits(limits, chosen.answer) {
		var means remarks
		means.when(where.host, "by %s on the host", limit.onHost.Means)
		means.when(where.containers, "by %s in containers", limit.inContainers)
		if chosen.runner.Provisional {
			means = remarks{"or else the run is refused"}
		}
		means.when(where.containers && limit.field == "allowed_hosts", "but not for the engine's pulls; builds have no network")
		means.when(strings.HasSuffix(limit.field, "_paths"), "and checked before each command runs")
		hold(true, limit.field, limit.value, "enforced", strings.Join(means, ", "))
	}
	const beforehand = "before each command runs"
	allowed := cmp.Or(strings.Join(limits.CommandAllowlist, ", "), "no program")
	hold(limits.MaxOutput > 0, "max_output", limits.MaxOutput.String(), "enforced", "by stopping a step that prints more")
	hold(limits.CommandAllowlist != nil, "command_allowlist", allowed, "checked", beforehand)
	hold(len(limits.CommandDenylist) > 0, "command_denylist", strings.Join(limits.CommandDenylist, ", "), "checked", beforehand)
	moved := "by running steps in the distro"
	if movesSteps(profile, chosen.traits) {
		moved = "by running steps in containers"
	}
	hold(limits.ExecutionMode != "", "execution_mode", limits.ExecutionMode, "enforced", moved)
	hold(limits.ForceDocker, "force_docker", "true", "enforced", moved)
	return holds
}
