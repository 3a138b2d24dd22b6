package plan

import (
	"cmp"
	"slices"

	"github.com/cuebox/cuebox/runners"
)

// refuseUnmet ends the third stage. It refuses, where it is written, what the runner says that it cannot do.
func refuseUnmet(d draft, runner choice) draft {
	refuser := runner.answer.Refuser
	if refuser == nil {
		return d
	}
	d.found = d.found.clone()
	ask := func(need runners.Need, at func(key string) place) {
		for _, refusal := range refuser.Refusals(need) {
			fix := cmp.Or(refusal.Fix, "use another runner, or override it in a Compose file that only this profile lists (!reset removes a key)")
			d.found.refuse(at(refusal.Key), "the "+runner.runner.Name+" runner cannot carry this out: "+refusal.Reason, fix)
		}
	}
	var networks []*node
	for _, n := range d.nodes {
		where := func(string) place { return n.at }
		in := func(section, name string) func(string) place {
			return func(key string) place { return d.positions.at(section, name, key) }
		}
		switch {
		case n.Network != nil:
			networks = append(networks, n)
			ask(runners.Need{Shared: &runners.Shared{Network: &n.Network.Network, External: n.Network.External}}, in("networks", n.Name))
		case n.Volume != nil:
			ask(runners.Need{Shared: &runners.Shared{Volume: &n.Volume.Volume, External: n.Volume.External}}, in("volumes", n.Name))
		case n.Pull != nil:
			ask(runners.Need{Image: &runners.ImageRequest{Ref: n.Pull.Image, Platform: n.Pull.Platform, Policy: n.Pull.Policy}}, where)
		case n.Build != nil:
			ask(runners.Need{Build: &n.Build.Build}, where)
		case n.Start != nil && runner.answer.inCluster() && slices.ContainsFunc(slices.Concat(n.Start.PostStart, n.Start.PreStop), func(h Hook) bool { return h.Privileged }):
			d.found.unsupported(n.at, "in a cluster a hook cannot be privileged")
		}
		for _, create := range n.Creates() {
			at := where
			if create.Service != "" {
				at = in("services", create.Service)
			}
			ask(runners.Need{Workload: &runners.Workload{Container: create.Container, Workspace: WorkspaceDir}}, at)
		}
	}
	if len(networks) > 1 && runner.answer.inCluster() {
		d.found.note(Rewritten, place{field: "networks"}, "in a cluster they keep names apart, and not addresses")
	}
	return d
}
