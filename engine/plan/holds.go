package plan

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// Hold says how one constraint is held.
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

// enforcedLimit is a constraint that is set, with what a runner has to enforce it.
type enforcedLimit struct {
	field, value string
	onHost       runners.Mechanism
	// inContainers is empty if the engine would ignore the limit.
	inContainers string
}

func enforcedLimits(l spec.Limits, runner RunnerFacts) (limits []enforcedLimit) {
	host, engine := runner.Confinement, valueOf(runner.Engine).Enforces
	add := func(set bool, field, value string, onHost runners.Mechanism, byEngine bool, inContainers string) {
		if !byEngine {
			inContainers = ""
		}
		if set {
			limits = append(limits, enforcedLimit{field, value, onHost, inContainers})
		}
	}
	network := "internal networks"
	if l.Network == "none" {
		network = "no network but loopback"
	}
	const cgroup, mounts = "the engine's cgroup", "mounting nothing else"
	add(l.CPUs > 0, "cpus", fmt.Sprint(l.CPUs), host.CPUs, engine.CPUs, cgroup)
	add(l.Memory > 0, "memory", l.Memory.String(), host.Memory, engine.Memory, cgroup)
	add(l.Pids > 0, "pids", fmt.Sprint(l.Pids), host.Pids, engine.Pids, cgroup)
	add(l.MaxFileSize > 0, "max_file_size", l.MaxFileSize.String(), host.MaxFileSize, true, "RLIMIT_FSIZE")
	add(l.ReadOnlyRoot, "read_only_root", "true", host.Paths, true, "a read-only root")
	add(l.Offline(), "network", l.Network, host.Network, true, network)
	add(l.AllowedReadPaths != nil, "allowed_read_paths", listPaths(l.AllowedReadPaths), host.Paths, true, mounts)
	add(l.AllowedWritePaths != nil, "allowed_write_paths", listPaths(l.AllowedWritePaths), host.Paths, true, mounts)
	return limits
}

func listPaths(paths []string) string {
	return strings.Join(append([]string{"the workspace"}, paths...), ", ")
}

func (p *planner) describeHolds() {
	limits, where := p.plan.Limits, placesOf(p.profile, p.traits)
	hold := func(set bool, field, value, how, means string) {
		if set {
			p.plan.Holds = append(p.plan.Holds, Hold{field, value, how, means, p.profile.Constraints.Written[field]})
		}
	}
	for _, limit := range enforcedLimits(limits, p.facts.runner(p.plan.Runner.Name)) {
		var means remarks
		means.when(where.host, "by %s on the host", limit.onHost.Means)
		means.when(where.containers, "by %s in containers", limit.inContainers)
		if p.plan.Runner.Provisional {
			means = remarks{"or else the run is refused"}
		}
		means.when(strings.HasSuffix(limit.field, "_paths"), "and checked before each command runs")
		hold(true, limit.field, limit.value, "enforced", strings.Join(means, ", "))
	}
	const beforehand = "before each command runs"
	hold(limits.MaxOutput > 0, "max_output", limits.MaxOutput.String(), "enforced", "by stopping a step that prints more")
	hold(limits.CommandAllowlist != nil, "command_allowlist", cmp.Or(strings.Join(limits.CommandAllowlist, ", "), "no program"), "checked", beforehand)
	hold(len(limits.CommandDenylist) > 0, "command_denylist", strings.Join(limits.CommandDenylist, ", "), "checked", beforehand)
	moved := "by running steps in the distro"
	if movesSteps(p.profile, p.traits) {
		moved = "by running steps in containers"
	}
	hold(limits.ExecutionMode != "", "execution_mode", limits.ExecutionMode, "enforced", moved)
	hold(limits.ForceDocker, "force_docker", "true", "enforced", moved)
}
