// Package endpoint reaches a container engine's API through a [runners.Host].
package endpoint

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strings"
)

// Address is where an engine listens, with all that it takes to connect there.
type Address struct {
	// Scheme is "unix", "npipe", "tcp" or "ssh".
	Scheme     string
	User       string
	Host, Port string
	// Path is the socket or pipe; for "ssh", the socket at the far end.
	Path string
	// Identity is the file of an SSH key.
	Identity string
	TLS      TLS
}

// TLS holds the settings of a "tcp" address. Its files are optional.
type TLS struct {
	Enabled, SkipVerify bool
	CA, Cert, Key       string
}

// Socket returns the address of a Unix socket.
func Socket(path string) Address { return Address{Scheme: "unix", Path: path} }

// Pipe returns the address of a Windows pipe.
func Pipe(name string) Address { return Address{Scheme: "npipe", Path: "//./pipe/" + name} }

// Parse reads an address as DOCKER_HOST and CONTAINER_HOST hold it, or as [Address.String] wrote it.
func Parse(text string) (Address, error) {
	text = strings.TrimSpace(text)
	if path, ok := strings.CutPrefix(text, "unix:/"); ok && !strings.HasPrefix(path, "/") {
		return Socket("/" + path), nil
	}
	scheme, rest, found := strings.Cut(text, "://")
	if !found && !strings.Contains(text, "/") {
		scheme, rest = "tcp", text
	}
	switch {
	case rest == "":
	case scheme == "unix", scheme == "npipe":
		return Address{Scheme: scheme, Path: rest}, nil
	case scheme == "tcp", scheme == "ssh":
		return parseURL(scheme + "://" + rest)
	}
	return Address{}, fmt.Errorf("%q is not a unix://, npipe://, tcp:// or ssh:// address", text)
}

func parseURL(text string) (Address, error) {
	u, err := url.Parse(text)
	if err != nil {
		return Address{}, fmt.Errorf("not an address: %w", errors.Unwrap(err))
	}
	if strings.HasPrefix(u.Hostname(), "-") || strings.HasPrefix(u.User.Username(), "-") {
		return Address{}, fmt.Errorf("%q has a host or user that begins with a dash", u.Redacted())
	}
	query := u.Query()
	return Address{
		Scheme:   u.Scheme,
		User:     u.User.Username(),
		Host:     cmp.Or(u.Hostname(), "localhost"),
		Port:     u.Port(),
		Path:     strings.TrimSuffix(u.Path, "/"),
		Identity: query.Get("identity"),
		TLS: TLS{
			Enabled:    query.Has("tls"),
			SkipVerify: query.Get("tls") == "unverified",
			CA:         query.Get("ca"),
			Cert:       query.Get("cert"),
			Key:        query.Get("key"),
		},
	}, nil
}

// URL returns the address as the engines' own programs take it.
func (a Address) URL() string {
	if a.Host == "" {
		return a.Scheme + "://" + a.Path
	}
	u := url.URL{Scheme: a.Scheme, Host: strings.TrimSuffix(net.JoinHostPort(a.Host, a.Port), ":"), Path: a.Path}
	if a.User != "" {
		u.User = url.User(a.User)
	}
	return u.String()
}

// String returns the URL together with the paths of its keys and certificates.
func (a Address) String() string {
	query := url.Values{}
	for name, path := range map[string]string{"identity": a.Identity, "ca": a.TLS.CA, "cert": a.TLS.Cert, "key": a.TLS.Key} {
		if path != "" {
			query.Set(name, path)
		}
	}
	switch {
	case a.TLS.Enabled && a.TLS.SkipVerify:
		query.Set("tls", "unverified")
	case a.TLS.Enabled:
		query.Set("tls", "verified")
	case len(query) == 0:
		return a.URL()
	}
	return a.URL() + "?" + query.Encode()
}

// Distant reports whether the address names another machine.
func (a Address) Distant() bool {
	ip, err := netip.ParseAddr(a.Host)
	return a.Host != "" && a.Host != "localhost" && (err != nil || !ip.IsLoopback() && !ip.IsUnspecified())
}

// PublishHost returns where the engine's published ports answer.
func (a Address) PublishHost() string {
	if a.Distant() {
		return a.Host
	}
	return "127.0.0.1"
}
