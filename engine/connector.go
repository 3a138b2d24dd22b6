package engine

import (
	"context"

	"github.com/cuebox/cuebox/engine/internal/rules"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/daemon"
)

// Connector opens the hosts and engines of the runners podman, docker, wsl2 and local. Its methods return a
// [runners.UnavailableError] for one that is absent or does not answer.
type Connector interface {
	Host(ctx context.Context, target Target) (runners.Host, error)
	Containers(ctx context.Context, host runners.Host, target Target) (runners.Containers, error)
}

// Target says which runner to open.
type Target struct {
	// Runner is a name from a profile's runners, such as "podman".
	Runner string
	// Host is the machine, as ssh names it; empty for this one.
	Host string
	// Distro and User place the wsl2 runner.
	Distro, User string
	// Endpoint, if set, is the [runners.EngineInfo.Endpoint] of the engine to reopen.
	Endpoint string
	// Passive forbids starting anything in order to get an answer.
	Passive bool
}

// runnersOf makes the four runners of a connector.
func runnersOf(connector Connector) (all []runners.Runner) {
	hostsOf := func(runner string) *daemon.Hosts {
		return daemon.NewHosts(func(ctx context.Context, at runners.Locator) (runners.Host, error) {
			return connector.Host(ctx, targetOf(runner, runners.Connection{Locator: at}))
		})
	}
	machines := hostsOf("local") // an engine adds nothing to its host
	for _, traits := range rules.ConnectorRunners() {
		config := daemon.Config{Traits: traits, Hosts: machines}
		if traits.OffHost {
			config.Hosts = hostsOf(traits.Name)
		}
		if traits.Containers {
			config.Containers = func(ctx context.Context, host runners.Host, to runners.Connection) (runners.Containers, error) {
				return connector.Containers(ctx, host, targetOf(traits.Name, to))
			}
		}
		all = append(all, daemon.New(config))
	}
	return all
}

func targetOf(runner string, to runners.Connection) Target {
	return Target{Runner: runner, Host: to.Host, Distro: to.Distro, User: to.User, Endpoint: to.Endpoint, Passive: to.Passive || to.IfRunning}
}
