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

	mutex    sync.Mutex
	families map[string]*family
}

// family holds the projects whose requests have one key.
type family struct {
	// first makes the others wait for the first load, which mostly serves them too.
	first  sync.Once
	loaded []loaded
}

type loaded struct {
	result Result
	// request is what was loaded, and uses names the variables that bore on the result.
	request Request
	uses    []string
}

// NewLoader returns a loader for the repository at root, given the caller's environment.
func NewLoader(root source.Root, environ []string) *Loader {
	return &Loader{root: root, environ: environ, families: map[string]*family{}}
}

// Load returns a project that the caller may change. Different projects load side by side.
func (l *Loader) Load(ctx context.Context, request Request) (Result, error) {
	f := l.family(request.key())
	provide := sync.OnceValues(func() (Result, error) { return l.provide(ctx, f, request) })
	f.first.Do(func() { _, _ = provide() })
	result, err := provide()
	if err != nil {
		return Result{}, err
	}
	return result.clone()
}

func (l *Loader) family(key string) *family {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.families[key] == nil {
		l.families[key] = &family{}
	}
	return l.families[key]
}

func (l *Loader) provide(ctx context.Context, f *family, request Request) (Result, error) {
	l.mutex.Lock()
	known := f.loaded
	l.mutex.Unlock()
	for _, earlier := range known {
		if earlier.serves(request) {
			return earlier.result, nil
		}
	}
	fresh, err := load(ctx, l.root, l.environ, request)
	if err == nil {
		l.mutex.Lock()
		defer l.mutex.Unlock()
		f.loaded = append(f.loaded, fresh)
	}
	return fresh.result, err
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
	r.Positions, r.OnDemand = maps.Clone(r.Positions), slices.Clone(r.OnDemand)
	var err error
	r.Project, err = r.Project.WithServicesEnabled() // with no names, a deep copy
	return r, err
}
