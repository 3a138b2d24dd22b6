package confine

import (
	"fmt"

	"github.com/cuebox/cuebox/runners"
)

// checkSupport returns an error that names the first of the limits that cannot be enforced.
func checkSupport(s runners.ConfinementSupport, limits runners.Confinement) error {
	for _, part := range []struct {
		name   string
		wanted bool
		runners.Mechanism
	}{
		{"confinement", true, s.Isolation},
		{"a limit on paths", limits.ReadOnlyRoot || limits.ListedOnly, s.Paths},
		{"a limit on the network", limits.Network != runners.NetworkOpen, s.Network},
		{"a list of hosts", limits.Gateway != nil, s.Gateway},
		{"a CPU limit", limits.CPUs > 0, s.CPUs},
		{"a memory limit", limits.Memory > 0, s.Memory},
		{"a limit on processes", limits.Pids > 0, s.Pids},
		{"a limit on file size", limits.MaxFileSize > 0, s.MaxFileSize},
	} {
		if part.wanted && !part.Enforced() {
			return fmt.Errorf("this host cannot enforce %s: %s", part.name, part.WhyNot)
		}
	}
	return nil
}
