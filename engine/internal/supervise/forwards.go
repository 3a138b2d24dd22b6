package supervise

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cuebox/cuebox/engine/plan"
)

// forwardPatience is several times what Lima, the slowest, is known to take.
const forwardPatience = 10 * time.Second

// awaitForwards waits for a member that has passed its checks to be reachable from the host too. An engine
// in a virtual machine forwards a port only after it has noticed it. One that never opens draws a warning, as no step may need it.
func (w *wait) awaitForwards(ctx context.Context, readyRole role) {
	if readyRole != server && w.ready.Probe == nil || w.supervisor.forwardsFail.Load() {
		return
	}
	ctx, stop := w.whileAlive(ctx)
	defer stop()
	ports := w.member.forwardedPorts(ctx)
	limited, cancel := context.WithTimeout(ctx, forwardPatience)
	defer cancel()
	for _, port := range ports {
		w.check.Waiting(fmt.Sprintf("waiting for port %d to be forwarded", port))
		err := w.awaitConnection(limited, plan.Endpoint{Container: w.member.service.Key, Port: port})
		if err == nil {
			continue
		}
		if ctx.Err() == nil && !w.supervisor.forwardsFail.Swap(true) {
			w.check.Warn(fmt.Sprintf("%s is ready, but its port %d cannot be reached from the host after %s: %v", w.member, port, forwardPatience, err))
		}
		return
	}
}

// awaitConnection returns the last refusal once ctx has ended.
func (w *wait) awaitConnection(ctx context.Context, to plan.Endpoint) error {
	for began := time.Now(); ; {
		conn, err := w.check.Dial(ctx, to)
		if err == nil {
			conn.Close()
			return nil
		}
		if sleep(ctx, backoff(began)) != nil {
			return err
		}
	}
}

// forwardedPorts returns the TCP ports that reach the host through a forwarder, less those on which nothing listens.
func (m *member) forwardedPorts(ctx context.Context) []int {
	var ports []int
	for _, port := range m.service.Container.Networking.Ports {
		if _, published := m.service.Instance.Address(port.Container); published && !slices.Contains(ports, port.Container) {
			ports = append(ports, port.Container)
		}
	}
	if len(ports) == 0 {
		return nil
	}
	if status, _ := m.refresh(ctx); !status.Forwarded { // the watcher reports a runner that is lost
		return nil
	}
	seen, err := m.service.Instance.Sockets(ctx)
	return slices.DeleteFunc(ports, func(port int) bool { return err == nil && !slices.Contains(seen.Open, port) })
}
