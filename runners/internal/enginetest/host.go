package enginetest

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/local"
)

// Host returns this machine, as if it had no address but those that begin with one of
// reachable. That keeps a search for engines away from the developer's own.
func Host(t *testing.T, reachable ...string) runners.Host {
	host, err := local.Open(t.TempDir(), []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"})
	assert.NilError(t, err)
	return fencedHost{host, reachable}
}

type fencedHost struct {
	runners.Host
	reachable []string
}

func (h fencedHost) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	if !slices.ContainsFunc(h.reachable, func(prefix string) bool { return strings.HasPrefix(address, prefix) }) {
		return nil, fs.ErrNotExist
	}
	return h.Host.Dial(ctx, network, address)
}

// First returns the testbed's first engine of a kind.
func First(t *testing.T, kind string) testbed.Engine {
	for _, engine := range testbed.Engines(t) {
		if engine.Kind == kind {
			return engine
		}
	}
	testbed.Missing(t, "the testbed has no "+kind)
	return testbed.Engine{}
}

// Socket returns the socket of that engine.
func Socket(t *testing.T, kind string) string { return First(t, kind).Socket }

// Unavailable checks that err gives the reason, and a fix.
func Unavailable(t *testing.T, err error, reason string) *runners.UnavailableError {
	t.Helper()
	assert.ErrorContains(t, err, reason)
	unavailable, ok := errors.AsType[*runners.UnavailableError](err)
	assert.Assert(t, ok && unavailable.Fix != "", "%v has no fix", err)
	return unavailable
}
