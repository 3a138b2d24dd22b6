package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"
	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/e2e/testbed"
)

// outside stands for the internet: a resolver, which is the only one that the fixture's cuebox knows, and servers.
type outside struct {
	t testing.TB
	// web, secure, greeter and echo are ports. The greeter speaks first, and the echo is UDP.
	web, secure, greeter, echo string

	mu sync.Mutex
	// zone gives the address of a name. One that it lacks is 127.0.0.1.
	zone          map[string]string
	asked, served []string
}

// inOwnNetwork moves the test, with all that it starts, to a network namespace that has these addresses and no way out.
func (f *fixture) inOwnNetwork(addresses ...string) {
	f.t.Helper()
	runtime.LockOSThread() // for good, so that the thread ends with the test
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		testbed.Missing(f.t, "only root can make a network namespace: "+err.Error())
	}
	ip := testbed.Tool(f.t, "ip")
	f.exec(ip, "link", "set", "lo", "up").exits(0)
	for _, address := range addresses {
		f.exec(ip, "address", "add", address, "dev", "lo").exits(0)
	}
}

// startOutside comes after any change of the user that cuebox runs as.
func (f *fixture) startOutside(zone map[string]string) *outside {
	f.t.Helper()
	if os.Getuid() != 0 {
		testbed.Missing(f.t, "only root can give a program a resolver of its own")
	}
	o := &outside{t: f.t, zone: zone}
	resolver := fmt.Sprintf("127.53.%d.%d", rand.IntN(256), 1+rand.IntN(254))
	o.servePackets(resolver+":53", o.resolve)
	o.echo = o.servePackets(":0", func(packet []byte) []byte { return packet })
	o.web, o.secure = o.serveHTTP(nil), o.serveHTTP(new(tls.Config))
	listener, port := o.listen()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			fmt.Fprintln(conn, "greetings")
			conn.Close()
		}
	}()
	o.greeter = port

	f.write(f.path("resolv.conf"), "nameserver "+resolver+"\n")
	f.write(f.path("hosts"), "127.0.0.1 localhost tabled.test\n")
	name := f.path("bin", "cuebox")
	assert.NilError(f.t, os.Rename(name, name+"-inner"))
	f.write(name+".txt", fmt.Sprintf(`#!/bin/sh
exec '%s' --mount sh -c 'mount --bind "$SCRATCH/resolv.conf" /etc/resolv.conf && mount --bind "$SCRATCH/hosts" /etc/hosts && exec "$0" "$@"' '%s' "$@"
`, testbed.Tool(f.t, "unshare"), name+"-inner"))
	f.exec(testbed.Tool(f.t, "install"), name+".txt", name).exits(0)
	return o
}

// expand fills in the ports, and an address of this machine at which containers too can reach the servers.
func (o *outside) expand(text string) string {
	addresses, err := net.InterfaceAddrs()
	assert.NilError(o.t, err)
	for _, address := range addresses {
		if ip := address.(*net.IPNet).IP; ip.To4() != nil && ip.IsGlobalUnicast() {
			text = strings.ReplaceAll(text, "@MACHINE@", ip.String())
		}
	}
	return strings.NewReplacer("@WEB@", o.web, "@SECURE@", o.secure, "@GREETER@", o.greeter, "@ECHO@", o.echo).Replace(text)
}

func (o *outside) listen() (net.Listener, string) {
	listener, err := net.Listen("tcp", ":0")
	assert.NilError(o.t, err)
	o.t.Cleanup(func() { listener.Close() })
	return listener, fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
}

func (o *outside) serveHTTP(secure *tls.Config) (port string) {
	server := &httptest.Server{TLS: secure, Config: &http.Server{
		ErrorLog: log.New(io.Discard, "", 0),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			name, _, _ := strings.Cut(r.Host, ":")
			o.note(&o.served, name)
			size, _ := io.Copy(io.Discard, r.Body)
			fmt.Fprintf(w, "hello from %s, %d\n", name, size)
		}),
	}}
	if server.Listener, port = o.listen(); secure != nil {
		server.StartTLS()
	} else {
		server.Start()
	}
	o.t.Cleanup(server.Close)
	return port
}

func (o *outside) servePackets(address string, answer func([]byte) []byte) (port string) {
	conn, err := net.ListenPacket("udp", address)
	assert.NilError(o.t, err)
	o.t.Cleanup(func() { conn.Close() })
	go func() {
		packet := make([]byte, 4096)
		for n, from, err := conn.ReadFrom(packet); err == nil; n, from, err = conn.ReadFrom(packet) {
			_, _ = conn.WriteTo(answer(packet[:n]), from)
		}
	}()
	return fmt.Sprint(conn.LocalAddr().(*net.UDPAddr).Port)
}

func (o *outside) resolve(packet []byte) []byte {
	var m dnsmessage.Message
	if m.Unpack(packet) != nil || len(m.Questions) != 1 {
		return nil
	}
	question := m.Questions[0]
	name := strings.ToLower(strings.TrimSuffix(question.Name.String(), "."))
	o.note(&o.asked, name)
	address := netip.MustParseAddr("127.0.0.1")
	if listed, ok := o.zone[name]; ok {
		address = netip.MustParseAddr(listed)
	}
	m.Response, m.RecursionAvailable, m.Additionals = true, true, nil
	header := dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET}
	if question.Type == dnsmessage.TypeA && address.Is4() {
		m.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AResource{A: address.As4()}}}
	} else if question.Type == dnsmessage.TypeAAAA && address.Is6() {
		m.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AAAAResource{AAAA: address.As16()}}}
	}
	packet, _ = m.Pack()
	return packet
}

func (o *outside) note(list *[]string, name string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	*list = append(*list, name)
}

// heardOf reports whether the resolver or a web server has heard of a name that holds text, and forgets all that they have heard.
func (o *outside) heardOf(text string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	heard := slices.Concat(o.asked, o.served)
	o.asked, o.served = nil, nil
	return slices.ContainsFunc(heard, func(name string) bool { return strings.Contains(name, text) })
}
