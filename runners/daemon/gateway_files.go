package daemon

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/carry"
	"github.com/cuebox/cuebox/runners/internal/gateway"
)

// gatewayRecord is a network that has a gateway.
type gatewayRecord struct {
	Subnet netip.Prefix      `json:"subnet"`
	Rules  runners.HostRules `json:"rules"`
}

func (r gatewayRecord) address() netip.Addr { return gateway.Address(runners.GatewayRange(r.Subnet)) }

// gatewayFiles is the folder in which a sandbox tells its gateways, and later programs, of its networks and containers.
type gatewayFiles string

func gatewayFilesIn(scratch string) gatewayFiles {
	return gatewayFiles(filepath.Join(scratch, "gateways"))
}

func (f gatewayFiles) network(name string) carry.File[gatewayRecord] {
	return carry.File[gatewayRecord](filepath.Join(string(f), name+".network"))
}

func (f gatewayFiles) container(name string) carry.File[runners.Networking] {
	return carry.File[runners.Networking](filepath.Join(string(f), name+".container"))
}

// list returns the names of the networks or the containers.
func (f gatewayFiles) list(kind runners.Kind) (names []string) {
	entries, _ := os.ReadDir(string(f)) // Most sandboxes have no such folder.
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), "."+string(kind)); ok {
			names = append(names, name)
		}
	}
	return names
}

// withSocket gives use a path to a gateway's socket that is short enough for one, wherever the folder lies.
func withSocket[Socket any](f gatewayFiles, network string, use func(path string) (Socket, error)) (none Socket, err error) {
	folder, err := os.Open(string(f))
	if err != nil {
		return none, err
	}
	defer folder.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%.8x.sock", folder.Fd(), sha256.Sum256([]byte(network))))
}

// question is what a program wants of a gateway's process.
type question string

const (
	askAlive    question = "alive"
	askRequests question = "requests"
	askSocket   question = "socket"
)

// call puts a question to the process of a network's gateway.
func (f gatewayFiles) call(ctx context.Context, network string, asked question) (*net.UnixConn, error) {
	conn, err := withSocket(f, network, func(path string) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", path) })
	if err != nil {
		return nil, err
	}
	if err := errors.Join(conn.SetDeadline(time.Now().Add(enginePatience)), json.NewEncoder(conn).Encode(asked)); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn.(*net.UnixConn), nil
}

// dialFromGateway connects to a container on a network where the host has no address, and only the gateway has.
func (p place) dialFromGateway(ctx context.Context, network, address string) (net.Conn, error) {
	lender, err := p.gatewayFiles.call(ctx, network, askSocket)
	if err != nil {
		return nil, fmt.Errorf("reach the network's gateway: %w", err)
	}
	defer lender.Close()
	return p.gatewayHost.DialLent(ctx, lender, address)
}
