package podman

import (
	"cmp"
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/endpoint"
	"github.com/cuebox/cuebox/runners/internal/engineapi"
	"github.com/cuebox/cuebox/runners/internal/environ"
)

const (
	// idleSeconds is how long the service stays for the next run. Containers do not need it.
	idleSeconds  = "10"
	startTimeout = time.Minute
	// maxSocketPath is what fits a sockaddr_un on Linux.
	maxSocketPath = 107
)

//go:embed service.sh
var serviceScript string

// service is the API service that is started where Podman is installed and no socket answers.
type service struct {
	dialer endpoint.Dialer
	// dir is its working folder on the host, or empty if there is no place for one.
	dir, socket string
}

func newService(dialer endpoint.Dialer, stateDir string) service {
	host := dialer.Host.Info()
	s := service{dialer: dialer}
	switch login := environ.Env(host.Login); {
	case host.Remote && path.IsAbs(login.Get("XDG_STATE_HOME")):
		s.dir = path.Join(login.Get("XDG_STATE_HOME"), "cuebox/podman")
	case host.Remote && login.Get("HOME") != "":
		s.dir = path.Join(login.Get("HOME"), ".local/state/cuebox/podman")
	case !host.Remote && stateDir != "":
		s.dir, _ = filepath.Abs(filepath.Join(stateDir, "podman"))
	}
	if s.dir == "" {
		return s
	}
	// Podman reads the path as a URL.
	if s.socket = s.dir + "/api.sock"; len(s.socket) > maxSocketPath || strings.ContainsAny(s.socket, "%#?") {
		s.socket = fmt.Sprintf("/tmp/cuebox-%d/podman-%s.sock", host.UID, s.key())
	}
	return s
}

func (s service) key() string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(s.dir))) }

func (s service) address() endpoint.Address { return endpoint.Socket(s.socket) }

// connect reaches the service, which one of the runs that want it starts if need be.
func (s service) connect(ctx context.Context, noStart bool) (*endpoint.Link, error) {
	advice := advice(s.dialer.Host.Info())
	link, err := s.ping(ctx)
	if err == nil || ctx.Err() != nil || endpoint.Is(err, endpoint.Hung) {
		return link, advice.Explain(err, "")
	}
	if noStart {
		return nil, &runners.UnavailableError{Reason: "Podman is installed, and its service is not running", Fix: "none is needed: a run starts it", Dormant: true}
	}
	limited, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if link, err = s.startOnce(limited); err != nil {
		return nil, cmp.Or(ctx.Err(), endpoint.Unavailable("run `podman info` and fix what it reports", "Podman's service did not start: %v", err))
	}
	return link, nil
}

func (s service) ping(ctx context.Context) (*endpoint.Link, error) {
	// Under /tmp, anyone could have put a socket there first.
	if dir := path.Dir(s.socket); dir != s.dir {
		if err := endpoint.Script(ctx, s.dialer.Host, nil, `[ -O "$1" ] && [ ! -L "$1" ]`, dir); err != nil {
			return nil, err
		}
	}
	return s.dialer.Connect(ctx, s.address())
}

func (s service) startOnce(ctx context.Context) (*endpoint.Link, error) {
	host := s.dialer.Host
	lock, err := host.Lock(ctx, "podman-service-"+s.key())
	for errors.Is(err, runners.ErrConflict) && engineapi.Pause(ctx, 20*time.Millisecond) {
		lock, err = host.Lock(ctx, "podman-service-"+s.key())
	}
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	if link, err := s.ping(ctx); err == nil {
		return link, nil
	}
	if err := endpoint.Script(ctx, host, s.env(), strings.ReplaceAll(serviceScript, "\r", ""), s.dir, s.socket, idleSeconds); err != nil {
		return nil, err
	}
	var link *endpoint.Link
	err = engineapi.Retry(ctx, func(err error) bool { return endpoint.Is(err, endpoint.Refused) }, func() (err error) {
		link, err = s.dialer.Connect(ctx, s.address())
		return err
	})
	return link, err
}

// env holds what configures Podman, and none of the caller's secrets: the service outlives the run.
func (s service) env() []string {
	return s.dialer.Settings().Filter(func(name string) bool {
		family, _, _ := strings.Cut(name, "_")
		return strings.HasSuffix(strings.ToUpper(name), "_PROXY") || name == "REGISTRY_AUTH_FILE" ||
			slices.Contains([]string{"PATH", "HOME", "XDG", "DBUS", "CONTAINERS", "PODMAN", "BUILDAH", "STORAGE", "SSL"}, family)
	})
}

// lease keeps the service from counting as idle, with a request whose body never comes.
// Unlike a heartbeat, that holds while this process is suspended, and ends with it.
func lease(ctx context.Context, link *endpoint.Link) (io.Closer, error) {
	var held io.Closer
	err := endpoint.Bounded(ctx, link.Address, func(ctx context.Context) error {
		conn, err := link.Dial(ctx)
		if err != nil {
			return err
		}
		held = conn
		_, err = io.WriteString(conn, "GET /_ping HTTP/1.1\r\nHost: d\r\nContent-Length: 1\r\n\r\n")
		return err
	})
	return held, err
}
