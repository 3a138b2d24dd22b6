//go:build !linux

package confine

import (
	"context"
	"errors"
	"net"

	"github.com/cuebox/cuebox/runners"
)

type host struct{ wrapped }

func newHost(local runners.Host, _ []string) *host { return &host{wrap(local)} }

func runStage([]string) int { return helperFailed }

func (host) Confines(context.Context) runners.ConfinementSupport {
	return runners.NoConfinement("host processes are confined only on Linux; run the step in a container")
}

func (h host) StartConfined(ctx context.Context, _ runners.Command, limits runners.Confinement) (runners.ConfinedProcess, error) {
	return nil, checkSupport(h.Confines(ctx), limits)
}

func (host) DialWithin(context.Context, int, string) (net.Conn, error) {
	return nil, errors.New("only Linux has network namespaces")
}
