package compose

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/cuebox/cuebox/spec/internal/source"
	"github.com/cuebox/cuebox/spec/internal/tree"
)

// Loader loads the Compose projects of one spec. The profiles of a matrix mostly
// share a project, so a result is reused where nothing that it depends on differs.
type Loader struct {
	root    source.Root
	environ []string

	mutex  sync.Mutex
	loaded map[string][]loaded
}

type loaded struct {
	result Result
	// request is what was loaded, and uses names the variables that bore on the result.
	request Request
	uses    []string
}

// NewLoader returns a loader for the repository at root, given the caller's environment.
func NewLoader(root source.Root, environ []string) *Loader {
	return &Loader{root: root, environ: environ, loaded: map[string][]loaded{}}
}

// Load returns a project that the caller may change.
func (l *Loader) Load(ctx context.Context, request Request) (Result, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	key := request.key()
	for _, earlier := range l.loaded[key] {
		if earlier.serves(request) {
			return earlier.result.clone()
		}
	}
	vars := newVariables(request, l.environ)
	result, err := load(ctx, l.root, request, vars)
	if err != nil {
		return Result{}, err
	}
	request.Env = maps.Clone(request.Env)
	l.loaded[key] = append(l.loaded[key], loaded{result, request, slices.Collect(maps.Keys(vars.uses))})
	return result.clone()
}

// key covers all that bears on a result, but for variables and the services to enable.
func (r Request) key() string {
	var key strings.Builder
	fmt.Fprint(&key, r.Discover, r.Name)
	for _, list := range [][]*tree.Node{r.Files, r.EnvFiles, r.Profiles} {
		key.WriteString((&tree.Node{Kind: tree.List, Children: list}).YAML())
	}
	// These positions show in the result.
	for _, profile := range r.Profiles {
		fmt.Fprint(&key, profile.Pos)
	}
	for _, service := range r.Overlay.Fields() {
		fmt.Fprint(&key, service.Key, service.Pos, service.YAML())
		for _, field := range service.Fields() {
			fmt.Fprint(&key, field.Pos)
		}
	}
	return key.String()
}

func (l loaded) serves(request Request) bool {
	for _, name := range l.uses {
		before, wasSet := l.request.Env[name]
		now, isSet := request.Env[name]
		if before != now || wasSet != isSet || l.request.Secrets[name] != request.Secrets[name] {
			return false
		}
	}
	return slices.Equal(l.withProfiles(l.request.Enable), l.withProfiles(request.Enable))
}

// withProfiles returns the names that are of services in some Compose profile.
func (l loaded) withProfiles(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return len(l.result.Project.Services[name].Profiles) == 0 && !slices.Contains(l.result.Disabled, name)
	})
}

func (r Result) clone() (Result, error) {
	r.Files, r.EnvFiles, r.Profiles = slices.Clone(r.Files), slices.Clone(r.EnvFiles), slices.Clone(r.Profiles)
	r.Positions = maps.Clone(r.Positions)
	var err error
	r.Project, err = r.Project.WithServicesEnabled() // with no names, a deep copy
	return r, err
}
