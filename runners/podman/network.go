package podman

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/engineapi"
)

// network is a network as libpod takes and tells it.
type network struct {
	Name      string            `json:"name"`
	ID        string            `json:"id,omitempty"`
	Created   time.Time         `json:"created,omitzero"`
	Driver    string            `json:"driver"`
	Interface string            `json:"network_interface,omitempty"`
	Subnets   []subnet          `json:"subnets,omitempty"`
	IPv6      bool              `json:"ipv6_enabled"`
	Internal  bool              `json:"internal"`
	DNS       bool              `json:"dns_enabled"`
	Labels    map[string]string `json:"labels,omitempty"`
	Options   map[string]string `json:"options,omitempty"`
}

type subnet struct {
	Subnet  string     `json:"subnet"`
	Gateway string     `json:"gateway,omitempty"`
	Lease   leaseRange `json:"lease_range,omitzero"`
}

type leaseRange struct {
	Start netip.Addr `json:"start_ip,omitzero"`
	End   netip.Addr `json:"end_ip,omitzero"`
}

func (e *engine) CreateNetwork(ctx context.Context, n runners.Network) error {
	body, err := newNetwork(n)
	if err == nil {
		err = e.gate.Finish(ctx, func(ctx context.Context) (err error) {
			// Podman first lists the machine's interfaces, and gives up if one goes meanwhile.
			for range 5 {
				if err = e.api.call(ctx, post("/networks/create", "").carrying(body), nil); err == nil || !engineapi.Says(err, "no such network interface") {
					break
				}
			}
			return err
		})
	}
	err = engineapi.Mark(err, runners.ErrConflict, "already exists", "already used", "already in use")
	err = engineapi.Mark(err, runners.ErrNoSubnet, "could not find free subnet")
	return engineapi.During(err, "create network", n.Name)
}

func newNetwork(n runners.Network) (network, error) {
	body := network{
		Name: n.Name, Driver: cmp.Or(n.Driver, "bridge"), IPv6: n.IPv6, Internal: n.Internal, Labels: n.Labels, Options: map[string]string{},
	}
	if body.Driver == "bridge" {
		// Podman numbers its bridges, and so does every other Podman on the machine.
		body.Interface = "cb-" + strings.ToLower(rand.Text()[:12])
		// Its name server asks the machine's about outside names or, from an internal network, nobody. Neither is the gateway.
		body.DNS = n.Hosts == nil
	}
	for name, value := range n.Options {
		switch name {
		case "com.docker.network.bridge.name", "parent":
			body.Interface = value
		case "com.docker.network.driver.mtu":
			body.Options["mtu"] = value
		default:
			body.Options[name] = value
		}
	}
	for _, s := range n.Subnets {
		lease, err := newLeaseRange(s.Range)
		if err != nil {
			return body, err
		}
		body.Subnets = append(body.Subnets, subnet{Subnet: s.CIDR, Gateway: s.Gateway, Lease: lease})
	}
	return body, nil
}

// newLeaseRange returns the addresses of a range but its first and last, which may be the subnet's own.
func newLeaseRange(cidr string) (leaseRange, error) {
	if cidr == "" {
		return leaseRange{}, nil
	}
	prefix, err := netip.ParsePrefix(cidr)
	if err != nil {
		return leaseRange{}, fmt.Errorf("%q is not a valid address range", cidr)
	}
	first := prefix.Masked().Addr()
	bytes := first.AsSlice()
	for bit := prefix.Bits(); bit < first.BitLen(); bit++ {
		bytes[bit/8] |= 0x80 >> (bit % 8)
	}
	last, _ := netip.AddrFromSlice(bytes)
	if first.BitLen()-prefix.Bits() < 2 {
		return leaseRange{first, last}, nil
	}
	return leaseRange{first.Next(), last.Prev()}, nil
}

// networkSpec is the part of a container's spec that connects it.
type networkSpec struct {
	NetNS      namespace             `json:"netns"`
	Networks   map[string]attachment `json:"Networks,omitempty"`
	Ports      []portMapping         `json:"portmappings,omitempty"`
	Expose     map[uint16]string     `json:"expose,omitempty"`
	Hostname   string                `json:"hostname,omitempty"`
	HostAdd    []string              `json:"hostadd,omitempty"`
	DNSServers []string              `json:"dns_server,omitempty"`
	DNSSearch  []string              `json:"dns_search,omitempty"`
	DNSOptions []string              `json:"dns_option,omitempty"`
}

type attachment struct {
	Aliases   []string `json:"aliases,omitempty"`
	IPs       []string `json:"static_ips,omitempty"`
	MAC       string   `json:"static_mac,omitempty"`
	Interface string   `json:"interface_name"`
}

type portMapping struct {
	HostIP    string `json:"host_ip"`
	Host      int    `json:"host_port"`
	Container int    `json:"container_port"`
	Range     int    `json:"range,omitempty"`
	// Protocol may hold several, separated by commas.
	Protocol string `json:"protocol"`
}

func newNetworkSpec(n runners.Networking) (networkSpec, error) {
	s := networkSpec{
		NetNS:      parseNamespace(cmp.Or(n.Mode, "bridge")),
		Networks:   map[string]attachment{},
		Expose:     map[uint16]string{},
		Hostname:   n.Hostname,
		DNSServers: n.DNS,
		DNSSearch:  n.DNSSearch,
		DNSOptions: n.DNSOptions,
	}
	for i, a := range n.Networks {
		s.Networks[a.Network] = attachment{
			Aliases: a.Aliases, IPs: strings.Fields(a.IPv4 + " " + a.IPv6), MAC: a.MAC, Interface: fmt.Sprintf("eth%d", i),
		}
	}
	for _, p := range n.Ports {
		s.Ports = append(s.Ports, portMapping{HostIP: p.HostIP, Host: p.Host, Container: p.Container, Protocol: p.Protocol})
	}
	for _, exposed := range n.Expose {
		number, protocol, _ := strings.Cut(exposed, "/")
		port, err := strconv.ParseUint(number, 10, 16)
		if err != nil {
			return s, fmt.Errorf("%q is not a valid port", exposed)
		}
		s.Expose[uint16(port)] = strings.TrimPrefix(s.Expose[uint16(port)]+","+cmp.Or(protocol, "tcp"), ",")
	}
	return s, nil
}

func (m portMapping) ports() []runners.Port {
	var ports []runners.Port
	for protocol := range strings.SplitSeq(m.Protocol, ",") {
		for i := range max(m.Range, 1) {
			ports = append(ports, runners.Port{Container: m.Container + i, Protocol: protocol, HostIP: m.HostIP, Host: m.Host + i})
		}
	}
	return ports
}
