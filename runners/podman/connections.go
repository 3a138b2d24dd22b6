package podman

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/cuebox/cuebox/runners/internal/endpoint"
	"github.com/cuebox/cuebox/runners/internal/environ"
)

// connection is an entry of `podman system connection list`.
type connection struct {
	URI       string `toml:"uri"`
	Identity  string `toml:"identity"`
	IsMachine bool   `toml:"is_machine"`
	TLSCA     string `toml:"tls_ca"`
	TLSCert   string `toml:"tls_cert"`
	TLSKey    string `toml:"tls_key"`
	name      string
}

// loadConnection returns the named connection or, without a name, the default one if there is any.
// Podman 5 keeps them in a file of their own, and Podman 4 in containers.conf.
func loadConnection(env environ.Env, name string) (connection, error) {
	var current struct {
		Connection struct {
			Default     string
			Connections map[string]connection
		}
	}
	if err := environ.ReadJSON(cmp.Or(env.Get("PODMAN_CONNECTIONS_CONF"), env.PodmanConfig("podman-connections.json")), &current); err != nil {
		return connection{}, err
	}
	var older struct {
		Engine struct {
			Default     string                `toml:"active_service"`
			Connections map[string]connection `toml:"service_destinations"`
		} `toml:"engine"`
	}
	path := cmp.Or(env.Get("CONTAINERS_CONF"), env.PodmanConfig("containers.conf"))
	if _, err := toml.DecodeFile(path, &older); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return connection{}, fmt.Errorf("%s: %w", path, err)
	}
	name = cmp.Or(name, current.Connection.Default, older.Engine.Default)
	found := cmp.Or(current.Connection.Connections[name], older.Engine.Connections[name])
	if name != "" && found.URI == "" {
		return connection{}, fmt.Errorf("there is no connection %q", name)
	}
	found.name = name
	return found, nil
}

// places returns where the connection's engine answers. A machine's own connection is
// by SSH with an unchecked host key, so the socket that it forwards is used instead.
func (c connection) places(system string, env environ.Env) ([]endpoint.Address, error) {
	if c.IsMachine {
		return machinePlaces(system, env, strings.TrimSuffix(c.name, "-root")), nil
	}
	address, err := endpoint.Parse(c.URI)
	switch {
	case address.Scheme == "ssh":
		address.Identity = c.Identity
	case address.Scheme == "tcp" && (c.TLSCA != "" || c.TLSCert != ""):
		address.TLS = endpoint.TLS{Enabled: true, CA: c.TLSCA, Cert: c.TLSCert, Key: c.TLSKey}
	}
	return []endpoint.Address{address}, err
}
