package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/carry"
	"github.com/cuebox/cuebox/runners/kubernetes/internal/api"
)

// tunnels is a [carry.Way]. Each connection is a command of its own in the helper beside the service, so none can break another.
type tunnels struct {
	pods *pods
	// outageLog is a file with a line for each connection that an outage broke or delayed.
	// It is a file because another program forwards the ports of a kept sandbox.
	outageLog string

	mu      sync.Mutex
	dialers map[*pod]*carry.Dialer
}

func newTunnels(ps *pods, scratch string) *tunnels {
	return &tunnels{pods: ps, outageLog: filepath.Join(scratch, "kubernetes-outages.log"), dialers: map[*pod]*carry.Dialer{}}
}

// Prepare does nothing, since most ports are used once or never. From the second connection on, Dial prepares for the next.
func (*tunnels) Prepare(string) {}

// Dial connects to the pod's address. Its loopback would lead to what listens only there.
func (t *tunnels) Dial(ctx context.Context, container string, port int) (carry.Conn, error) {
	defer context.AfterFunc(t.pods.client.UntilOutage(), func() { t.logOutage("a forwarded connection to port %d had to wait for the API server", port) })()
	p, err := t.pods.find(ctx, container)
	if err != nil {
		return nil, err
	}
	ip, up := p.address()
	address, err := netip.ParseAddr(ip)
	if !up || err != nil {
		return nil, runners.ErrNotRunning
	}
	dialer, used := t.dialer(p)
	if used {
		defer dialer.Prepare()
	}
	return dialer.Dial(ctx, netip.AddrPortFrom(address, uint16(port)))
}

func (t *tunnels) dialer(p *pod) (_ *carry.Dialer, used bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if used = t.dialers[p] != nil; !used {
		t.dialers[p] = carry.NewDialer(func(ctx context.Context, args []string, streams runners.Streams) (int, error) {
			return t.relay(ctx, p, args, streams)
		})
		context.AfterFunc(p.alive, func() {
			t.mu.Lock()
			defer t.mu.Unlock()
			delete(t.dialers, p)
		})
	}
	return t.dialers[p], used
}

// relay runs the command of one connection. If that breaks, the log says so before the client can notice.
func (t *tunnels) relay(ctx context.Context, p *pod, args []string, streams runners.Streams) (int, error) {
	input := &relayInput{Reader: streams.Stdin}
	streams.Stdin = input
	exit, err := p.execInHelper(ctx, args, streams)
	if errors.Is(err, api.ErrBroken) && input.inUse.Load() {
		t.logOutage("a forwarded connection to %s broke", p.Title)
	}
	return exit, err
}

// relayInput tells a connection that is in use from a spare one, and from one that the client has closed.
type relayInput struct {
	io.Reader
	inUse atomic.Bool
}

func (r *relayInput) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.inUse.Store(err == nil)
	return n, err
}

func (t *tunnels) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, dialer := range t.dialers {
		dialer.Close()
	}
}

func (t *tunnels) logOutage(format string, args ...any) {
	// Without the folder the sandbox is gone, and nobody would read it.
	if log, err := os.OpenFile(t.outageLog, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err == nil {
		fmt.Fprintf(log, format+"\n", args...)
		log.Close()
	}
}

// watchOutages is for a command that is about to start on this machine. If that fails after
// an outage has hit a connection, its failure says nothing of the project, and check returns an error.
func (t *tunnels) watchOutages() (check func(exit int) error) {
	before, _ := os.ReadFile(t.outageLog) // there is none until the first outage
	return func(exit int) error {
		if exit == 0 {
			return nil
		}
		after, _ := os.ReadFile(t.outageLog)
		first, _, found := strings.Cut(strings.TrimPrefix(string(after), string(before)), "\n")
		if !found {
			return nil
		}
		// A readiness probe tries again after this, as it would not after a [runners.Failure].
		return &runners.UnavailableError{
			Reason: fmt.Sprintf("exit status %d does not count: %s", exit, first), Fix: runAgain,
		}
	}
}
