package docker

import (
	"cmp"
	"context"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/engineapi"
)

func (e *engine) CreateNetwork(ctx context.Context, n runners.Network) error {
	options := client.NetworkCreateOptions{Driver: n.Driver, Options: n.Options, Labels: n.Labels, Internal: n.Internal}
	if n.IPv6 {
		options.EnableIPv6 = new(true)
	}
	if len(n.Subnets) > 0 {
		options.IPAM = &network.IPAM{Driver: "default", Config: make([]network.IPAMConfig, len(n.Subnets))}
	}
	for i, subnet := range n.Subnets {
		config := &options.IPAM.Config[i]
		err := errors.Join(parse(&config.Subnet, subnet.CIDR), parse(&config.Gateway, subnet.Gateway), parse(&config.IPRange, subnet.Range))
		if err != nil {
			return failed(err, "create network", n.Name)
		}
		// Before 25, an internal network has a default route, whose packets the firewall drops without a word. This one leads to nobody.
		if n.Hosts != nil && config.Subnet.Addr().Is4() && !e.speaks("1.44") {
			config.AuxAddress = map[string]netip.Addr{"DefaultGatewayIPv4": runners.GatewayRange(config.Subnet).Addr()}
		}
	}
	err := e.gate.Finish(ctx, func(ctx context.Context) error {
		api, err := e.sending(legacyFields{CheckDuplicate: true})
		if err == nil {
			_, err = api.NetworkCreate(ctx, n.Name, options)
		}
		return err
	})
	err = engineapi.Mark(err, runners.ErrConflict, "already exists", "overlaps", "have overlapping")
	err = engineapi.Mark(err, runners.ErrNoSubnet, "non-overlapping", "fully subnetted")
	return failed(err, "create network", n.Name)
}

// removeNetwork frees a network of endpoints that outlived their containers.
func (e *engine) removeNetwork(ctx context.Context, id string) error {
	stuck := func(err error) bool { return engineapi.Says(err, "active endpoints") }
	return engineapi.Retry(ctx, stuck, func() error {
		_, err := e.api.NetworkRemove(ctx, id, client.NetworkRemoveOptions{})
		if stuck(err) {
			// If either call fails, so does the next removal, and that is the error to tell.
			found, _ := get[networkData](ctx, e, "/networks/"+url.PathEscape(id))
			for _, member := range found.Containers {
				_, _ = e.api.NetworkDisconnect(ctx, id, client.NetworkDisconnectOptions{Container: member.Name, Force: true})
			}
		}
		return err
	})
}

func setNetworking(config *container.Config, host *container.HostConfig, n runners.Networking) error {
	config.Hostname, config.Domainname = n.Hostname, n.Domainname
	host.ExtraHosts, host.DNSSearch, host.DNSOptions = n.ExtraHosts, n.DNSSearch, n.DNSOptions
	host.NetworkMode = container.NetworkMode(n.Mode)
	if len(n.Networks) > 0 {
		host.NetworkMode = container.NetworkMode(n.Networks[0].Network)
	}
	var err error
	host.DNS = make([]netip.Addr, len(n.DNS))
	for i, server := range n.DNS {
		err = errors.Join(err, parse(&host.DNS[i], server))
	}
	config.ExposedPorts, host.PortBindings = network.PortSet{}, network.PortMap{}
	for _, exposed := range n.Expose {
		var port network.Port
		err = errors.Join(err, parse(&port, exposed))
		config.ExposedPorts[port] = struct{}{}
	}
	for _, published := range n.Ports {
		var port network.Port
		var binding network.PortBinding
		err = errors.Join(err,
			parse(&port, fmt.Sprintf("%d/%s", published.Container, cmp.Or(published.Protocol, "tcp"))),
			parse(&binding.HostIP, published.HostIP))
		if published.Host != 0 {
			binding.HostPort = strconv.Itoa(published.Host)
		}
		config.ExposedPorts[port] = struct{}{}
		host.PortBindings[port] = append(host.PortBindings[port], binding)
	}
	return err
}

func endpointsOf(attachments []runners.Attachment) (map[string]*network.EndpointSettings, error) {
	endpoints := map[string]*network.EndpointSettings{}
	var err error
	for i, a := range attachments {
		settings := &network.EndpointSettings{Aliases: a.Aliases}
		if i == 0 && len(attachments) > 1 {
			settings.GwPriority = 1
		}
		if a.IPv4 != "" || a.IPv6 != "" {
			fixed := &network.EndpointIPAMConfig{}
			err = errors.Join(err, parse(&fixed.IPv4Address, a.IPv4), parse(&fixed.IPv6Address, a.IPv6))
			settings.IPAMConfig = fixed
		}
		err = errors.Join(err, parse(&settings.MacAddress, a.MAC))
		endpoints[a.Network] = settings
	}
	return endpoints, err
}

// parse leaves into alone if there is no text.
func parse(into encoding.TextUnmarshaler, text string) error {
	if text != "" && into.UnmarshalText([]byte(text)) != nil {
		return fmt.Errorf("%q is not a valid address", text)
	}
	return nil
}

// spell returns an address as text, and none as nothing.
func spell(address netip.Addr) string {
	if !address.IsValid() {
		return ""
	}
	return address.String()
}

// networkData is read by hand, because the client refuses the whole answer for one gateway
// with a prefix length, which Docker 27.0 to 28.0.0 report for a network with IPv6.
type networkData struct {
	ID, Name string
	Driver   string
	Internal bool
	Created  time.Time
	Labels   map[string]string
	IPAM     struct {
		Config []struct{ Subnet, Gateway string }
	}
	Containers map[string]struct{ Name string }
}

func (e *engine) listNetworks(ctx context.Context, filters client.Filters) (found []runners.Resource, err error) {
	encoded, _ := json.Marshal(filters) // Strings and bools always encode.
	list, err := get[[]networkData](ctx, e, "/networks?filters="+url.QueryEscape(string(encoded)))
	for _, n := range list {
		resource := runners.Resource{Kind: runners.KindNetwork, ID: n.ID, Name: n.Name, Labels: n.Labels, Created: n.Created}
		for _, config := range n.IPAM.Config {
			if config.Subnet != "" {
				resource.Subnets = append(resource.Subnets, config.Subnet)
			}
		}
		found = append(found, resource)
	}
	return found, err
}

func get[T any](ctx context.Context, e *engine, path string) (answer T, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+client.DummyHost+"/v"+e.api.ClientVersion()+path, nil)
	if err != nil {
		return answer, err
	}
	response, err := e.link.Transport.RoundTrip(request)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		var problem struct{ Message string }
		_ = json.NewDecoder(response.Body).Decode(&problem) // Without a message, the status has to do.
		return answer, errors.New(cmp.Or(problem.Message, response.Status))
	}
	err = json.NewDecoder(response.Body).Decode(&answer)
	return answer, err
}
