package daemon

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cuebox/cuebox/runners"
)

// addressLifetime is how long a container's addresses are believed: less than it takes another to be given them.
const addressLifetime = 100 * time.Millisecond

// members knows the containers of a sandbox by name and by address, as the gateway of one network sees them.
type members struct {
	engine  runners.Containers
	files   gatewayFiles
	network string

	mu   sync.Mutex
	seen map[string]sighting
}

// sighting is a container's addresses, by network, at one moment.
type sighting struct {
	addresses map[string]string
	at        time.Time
}

func (m *members) last(container string) sighting {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.seen[container]
}

// addressOf is not valid unless the container runs on that network.
func (m *members) addressOf(ctx context.Context, container, network string) netip.Addr {
	seen := m.last(container)
	if time.Since(seen.at) > addressLifetime || seen.addresses[network] == "" {
		state, _ := m.engine.Inspect(ctx, container) // One that is gone has no address.
		seen = sighting{state.Addresses, time.Now()}
		m.mu.Lock()
		m.seen[container] = seen
		m.mu.Unlock()
	}
	address, _ := netip.ParseAddr(seen.addresses[network])
	return address
}

// at returns the container that has an address, or nothing. It asks first about the one that had it last.
func (m *members) at(ctx context.Context, address netip.Addr) string {
	var likely, others []string
	for _, container := range m.files.list(runners.KindContainer) {
		if m.last(container).addresses[m.network] == address.String() {
			likely = append(likely, container)
		} else {
			others = append(others, container)
		}
	}
	for _, container := range append(likely, others...) {
		if m.addressOf(ctx, container, m.network) == address {
			return container
		}
	}
	return ""
}

// lookUp finds a name among the containers with which the one that asks shares a network.
func (m *members) lookUp(ctx context.Context, from netip.Addr, name string) (addresses []netip.Addr, known bool) {
	joined := sync.OnceValue(func() []runners.Attachment {
		asker, _, _ := m.files.container(m.at(ctx, from)).Read() // A stranger shares none.
		return asker.Networks
	})
	for _, container := range m.files.list(runners.KindContainer) {
		networking, _, _ := m.files.container(container).Read() // One that is gone has no names.
		for _, attachment := range networking.Networks {
			named := slices.ContainsFunc(append(attachment.Aliases, container, networking.Hostname), func(own string) bool { return strings.EqualFold(own, name) })
			if !named || !slices.ContainsFunc(joined(), func(a runners.Attachment) bool { return a.Network == attachment.Network }) {
				continue
			}
			known = true
			if address := m.addressOf(ctx, container, attachment.Network); address.Is4() {
				addresses = append(addresses, address)
			}
			break
		}
	}
	return addresses, known
}
