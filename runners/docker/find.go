package docker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/endpoint"
	"github.com/cuebox/cuebox/runners/internal/environ"
)

func advice() endpoint.Advice {
	return endpoint.Advice{
		Engine: "Docker",
		Start:  "start Docker Desktop or run `sudo systemctl start docker`",
		Permit: "join the docker group (`sudo usermod -aG docker $USER`; docker-users on Windows) and log in again",
	}
}

// find connects to the engine that the user chose or, if there is no choice, to one at a usual place.
func find(ctx context.Context, dialer endpoint.Dialer, reopen string) (*endpoint.Link, error) {
	var address endpoint.Address
	var origin endpoint.Origin
	var err error
	switch {
	case reopen != "":
		address, err = endpoint.Parse(reopen)
	case dialer.Host.Info().Remote:
		address, origin, err = chosenByLogin(dialer.Settings())
	default:
		address, origin, err = chosen(dialer.Env)
	}
	if err != nil {
		fix := "correct " + cmp.Or(origin.Name, "the address")
		return nil, endpoint.Unavailable(fix, "Docker cannot be found by %s: %v", cmp.Or(origin.Name, reopen), err)
	}
	if address.Scheme != "" {
		link, err := dialer.Connect(ctx, address)
		if err != nil {
			return nil, advice().Explain(err, origin.Name)
		}
		link.Origin = origin
		return link, nil
	}
	link, err := dialer.First(ctx, usualPlaces(dialer.Host.Info(), dialer.Settings()))
	if endpoint.Is(err, endpoint.Absent) && !dialer.Installed(ctx) {
		return nil, endpoint.Unavailable("install it (https://docs.docker.com/get-docker/), or set DOCKER_HOST", "Docker is not installed")
	}
	return link, advice().Explain(err, "")
}

// chosen returns the address that the user's settings name, if any, and the setting that names it.
func chosen(env environ.Env) (address endpoint.Address, origin endpoint.Origin, err error) {
	if host := env.Get("DOCKER_HOST"); host != "" {
		address, err = endpoint.Parse(host)
		var settings endpoint.TLS
		if verify := env.Get("DOCKER_TLS_VERIFY") != ""; verify || env.Get("DOCKER_TLS") != "" {
			settings = certificates(cmp.Or(env.Get("DOCKER_CERT_PATH"), env.DockerConfig()))
			settings.Enabled, settings.SkipVerify = true, !verify
		}
		return secured(address, settings), endpoint.Origin{Name: "DOCKER_HOST", Variable: true}, err
	}
	name, origin := env.Get("DOCKER_CONTEXT"), endpoint.Origin{Name: "DOCKER_CONTEXT", Variable: true}
	if name == "" {
		// Like docker itself, go on without a file that cannot be read.
		var config struct{ CurrentContext string }
		_ = environ.ReadJSON(env.DockerConfig("config.json"), &config)
		name, origin = config.CurrentContext, endpoint.Origin{Name: "the current `docker context`"}
	}
	if name == "" || name == "default" {
		return endpoint.Address{}, endpoint.Origin{}, nil
	}
	address, err = contextAddress(env, name)
	return address, origin, err
}

// chosenByLogin is chosen for a remote host, whose settings files are not read.
func chosenByLogin(login environ.Env) (address endpoint.Address, origin endpoint.Origin, err error) {
	if named := login.Get("DOCKER_HOST"); named != "" {
		address, err = endpoint.Parse(named)
		return secured(address, endpoint.TLS{}), endpoint.Origin{Name: "the host's DOCKER_HOST", Variable: true}, err
	}
	return address, origin, nil
}

func contextAddress(env environ.Env, name string) (endpoint.Address, error) {
	id := fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	var meta struct {
		Endpoints struct {
			Docker struct {
				Host          string
				SkipTLSVerify bool
			}
		}
	}
	if err := environ.ReadJSON(env.DockerConfig("contexts", "meta", id, "meta.json"), &meta); err != nil {
		return endpoint.Address{}, err
	}
	target := meta.Endpoints.Docker
	if target.Host == "" {
		return endpoint.Address{}, fmt.Errorf("there is no context %q", name)
	}
	address, err := endpoint.Parse(target.Host)
	settings := certificates(env.DockerConfig("contexts", "tls", id, "docker"))
	settings.SkipVerify = target.SkipTLSVerify
	settings.Enabled = settings != endpoint.TLS{}
	return secured(address, settings), err
}

// certificates returns those of Docker's three TLS files that dir holds.
func certificates(dir string) endpoint.TLS {
	present := func(name string) string {
		path, err := filepath.Abs(filepath.Join(dir, name))
		if _, statErr := os.Stat(path); err != nil || statErr != nil || dir == "" {
			return ""
		}
		return path
	}
	return endpoint.TLS{CA: present("ca.pem"), Cert: present("cert.pem"), Key: present("key.pem")}
}

// secured completes a TCP address with its TLS settings and the port that goes with them.
func secured(address endpoint.Address, settings endpoint.TLS) endpoint.Address {
	if address.Scheme != "tcp" {
		return address
	}
	address.TLS = settings
	if settings.Enabled {
		address.Port = cmp.Or(address.Port, "2376")
	}
	address.Port = cmp.Or(address.Port, "2375")
	return address
}

func usualPlaces(host runners.HostInfo, env environ.Env) []endpoint.Address {
	if host.OS == "windows" {
		return []endpoint.Address{endpoint.Pipe("docker_engine"), endpoint.Pipe("dockerDesktopLinuxEngine")}
	}
	runtimeDir := env.Get("XDG_RUNTIME_DIR")
	if host.Remote {
		env = nil // Docker Desktop is for the machine that one sits at.
	}
	var places []endpoint.Address
	for _, path := range []string{
		"/var/run/docker.sock",
		cmp.Or(strings.TrimSuffix(runtimeDir, "/"), fmt.Sprintf("/run/user/%d", host.UID)) + "/docker.sock",
		env.Home(".docker", "run", "docker.sock"),
		env.Home(".docker", "desktop", "docker.sock"),
	} {
		if path != "" {
			places = append(places, endpoint.Socket(path))
		}
	}
	return places
}

// clientEnv returns the variables that point docker and compose at address.
func clientEnv(address endpoint.Address) []string {
	env := []string{"DOCKER_HOST=" + address.URL()}
	if file := cmp.Or(address.TLS.CA, address.TLS.Cert); file != "" {
		env = append(env, "DOCKER_CERT_PATH="+filepath.Dir(file))
	}
	switch {
	case address.TLS.SkipVerify:
		env = append(env, "DOCKER_TLS=1")
	case address.TLS.Enabled:
		env = append(env, "DOCKER_TLS_VERIFY=1")
	}
	return env
}
