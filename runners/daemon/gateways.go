package daemon

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cuebox/cuebox/runners"
)

const (
	// gatewayMAC stays when a gateway is made anew, so that containers find it at once.
	gatewayMAC = "02:63:75:65:62:78"
	// openLimit bounds the start of a gateway, with the pull of its image.
	openLimit = 10 * time.Minute
)

// gatewaySupport says whether containers can be given gateways here.
func (p place) gatewaySupport() runners.Mechanism {
	engine := p.engine.Info()
	switch {
	case p.gatewayHost == nil || p.host.Info().Remote || engine.Distant || engine.Sharing.CarriesFiles || engine.Sharing.CarriesPorts:
		return runners.Mechanism{WhyNot: "the engine is not on this Linux machine"}
	case p.config.Carrying == nil || len(p.config.Carrying.Command) == 0:
		return runners.Mechanism{WhyNot: "no helper program was given"}
	case !p.entersContainers() && (engine.Name != "docker" || engine.UserNSRemap):
		return runners.Mechanism{WhyNot: "only root can enter this engine's networks"}
	}
	return runners.Mechanism{Means: "a gateway on each network"}
}

func (p place) entersContainers() bool { return p.host.Info().UID == 0 || p.engine.Info().Rootless }

// gateways is a sandbox's. Each is a process of the sandbox, on the interface of an idle container.
type gateways struct {
	place    place
	identity runners.Identity
	files    gatewayFiles

	mu sync.Mutex
	// openings holds those that this program has started, by network.
	openings map[string]*opening
}

// opening is the start of a gateway, which goes on while containers are created.
type opening struct {
	cancel context.CancelFunc
	// err is set when done is closed.
	done chan struct{}
	err  error
}

func newGateways(p place, identity runners.Identity) *gateways {
	return &gateways{place: p, identity: identity, files: gatewayFilesIn(identity.Scratch), openings: map[string]*opening{}}
}

func gatewayContainer(network string) string { return network + "_cuebox.gateway" }

// createNetwork gives the network an IPv4 subnet in which the engine leaves room for the gateway, and begins to open that.
func (g *gateways) createNetwork(ctx context.Context, network runners.Network, create func(runners.Network) error) (err error) {
	if support := g.place.gatewaySupport(); !support.Enforced() {
		return fmt.Errorf("a network cannot have a gateway here: %s", support.WhyNot)
	}
	record, others := gatewayRecord{Rules: *network.Hosts}, network.Subnets
	createWith := func(ipv4 runners.Subnet) (err error) {
		if record.Subnet, err = netip.ParsePrefix(ipv4.CIDR); err != nil {
			return err
		}
		ipv4.Range = cmp.Or(ipv4.Range, netip.PrefixFrom(record.Subnet.Addr(), record.Subnet.Bits()+1).String())
		network.Subnets = append([]runners.Subnet{ipv4}, others...)
		return create(network)
	}
	if i := slices.IndexFunc(others, func(s runners.Subnet) bool { return !strings.Contains(s.CIDR, ":") }); i >= 0 {
		others = slices.Concat(others[:i], others[i+1:])
		err = createWith(network.Subnets[i])
	} else {
		err = inSpareSubnet(22, createWith)
	}
	if err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.files.network(network.Name).Write(record); err != nil {
		return err
	}
	g.begin(ctx, network.Name, record)
	return nil
}

// begin opens a gateway in the background. The caller holds the lock.
func (g *gateways) begin(ctx context.Context, network string, record gatewayRecord) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), openLimit)
	o := &opening{cancel: cancel, done: make(chan struct{})}
	g.openings[network] = o
	go func() {
		defer close(o.done)
		defer cancel()
		if err := g.open(ctx, network, record); err != nil {
			o.err = &runners.UnavailableError{Reason: "the gateway to the allowed hosts did not start: " + err.Error()}
		}
	}()
}

func (g *gateways) open(ctx context.Context, network string, record gatewayRecord) error {
	container := runners.Container{
		Name: gatewayContainer(network), User: "0:0", Health: &runners.Health{Test: []string{"NONE"}},
		Networking: runners.Networking{Networks: []runners.Attachment{{Network: network, IPv4: record.address().String(), MAC: gatewayMAC}}},
	}
	if !g.place.entersContainers() {
		container.Isolation = runners.Isolation{PID: "host", CapDrop: []string{"ALL"}, CapAdd: []string{"NET_ADMIN"}}
	}
	if err := newAgent(g.place, g.place.config.Carrying.Image, g.identity, container).start(ctx); err != nil {
		return err
	}
	_, err := startResident(ctx, g.place.config, g.place, "gateway", task{Sandbox: g.identity.ID, Scratch: g.identity.Scratch, Network: network})
	return err
}

