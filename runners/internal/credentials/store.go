// Package credentials finds the user's registry logins where docker and podman keep them.
package credentials

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/moby/moby/api/types/registry"

	"github.com/cuebox/cuebox/runners/internal/environ"
)

// Docker Hub goes by one name in image references, and by another in Docker's settings.
const (
	hub       = "docker.io"
	hubServer = "https://index.docker.io/v1/"
)

// Store reads its files afresh for each question, so a new login counts at once.
type Store struct {
	env   environ.Env
	paths []string
}

// ForDocker returns a store that prefers Docker's logins to Podman's.
func ForDocker(env environ.Env) Store {
	return Store{env, append([]string{env.DockerConfig("config.json")}, podmanPaths(env)...)}
}

// ForPodman returns a store that prefers Podman's logins to Docker's.
func ForPodman(env environ.Env) Store {
	return Store{env, append(podmanPaths(env), env.DockerConfig("config.json"))}
}

func podmanPaths(env environ.Env) []string {
	return []string{
		env.Get("REGISTRY_AUTH_FILE"),
		cmp.Or(env.Under("XDG_RUNTIME_DIR", "containers", "auth.json"), fmt.Sprintf("/run/containers/%d/auth.json", os.Getuid())),
		env.PodmanConfig("auth.json"),
		env.Home(".config", "containers", "auth.json"),
	}
}

// file is the part that config.json and auth.json have in common.
type file struct {
	Auths       map[string]registry.AuthConfig `json:"auths"`
	CredHelpers map[string]string              `json:"credHelpers"`
	CredsStore  string                         `json:"credsStore"`
}

// Lookup returns the login for a registry, or for a repository given with its registry.
// The error tells what could not be consulted: it matters only if the registry then refuses.
func (s Store) Lookup(ctx context.Context, repository string) (registry.AuthConfig, error) {
	files, problems := s.read()
	repository = normalize(repository)
	for _, f := range files {
		login, err := s.lookupIn(ctx, f, repository)
		if login.Password != "" || login.IdentityToken != "" || login.RegistryToken != "" {
			login.ServerAddress = serverOf(repository)
			return login, nil
		}
		problems = errors.Join(problems, err)
	}
	return registry.AuthConfig{}, problems
}

// All returns every login by its server, for a builder that cannot ask when it needs one.
func (s Store) All(ctx context.Context) map[string]registry.AuthConfig {
	files, _ := s.read()
	names := map[string]bool{}
	for _, f := range files {
		for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(f.Auths)), maps.Keys(f.CredHelpers)) {
			names[normalize(key)] = true
		}
	}
	logins := map[string]registry.AuthConfig{}
	var mu sync.Mutex
	var wg sync.WaitGroup
	for name := range names {
		wg.Go(func() {
			login, _ := s.Lookup(ctx, name)
			if name == hub {
				name = hubServer
			}
			mu.Lock()
			defer mu.Unlock()
			if login.ServerAddress != "" {
				logins[name] = login
			}
		})
	}
	wg.Wait()
	return logins
}

// Header encodes logins for the X-Registry-Auth and X-Registry-Config headers.
func Header[T registry.AuthConfig | map[string]registry.AuthConfig](logins T) string {
	encoded, _ := json.Marshal(logins) // Strings always encode.
	return base64.URLEncoding.EncodeToString(encoded)
}

func (s Store) read() (files []file, problems error) {
	if inline := s.env.Get("DOCKER_AUTH_CONFIG"); inline != "" {
		var f file
		if json.Unmarshal([]byte(inline), &f) != nil {
			problems = errors.New("DOCKER_AUTH_CONFIG is not valid JSON")
		}
		files = append(files, f)
	}
	for _, path := range slices.Compact(slices.Clone(s.paths)) {
		if _, err := os.Stat(path); err != nil {
			continue // a rootful Podman closes /run/containers to other users
		}
		var f file
		problems = errors.Join(problems, environ.ReadJSON(path, &f))
		files = append(files, f)
	}
	return files, problems
}

func (s Store) lookupIn(ctx context.Context, f file, repository string) (registry.AuthConfig, error) {
	host, _, _ := strings.Cut(repository, "/")
	helper, _ := closest(f.CredHelpers, host)
	var problem error
	if helper = cmp.Or(helper, f.CredsStore); helper != "" {
		var login registry.AuthConfig
		if login, problem = askHelper(ctx, s.env, helper, serverOf(host)); login != (registry.AuthConfig{}) {
			return login, nil
		}
	}
	login, key := closest(f.Auths, repository)
	if login.Auth == "" {
		return login, problem
	}
	pair, err := base64.StdEncoding.DecodeString(login.Auth)
	if err != nil {
		return registry.AuthConfig{}, fmt.Errorf("the saved login for %s is damaged", key)
	}
	login.Auth = ""
	login.Username, login.Password, _ = strings.Cut(string(pair), ":")
	return login, problem
}

// closest returns the entry for the longest leading part of repository.
func closest[T any](entries map[string]T, repository string) (entry T, found string) {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if name := normalize(key); len(name) > len(found) && strings.HasPrefix(repository+"/", name+"/") {
			entry, found = entries[key], name
		}
	}
	return entry, found
}

// normalize turns a key into a registry with an optional namespace. A URL stands for its whole registry.
func normalize(key string) string {
	if _, rest, isURL := strings.Cut(key, "://"); isURL {
		key, _, _ = strings.Cut(rest, "/")
	}
	if key == "index.docker.io" || key == "registry-1.docker.io" {
		return hub
	}
	return strings.TrimSuffix(key, "/")
}

func serverOf(repository string) string {
	if host, _, _ := strings.Cut(repository, "/"); host != hub {
		return host
	}
	return hubServer
}
