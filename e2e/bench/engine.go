package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"

	"github.com/cuebox/cuebox/e2e/testbed"
)

// engine is one of the testbed's engines, spoken to in plain HTTP with none of cuebox's code.
type engine struct {
	testbed.Engine
	dialect
	title  string
	client *http.Client
}

func findEngine(ctx context.Context, name string) (*engine, error) {
	variable := "CUEBOX_TEST_" + strings.ToUpper(name) + "_SOCKET"
	e := &engine{Engine: testbed.Engine{Name: name, Kind: "podman", Socket: os.Getenv(variable)}, dialect: libpod{}, title: "Podman"}
	if e.Socket == "" {
		return nil, fmt.Errorf("the engine %s needs %s: start the testbed, or choose others with -engines", name, variable)
	}
	if strings.HasPrefix(name, "docker") || name == "distant" {
		e.Kind, e.dialect, e.title = "docker", moby{}, "Docker"
	}
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", e.Socket)
	}
	e.client = &http.Client{Transport: &http.Transport{DialContext: dial, MaxIdleConnsPerHost: maxChanges}}
	var about struct{ Version string }
	err := e.call(ctx, "GET /version", nil, &about)
	version, _, _ := strings.Cut(about.Version, "+")
	e.title += " " + version
	return e, err
}

// object is a request's body. The benchmark only ever writes these.
type object = map[string]any

// call makes a request such as "GET /version", reads the answer to its end, and decodes it unless result is nil.
func (e *engine) call(ctx context.Context, request string, body object, result any) error {
	var encoded bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&encoded).Encode(body); err != nil {
			return err
		}
	}
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(ctx, method, "http://engine"+e.prefix()+path, &encoded)
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	response, err := e.client.Do(req)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	switch {
	case response.StatusCode >= http.StatusBadRequest:
		return fmt.Errorf("%s: %s: %s", e.Name, request, answer)
	case result != nil && err == nil:
		return json.Unmarshal(answer, result)
	case errors.Is(err, syscall.ECONNRESET): // how Podman may end an exec's stream
		return nil
	}
	return err
}

// A dialect is what differs between Docker's API and Podman's own.
type dialect interface {
	prefix() string
	network(name string) object
	// networks is the path that lists them.
	networks() string
	container(network, name string, s service) object
	// removal is the query that kills a container at once, and takes its anonymous volumes too.
	removal() string
}

type moby struct{}

func (moby) prefix() string             { return "" }
func (moby) networks() string           { return "/networks" }
func (moby) removal() string            { return "?force=true&v=true" }
func (moby) network(name string) object { return object{"Name": name} }

func (moby) container(network, _ string, s service) object {
	host, exposed := object{"NetworkMode": network}, object{}
	var env, binds []string
	for name, value := range s.env {
		env = append(env, name+"="+value)
	}
	for target, source := range s.mounts {
		binds = append(binds, source+":"+target+":ro")
	}
	if s.published {
		exposed["80/tcp"], host["PortBindings"] = object{}, object{"80/tcp": []object{{"HostIp": "127.0.0.1"}}}
	}
	host["Binds"] = binds
	return object{
		"Image": s.image, "Cmd": s.command, "Hostname": s.name, "Env": env, "ExposedPorts": exposed, "HostConfig": host,
		"NetworkingConfig": object{"EndpointsConfig": object{network: object{"Aliases": []string{s.name}}}},
	}
}

type libpod struct{}

func (libpod) prefix() string   { return "/v4.0.0/libpod" }
func (libpod) networks() string { return "/networks/json" }
func (libpod) removal() string  { return "?force=true&timeout=0&v=true&volumes=true" }

func (libpod) network(name string) object {
	return object{"name": name, "network_interface": name, "dns_enabled": true}
}

func (libpod) container(network, name string, s service) object {
	var mounts, ports []object
	for target, source := range s.mounts {
		mounts = append(mounts, object{"type": "bind", "source": source, "destination": target, "options": []string{"ro", "rbind"}})
	}
	if s.published {
		ports = []object{{"host_ip": "127.0.0.1", "container_port": 80}}
	}
	return object{
		"name": name, "image": s.image, "command": s.command, "hostname": s.name, "env": s.env, "mounts": mounts, "portmappings": ports,
		"netns": object{"nsmode": "bridge"}, "Networks": object{network: object{"aliases": []string{s.name}}},
	}
}
