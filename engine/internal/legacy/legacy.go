// Package legacy describes the runners that a program gets when it names none, as one that only has an engine.Connector does.
package legacy

import "github.com/cuebox/cuebox/runners"

// Traits returns those runners, in order of preference.
func Traits() []runners.Traits {
	return []runners.Traits{
		{Name: "podman", Containers: true},
		{Name: "docker", Containers: true},
		{Name: "wsl2", Containers: true, OffHost: true, OS: "windows", Caveat: "a shared distro is not a security boundary"},
		{Name: "local"},
	}
}
