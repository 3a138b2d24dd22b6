// Package ssh is the [runners.Host] for a Linux machine that the system's ssh can log in to.
//
// Aliases, jump hosts, agents and known_hosts are ssh's business, and work as they do in a terminal.
package ssh

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/posix"
)

// loginTimeout bounds a login. ssh's own timeouts do not cover a far shell that is alive and never answers.
const loginTimeout = time.Minute

// Options says where to log in.
type Options struct {
	// Host is anything that ssh takes: an alias, a name, user@name or ssh://user@name:port.
	Host string
	// User and Key, a file, override ssh's configuration if they are set.
	User, Key string
	// StateDir is the local folder in which the host remembers what it has pushed.
	StateDir string
	// Environ is the caller's environment, which ssh gets and the far end does not.
	// Its CUEBOX_SSH_CONFIG names a file to use in place of ~/.ssh/config.
	Environ []string
}

type host struct {
	*posix.Host
	// master is nil where ssh cannot share a connection, as on Windows.
	master *master
}

// Open logs in. If it cannot, the error is a [runners.UnavailableError].
func Open(ctx context.Context, options Options) (runners.Host, error) {
	c, err := newClient(options)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	h, err := open(ctx, c)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, &runners.UnavailableError{
			Reason: fmt.Sprintf("the login to %s does not get as far as a shell", c),
			Fix:    fmt.Sprintf("check that `echo true | ssh %s /bin/sh` returns; a start-up file there must not read input or exec another shell", c),
		}
	}
	return h, err
}

func open(ctx context.Context, c *client) (_ runners.Host, err error) {
	h := &host{}
	if c.socket != "" {
		h.master = &master{client: c}
		if _, err := h.master.connect(ctx); err != nil {
			return nil, err
		}
	}
	if h.Host, err = posix.Open(ctx, c, c.options.StateDir); err != nil {
		return nil, errors.Join(err, h.closeMaster())
	}
	return h, nil
}

func (h *host) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	if h.master != nil {
		// Where sshd forbids tunnels, a program at the far end can still connect.
		if conn, err := h.master.dial(ctx, network, address); !errors.Is(err, errNoTunnels) {
			return conn, err
		}
	}
	return h.Host.Dial(ctx, network, address)
}

func (h *host) Close() error { return errors.Join(h.Host.Close(), h.closeMaster()) }

func (h *host) closeMaster() error {
	if h.master == nil {
		return nil
	}
	return h.master.close()
}
