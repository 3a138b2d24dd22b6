package testbed

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// Engine is a running container engine. Tests share it, so each removes only what it made.
type Engine struct {
	Name     string // docker, docker28, podman4, podman5 or rootless
	Kind     string // "docker" or "podman"
	Socket   string // path of the API's Unix socket
	Rootless bool
	UID, GID int // who owns a rootless engine
}

// Env returns the variables that point cuebox, and the engine's own CLI, at this engine.
func (e Engine) Env() []string {
	if e.Kind == "docker" {
		return []string{"DOCKER_HOST=unix://" + e.Socket}
	}
	return []string{"CONTAINER_HOST=unix://" + e.Socket}
}

// Engines returns the engines that CUEBOX_TEST_ENGINES names, separated by commas or spaces.
func Engines(t testing.TB) []Engine {
	t.Helper()
	names := strings.Fields(strings.ReplaceAll(setting(t, "CUEBOX_TEST_ENGINES"), ",", " "))
	if len(names) == 0 {
		Missing(t, "CUEBOX_TEST_ENGINES names no engine")
	}
	engines := make([]Engine, len(names))
	for i, name := range names {
		engine, err := lookUp(name)
		if err != nil {
			t.Fatalf("CUEBOX_TEST_ENGINES: %v", err)
		}
		engines[i] = engine
	}
	return engines
}

// Distant returns a Docker 28 that behaves like an engine on another machine: it has its own network, processes
// and root, so it sees neither our files nor our loopback, nor the registries. It holds every stand-in image.
func Distant(t testing.TB) Engine {
	t.Helper()
	return Engine{Name: "distant", Kind: "docker", Socket: setting(t, "CUEBOX_TEST_DISTANT_SOCKET")}
}

// Each runs f on every engine, in a subtest named after it.
func Each(t *testing.T, f func(*testing.T, Engine)) {
	t.Helper()
	for _, engine := range Engines(t) {
		t.Run(engine.Name, func(t *testing.T) { f(t, engine) })
	}
}

func lookUp(name string) (Engine, error) {
	engine := Engine{Name: name, Kind: "podman"}
	switch name {
	case "docker", "docker28":
		engine.Kind = "docker"
	case "podman4", "podman5":
	case "rootless":
		engine.Rootless = true
		if _, err := fmt.Sscanf(os.Getenv("CUEBOX_TEST_ROOTLESS_OWNER"), "%d:%d", &engine.UID, &engine.GID); err != nil {
			return Engine{}, fmt.Errorf("rootless needs CUEBOX_TEST_ROOTLESS_OWNER=UID:GID: %w", err)
		}
	default:
		return Engine{}, fmt.Errorf("unknown engine %q: use docker, docker28, podman4, podman5 or rootless", name)
	}
	variable := "CUEBOX_TEST_" + strings.ToUpper(name) + "_SOCKET"
	if engine.Socket = os.Getenv(variable); engine.Socket == "" {
		return Engine{}, fmt.Errorf("%s needs %s, the path of its socket", name, variable)
	}
	return engine, nil
}
