package plan

import (
	"slices"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// explainCarrying tells what is carried to an engine that does not share this machine's files or ports, and what cannot be.
func explainCarrying(profile *spec.Profile, runner choice, st *stack, found *findings) {
	if containerNeed(profile, runner.traits) == "" {
		return
	}
	sharing, at := valueOf(runner.answer.Engine).Sharing, place{pos: profile.Pos, field: "engine"}
	if sharing.CarriesFiles && workspaceMounter(profile, runner.traits) != "" {
		found.note(Rewritten, at, "it cannot see this machine's files, so what containers mount is carried there, and back between steps")
	}
	if sharing.CarriesPorts {
		explainCarriedPorts(profile, at, st, found)
	}
	if sharing.Pending {
		found.note(Rewritten, at, "a run tests whether it shares this machine's files and ports, and carries what it does not")
	}
	if sharing.Failure != "" {
		found.warn(profilePlace(profile, profile.Pos, "runners"), "it could not be tested whether the engine shares this machine's files and ports",
			"`cuebox doctor` tells why")
	}
}

func explainCarriedPorts(profile *spec.Profile, at place, st *stack, found *findings) {
	const fix = "do that in a container, or run cuebox on the engine's machine with --host"
	if slices.ContainsFunc(st.used, func(s *service) bool { return len(s.ports) > 0 }) {
		found.note(Rewritten, at, "its ports do not answer on this machine, so cuebox listens here and carries each connection there")
	}
	for _, s := range st.used {
		if slices.ContainsFunc(s.ports, func(port runners.Port) bool { return port.Protocol != "tcp" }) {
			found.warn(s.at("ports"), "only TCP is carried from this engine, so no other port of "+s.Name+" can be reached from here", fix)
		}
		if st.networkMode(s.ContainerSpec) == "host" {
			found.warn(s.at("network_mode"), s.Name+" listens on the engine's machine, which host steps cannot reach", "publish its ports instead")
		}
		if namesHostGateway(s) {
			found.warn(s.at("extra_hosts"), "host-gateway is the engine's machine: it leads neither to this one nor to published ports", "reach other services by their names")
		}
	}
	for _, process := range profile.Provision.Processes {
		found.warn(profilePlace(profile, process.Pos, "provision.processes."+process.Name),
			"containers on this engine cannot connect to a process on this machine", "if they must, make "+process.Name+" a service")
	}
}
