package docker

import (
	"context"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/runners/internal/engineapi"
)

// resolveHostGateway returns the extra hosts, with an address for host-gateway where Docker's own would not lead to the host.
// Docker Desktop, Colima and OrbStack set theirs right.
func (e *engine) resolveHostGateway(ctx context.Context, hosts []string) []string {
	if e.info.Distant || !slices.ContainsFunc(hosts, engineapi.IsHostGateway) {
		return hosts
	}
	switch {
	case strings.HasPrefix(e.machine.name, "lima-") && !e.runsOnHost(ctx):
		return engineapi.WithHostOfVM(hosts, engineapi.LimaHost)
	case strings.HasPrefix(e.machine.system, "Rancher Desktop") && e.host.Info().OS == "windows":
		return engineapi.WithHostOfVM(hosts, engineapi.GVProxyHost)
	case e.info.Rootless && e.runsOnHost(ctx):
		// Its bridge is in a namespace of RootlessKit's.
		if address := engineapi.HostAddress(ctx, e.host); address != "" {
			return engineapi.WithHostGateway(hosts, address)
		}
	}
	return hosts
}

func (e *engine) runsOnHost(ctx context.Context) bool {
	name, _ := e.host.ReadFile(ctx, "/proc/sys/kernel/hostname") // Only Linux has the file, and runs containers itself.
	return strings.TrimSpace(string(name)) == e.machine.name
}
