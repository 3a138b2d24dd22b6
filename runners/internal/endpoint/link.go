package endpoint

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/environ"
)

// How long an engine may take over a ping, and over describing itself, for which Podman runs several programs.
const (
	pingPatience = 10 * time.Second
	infoPatience = time.Minute
)

// Dialer connects to engines of one kind.
type Dialer struct {
	Host runners.Host
	// Env is the caller's environment.
	Env environ.Env
	// Program is the engine's client: "docker" or "podman".
	Program string
}

// Settings returns the variables that say where the host's engines are and how they are configured:
// the caller's, or on a remote host those of the login there.
func (d Dialer) Settings() environ.Env {
	if host := d.Host.Info(); host.Remote {
		return host.Login
	}
	return d.Env
}

// Link is the way to an engine that has answered.
type Link struct {
	Address Address
	// Dial opens a connection that is ready for plain HTTP.
	Dial func(context.Context) (net.Conn, error)
	// DialHTTP2 is like Dial, for HTTP/2.
	DialHTTP2 func(context.Context) (net.Conn, error)
	Transport *http.Transport
	// PodmanVersion is empty unless the engine is Podman.
	PodmanVersion string
	// Origin is the setting that names the address, if any.
	Origin Origin
}

// Origin is a setting that names an engine.
type Origin struct {
	Name string
	// Variable is set for a variable. Other settings are in files, which installers write too.
	Variable bool
}

// FoundBy says why the link leads where it does.
func (l *Link) FoundBy() string {
	switch {
	case l.Origin.Variable:
		return l.Origin.Name + " is set"
	case l.Origin.Name != "":
		return "it is " + l.Origin.Name
	}
	return "it answers at " + l.Address.URL()
}

// Connect pings the engine at address. It fails with a [*ConnectError], or with ctx's error.
func (d Dialer) Connect(ctx context.Context, address Address) (*Link, error) {
	link := &Link{Address: address, Dial: func(ctx context.Context) (net.Conn, error) { return d.dial(ctx, address) }}
	link.DialHTTP2 = func(ctx context.Context) (net.Conn, error) { return d.dial(ctx, address, "h2") }
	link.Transport = &http.Transport{
		DialContext:        func(ctx context.Context, _, _ string) (net.Conn, error) { return link.Dial(ctx) },
		DisableCompression: true,
		// A TLS setting, which HTTP/2 would add to a copy, makes the Docker client dial by itself.
		TLSNextProto:        map[string]func(string, *tls.Conn) http.RoundTripper{},
		MaxIdleConnsPerHost: 16,
		// Podman's socket unit hangs up after ten seconds, and a request that meets that cannot be sent again.
		IdleConnTimeout: 8 * time.Second,
	}
	if err := bounded(ctx, address, pingPatience, link.ping); err != nil {
		link.Transport.CloseIdleConnections()
		return nil, err
	}
	return link, nil
}

// Bounded puts one of the first questions to an engine. It fails with a [*ConnectError], or with ctx's error.
func Bounded(ctx context.Context, address Address, ask func(context.Context) error) error {
	return bounded(ctx, address, infoPatience, ask)
}

func bounded(ctx context.Context, address Address, patience time.Duration, ask func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	switch err := ask(limited); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case limited.Err() != nil:
		return &ConnectError{Address: address, Cause: Hung, Err: fmt.Errorf("did not answer within %s", patience)}
	default:
		return &ConnectError{Address: address, Cause: causeOf(err), Err: err}
	}
}

func (l *Link) ping(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://d/_ping", nil)
	if err != nil {
		return err
	}
	response, err := l.Transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 200))
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK || response.Header.Get("Api-Version") == "" {
		return fmt.Errorf("the answer is not an engine's: %s %q", response.Status, strings.TrimSpace(string(body)))
	}
	l.PodmanVersion = response.Header.Get("Libpod-Api-Version")
	return nil
}

func (d Dialer) dial(ctx context.Context, address Address, protocols ...string) (net.Conn, error) {
	switch address.Scheme {
	case "ssh":
		return d.dialSSH(ctx, address)
	case "npipe":
		return d.Host.Dial(ctx, "npipe", strings.ReplaceAll(address.Path, "/", `\`))
	case "unix":
		return d.Host.Dial(ctx, "unix", address.Path)
	}
	conn, err := d.Host.Dial(ctx, "tcp", net.JoinHostPort(address.Host, address.Port))
	if err != nil || !address.TLS.Enabled {
		return conn, err
	}
	config, err := address.TLS.config(address.Host)
	if err != nil {
		conn.Close()
		return nil, err
	}
	config.NextProtos = protocols
	return tls.Client(conn, config), nil
}

func (t TLS) config(server string) (*tls.Config, error) {
	config := &tls.Config{ServerName: server, InsecureSkipVerify: t.SkipVerify}
	if t.CA != "" {
		pem, err := os.ReadFile(t.CA)
		config.RootCAs = x509.NewCertPool()
		if err != nil || !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("no certificate can be read from %s", t.CA)
		}
	}
	if t.Cert != "" {
		pair, err := tls.LoadX509KeyPair(t.Cert, t.Key)
		if err != nil {
			return nil, fmt.Errorf("no key pair can be read from %s and %s", t.Cert, t.Key)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
