package runnertest

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/runners"
)

func checkNetworks(c *engineCase) {
	front, prefix := c.fixedNetwork()
	back := c.newName()
	assert.NilError(c, c.engine.CreateNetwork(c.ctx, runners.Network{Name: back, Labels: c.labels(), Internal: true}))
	server := c.start(runners.Container{
		// Any user may listen on a low port.
		User: "12", Command: []string{"httpd", "-f", "-p", "80", "-h", "/etc"},
		Networking: runners.Networking{
			Hostname: "box",
			Networks: []runners.Attachment{
				{Network: front, Aliases: []string{"web"}, IPv4: prefix + ".9", MAC: "02:00:00:00:00:09"},
				{Network: back, Aliases: []string{"inner"}},
			},
			Ports:  []runners.Port{{Container: 80, Protocol: "tcp", HostIP: "127.0.0.1"}},
			Expose: []string{"81/udp"},
		},
	})
	state := c.inspect(server)
	assert.Check(c, state.Addresses[front] == prefix+".9" && state.Addresses[back] != "", "%v", state.Addresses)
	_, macs := c.exec(server, runners.Exec{Args: inShell("cat /sys/class/net/*/address")})
	assert.Check(c, is.Contains(macs, "02:00:00:00:00:09"))
	checkPublishedPort(c, state.Ports)

	// A final dot spares a lookup the wait for the search domain, whose server is deaf.
	client := runners.Networking{
		Networks:   []runners.Attachment{{Network: front}},
		ExtraHosts: []string{"fixed:" + prefix + ".9", "outside:host-gateway"},
		DNS:        []string{prefix + ".9"}, DNSSearch: []string{"example.test"}, DNSOptions: []string{"attempts:3"},
	}
	c.sees(runners.Container{Networking: client},
		fetchHostname("web."), "box",
		fetchHostname(server+"."), "box",
		fetchHostname("fixed"), "box",
		fmt.Sprintf("wget -qO- http://outside:%d/", c.serveOnHost()), "host",
		"grep -oE 'example.test|attempts:3' /etc/resolv.conf | sort", "attempts:3 example.test",
		"ip -4 -o address show eth0 | grep -o '"+prefix+`\.1[2-9][0-9]/' | wc -l`, "1",
	)
	c.sees(runners.Container{Networking: runners.Networking{Networks: []runners.Attachment{{Network: back}}}},
		fetchHostname("inner"), "box")
	if !c.engine.Info().Rootless {
		c.sees(runners.Container{Networking: runners.Networking{Mode: "bridge", Domainname: "example.test"}},
			"cat /proc/sys/kernel/domainname", "example.test",
			"ls /sys/class/net | grep eth", "eth0",
		)
	}
}

// fetchHostname tries again, because Podman's name server restarts whenever any container comes or goes.
func fetchHostname(server string) string {
	return "for try in $(seq 40); do wget -qO- http://" + server + "/hostname && exit; sleep 0.25; done; false"
}

// fixedNetwork creates a /24, from the range set aside for benchmarks, and returns its first three numbers.
func (c *engineCase) fixedNetwork() (name, prefix string) {
	network := runners.Network{Name: c.newName(), Labels: c.labels(), Options: map[string]string{"com.docker.network.driver.mtu": "1400"}}
	err := runners.ErrConflict
	for try := 0; try < 10 && errors.Is(err, runners.ErrConflict); try++ {
		prefix = fmt.Sprintf("198.%d.%d", 18+rand.N(2), rand.N(256))
		network.Subnets = []runners.Subnet{{CIDR: prefix + ".0/24", Gateway: prefix + ".1", Range: prefix + ".128/26"}}
		err = c.engine.CreateNetwork(c.ctx, network)
	}
	assert.NilError(c, err)
	assert.DeepEqual(c, c.list(runners.KindNetwork)[0].Subnets, []string{prefix + ".0/24"})
	name, network.Name = network.Name, c.newName()
	assert.ErrorIs(c, c.engine.CreateNetwork(c.ctx, network), runners.ErrConflict)
	return name, prefix
}

func checkPublishedPort(c *engineCase, ports []runners.Port) {
	assert.Assert(c, is.Len(ports, 1))
	assert.Check(c, is.Equal(ports[0], runners.Port{Container: 80, Protocol: "tcp", HostIP: "127.0.0.1", Host: ports[0].Host}))
	assert.Check(c, is.DeepEqual(c.list(runners.KindContainer)[0].Ports, ports))
	c.until("the published port answers", func() bool {
		response, err := http.Get(fmt.Sprintf("http://127.0.0.1:%d/hostname", ports[0].Host))
		if err != nil {
			return false
		}
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK
	})
	// On a network with DNS, a failed start can leave rootless Podman 4 with a name server that answers nobody.
	rival := c.create(runners.Container{
		Command: []string{"true"}, Networking: runners.Networking{Mode: "bridge", Ports: ports},
	})
	assert.Check(c, is.ErrorIs(c.engine.Start(c.ctx, rival), runners.ErrConflict))
}

// serveOnHost returns the port of a server on all of this machine's addresses.
func (c *engineCase) serveOnHost() uint16 {
	listener, err := net.Listen("tcp4", ":0")
	assert.NilError(c, err)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "host") })}
	go func() { _ = server.Serve(listener) }()
	c.Cleanup(func() { server.Close() })
	return netip.MustParseAddrPort(listener.Addr().String()).Port()
}
