package rules

import (
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// ConnectorRunners describes the runners of a program that has only an engine.Connector, in order of preference.
func ConnectorRunners() []runners.Traits {
	return []runners.Traits{
		{Name: "podman", Containers: true},
		{Name: "docker", Containers: true},
		{Name: "wsl2", Containers: true, OffHost: true, OS: "windows", Caveat: "a shared distro is not a security boundary"},
		{Name: "local"},
	}
}

// MovesSteps reports whether a runner takes host steps into the profile's image.
// Under prefer_docker a system of the runner's own is far enough from the host.
func MovesSteps(limits spec.Limits, runner runners.Traits) bool {
	return limits.ForceDocker || limits.LeavesHost() && !runner.OffHost
}