// await returns once all that this program has started are open.
func (g *gateways) await(ctx context.Context) error {
	for _, network := range g.files.list(runners.KindNetwork) {
		if o := g.opening(network); o != nil {
			select {
			case <-o.done:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
			if o.err != nil {
				return o.err
			}
		}
	}
	return nil
}

func (g *gateways) opening(network string) *opening {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.openings[network]
}

// abandon ends an opening, so that it creates nothing later.
func (g *gateways) abandon(network string) {
	if o := g.opening(network); o != nil {
		o.cancel()
		<-o.done
	}
}

// join makes a gateway the name server of a container, and tells the gateways the container's names.
func (g *gateways) join(container *runners.Container) error {
	networking := &container.Networking
	var chosen *gatewayRecord
	for _, attachment := range networking.Networks {
		record, exists, err := g.files.network(attachment.Network).Read()
		if err != nil {
			return err
		} else if exists && (chosen == nil || chosen.Rules.Closed && !record.Rules.Closed) {
			chosen = &record
		}
	}
	if chosen == nil {
		return nil
	}
	networking.DNS = []string{chosen.address().String()}
	if len(networking.DNSSearch) == 0 {
		networking.DNSSearch = []string{"."} // With the host's, each refused name would come in several spellings.
	}
	g.hastenRefusals(container)
	return g.files.container(container.Name).Write(runners.Networking{Networks: networking.Networks, Hostname: networking.Hostname})
}

// hastenRefusals shortens ARP's retries on Docker before 25, where a connection to a bare address fails only after them.
func (g *gateways) hastenRefusals(container *runners.Container) {
	var major int
	if _, err := fmt.Sscanf(g.place.engine.Info().Version, "%d.", &major); err != nil || g.place.engine.Info().Name != "docker" || major >= 25 {
		return
	}
	settings := map[string]string{}
	for i := range container.Networking.Networks {
		settings[fmt.Sprintf("net.ipv4.neigh.eth%d.retrans_time_ms", i)] = "50"
	}
	maps.Copy(settings, container.Isolation.Sysctls)
	container.Isolation.Sysctls = settings
}

// forget comes before a container or a network is removed. A gateway's process ends with its container.
func (g *gateways) forget(ctx context.Context, kind runners.Kind, name string) error {
	if err := os.Remove(filepath.Join(string(g.files), name+"."+string(kind))); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil || kind != runners.KindNetwork {
		return err
	}
	return g.close(ctx, name)
}

func (g *gateways) close(ctx context.Context, network string) error {
	g.abandon(network)
	return g.place.engine.Remove(ctx, named(runners.KindContainer, gatewayContainer(network)))
}

func (g *gateways) Mend(ctx context.Context) error {
	for _, network := range g.files.list(runners.KindNetwork) {
		if _, err := g.ask(ctx, network, askAlive); err == nil {
			continue
		}
		record, _, err := g.files.network(network).Read()
		if err := errors.Join(err, g.close(ctx, network)); err != nil {
			return err
		}
		g.mu.Lock()
		g.begin(ctx, network, record)
		g.mu.Unlock()
	}
	return g.await(ctx)
}

func (g *gateways) Requests(ctx context.Context) (all []runners.HostRequest, failure error) {
	for _, network := range g.files.list(runners.KindNetwork) {
		requests, err := g.ask(ctx, network, askRequests)
		if _, exists, _ := g.files.network(network).Read(); exists { // It may have been removed meanwhile.
			all, failure = append(all, requests...), cmp.Or(failure, err)
		}
	}
	return all, failure
}

// ask fails unless a gateway works, or is still being opened.
func (g *gateways) ask(ctx context.Context, network string, asked question) (requests []runners.HostRequest, err error) {
	if o := g.opening(network); o != nil {
		select {
		case <-o.done:
			if o.err != nil {
				return nil, o.err
			}
		default:
			return nil, nil
		}
	}
	conn, err := g.files.call(ctx, network, asked)
	if err == nil {
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { conn.Close() })()
		err = json.NewDecoder(conn).Decode(&requests)
	}
	if err != nil {
		short := strings.TrimPrefix(network, runners.ProjectName(g.identity.ID)+"_")
		return nil, cmp.Or[error](context.Cause(ctx), &runners.UnavailableError{
			Reason: fmt.Sprintf("the gateway of the network %s has died, so its containers reach no outside host", short),
			Fix:    "Run again. In a kept sandbox, `cuebox run --reuse` starts it anew.",
		})
	}
	return requests, nil
}
