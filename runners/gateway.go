package runners

import (
	"context"
	"net/netip"
	"strconv"
	"strings"
)

// HostList holds patterns of outside names, in lower case: NAME or *.NAME, either with an optional :PORT.
type HostList []string

// Match reports whether the list has a name, and whether by an entry without a star.
// Port zero asks for any one port, and a negative one for all of them.
func (l HostList) Match(name string, port int) (listed, exact bool) {
	for _, entry := range l {
		pattern, only, _ := strings.Cut(entry, ":")
		if only != "" && port != 0 && only != strconv.Itoa(port) {
			continue
		}
		if suffix, starred := strings.CutPrefix(pattern, "*"); starred {
			listed = listed || strings.HasSuffix(name, suffix)
		} else if pattern == name {
			return true, true
		}
	}
	return listed, false
}

// HostRules says which outside names a gateway lets through. A name may lead to a loopback, private
// or link-local address only if every list that applies has it exactly.
type HostRules struct {
	Allowed HostList `json:"allowed,omitempty"`
	// Audit puts Allowed out of force.
	Audit bool `json:"audit,omitempty"`
	// Ceilings holds further lists, each of which must have the name.
	Ceilings []HostList `json:"ceilings,omitempty"`
	// Closed lets nothing through. It is for a network that would be internal anyway.
	Closed bool `json:"closed,omitempty"`
}

// HostRequest is an outside host that a gateway was asked for.
type HostRequest struct {
	// Name may be an address, and comes from a program that is not trusted.
	Name string
	// Port is zero if the name was only looked up.
	Port int
	// Container is the one that asked, if any is known to have.
	Container string
	// Refusal is empty if it was let through.
	Refusal HostRefusal
}

// HostRefusal says why a gateway has refused a request.
type HostRefusal string

// The reasons for a refusal.
const (
	HostNotListed HostRefusal = "it is not listed"
	HostPrivate   HostRefusal = "it leads to a private address, and is not listed exactly"
	HostForbidden HostRefusal = "the policy does not allow it"
	HostNoName    HostRefusal = "only names can be allowed"
	HostClosed    HostRefusal = "the container's networks are internal"
	HostUnclear   HostRefusal = "the request is too malformed to tell which host it names"
	HostTooMany   HostRefusal = "too many names or ports are in use"
)

// Gateway is a confined process's way to outside names, for as long as the program that started it lives.
type Gateway struct {
	Rules HostRules
	// Report is told of each request before it is answered. It may be called concurrently.
	Report func(HostRequest)
}

// Gateways serve the networks of a sandbox that have [Network.Hosts]. They outlive the program that made them.
type Gateways interface {
	// Requests returns what they were asked for since any program's last call. Its error says that one has died.
	Requests(ctx context.Context) ([]HostRequest, error)
	// Mend starts again those that have died.
	Mend(ctx context.Context) error
}

// GatewayRange returns the last quarter of a network's IPv4 subnet, which its gateway takes for itself and for outside names.
// Nobody answers at its first address.
func GatewayRange(subnet netip.Prefix) netip.Prefix {
	first := subnet.Masked().Addr().As4()
	for bit := subnet.Bits(); bit < min(subnet.Bits()+2, 32); bit++ {
		first[bit/8] |= 0x80 >> (bit % 8)
	}
	return netip.PrefixFrom(netip.AddrFrom4(first), min(subnet.Bits()+2, 32))
}
