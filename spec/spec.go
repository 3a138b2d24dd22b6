// Package spec reads a repository's spec, in CUE, YAML or JSON, or its e2e.yml
// or Compose file, and turns each profile into plain, checked Go values.
//
// [Load] evaluates a spec, and [Spec.Profile] resolves one of its profiles. A field of a
// [Profile] that has no comment means what the field of that name means in a spec:
// `cuebox schema` describes each.
package spec

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/cuebox/cuebox/spec/internal/compose"
	"github.com/cuebox/cuebox/spec/internal/shape"
	"github.com/cuebox/cuebox/spec/internal/source"
	"github.com/cuebox/cuebox/spec/internal/tree"
)

// Options says which spec to load and what the command line adds to it.
type Options struct {
	// File is the spec, relative to the working folder or else to the repository.
	// If it is empty, the usual names are tried.
	File string
	// Inputs holds NAME=VALUE pairs for the inputs that a CUE spec declares.
	Inputs []string
	// Sets holds PATH=VALUE pairs, which are laid over a profile as a last child.
	Sets []string
	// Environ is the caller's environment. The process's own is never read.
	Environ []string
	// Command replaces the validate steps with one host step named "command".
	Command *Run
	// Builtin is the profile that will be asked for. If it is a built-in and there is a Command, no spec is needed.
	Builtin string
	// ProvisionOnly allows a profile that has nothing to validate.
	ProvisionOnly bool
	// Runners holds the names that a profile's runners may use besides the schema's: those of the program's own runners.
	Runners []string
}

// Spec is an evaluated spec. It is safe for concurrent use. It does not follow
// changes to the files: load it again for that.
type Spec struct {
	root     source.Root
	options  Options
	document document
	names    []string
	profiles map[string]*tree.Node
	settings []setting
	compose  *compose.Loader
	lock     *Lock

	mutex    sync.Mutex
	lineages map[string]lineage
}

// Load finds and evaluates the spec of the repository at dir. Mistakes are
// [Problems]; those within a profile are left for [Spec.Profile] to report.
//
// CUE and Compose cannot be interrupted. After an evaluation is cancelled or refused for
// running away, it goes on in the background, and the program should end.
func Load(ctx context.Context, dir string, opts Options) (*Spec, error) {
	root, err := openRoot(dir)
	if err != nil {
		return nil, err
	}
	path, err := findSpec(root, opts)
	if err != nil {
		return nil, err
	}
	if path == "" {
		return load(root, path, opts)
	}
	return source.Bounded(ctx, root.Name(path), func() (*Spec, error) { return load(root, path, opts) })
}

// load reads the spec at path or, if that is empty, makes the one that a Compose file stands for.
func load(root source.Root, path string, opts Options) (*Spec, error) {
	doc, err := readDocument(root, path, opts)
	if err != nil {
		return nil, err
	}
	s := &Spec{
		root: root, options: opts, document: doc, compose: compose.NewLoader(root, opts.Environ),
		profiles: map[string]*tree.Node{}, lineages: map[string]lineage{},
	}
	problems := s.readTopLevel()
	if err := s.checkSize(); err != nil {
		return nil, err
	}
	if s.lock, err = readLock(root); err != nil {
		source.Add(&problems, Position{File: LockFile}, "", err)
	}
	for _, pair := range opts.Sets {
		if set, err := s.parseSetting(pair); err != nil {
			source.Add(&problems, Position{File: setFlag}, "", err)
		} else {
			s.settings = append(s.settings, set)
		}
	}
	if len(problems) == 0 {
		return s, nil
	}
	// No profile can be asked for now, so this is the only chance to show their mistakes too.
	for _, name := range s.names {
		problems = append(problems, s.draft(name, s.resolve(name)).problems...)
	}
	return nil, problems.Err()
}

// readTopLevel checks all but the insides of the profiles, and indexes those.
func (s *Spec) readTopLevel() Problems {
	top := *s.document.tree
	if top.Kind == tree.Map && top.Get("profiles").Is(tree.Map) {
		outline := &tree.Node{Kind: tree.Map, Key: "profiles"}
		for _, profile := range top.Get("profiles").Fields() {
			if profile.Kind != tree.Null {
				s.names, s.profiles[profile.Key] = append(s.names, profile.Key), profile
				outline.Children = append(outline.Children, &tree.Node{Key: profile.Key, Pos: profile.Pos})
			}
		}
		top.Children = append(slices.DeleteFunc(slices.Clone(top.Children), func(n *tree.Node) bool { return n.Key == "profiles" }), outline)
	}
	slices.Sort(s.names)
	var c conformer
	c.conform(&top, shape.Spec(), "")
	for i, problem := range c.problems {
		if shape.Profile().Field(problem.Field) != nil {
			c.problems[i].Fix = "it belongs in a profile, under profiles.NAME"
		}
	}
	if len(c.problems) == 0 && len(s.names) == 0 {
		c.problems = Problems{{
			Pos:     Position{File: s.File()},
			Message: "the spec has no profiles",
			Fix:     `add one, as in profiles: e2e: validate: steps: test: run: "make test"`,
		}}
	}
	return c.problems
}

// Names returns the names of the profiles, sorted.
func (s *Spec) Names() []string { return slices.Clone(s.names) }

// File returns the spec's path: slash-separated, and relative to the repository if it lies inside.
func (s *Spec) File() string { return s.document.name }

// Profile resolves and checks one profile, and loads its Compose project. The
// name may be a built-in's, or empty if the spec has one profile. Mistakes are [Problems].
func (s *Spec) Profile(ctx context.Context, name string) (*Profile, error) {
	return source.Bounded(ctx, s.File(), func() (*Profile, error) { return s.profile(ctx, name) })
}

func (s *Spec) profile(ctx context.Context, name string) (*Profile, error) {
	if name == "" && len(s.names) == 1 {
		name = s.names[0]
	}
	if base := builtin(name); base != nil && s.profiles[name] == nil {
		if name = base.Key; s.profiles[name] == nil {
			return s.draft(name, lineage{tree: base.Named(name, Position{File: s.File()}), builtin: name}).finish(ctx)
		}
	}
	problem := Problem{Pos: Position{File: s.File()}}
	switch {
	case s.profiles[name] != nil:
		return s.draft(name, s.resolve(name)).finish(ctx)
	case name == "":
		problem.Message = fmt.Sprintf("the spec has %d profiles: %s", len(s.names), source.List(s.names))
		problem.Fix = "choose one with -p"
	default:
		problem.Message = fmt.Sprintf("unknown profile %q", name)
		problem.Fix = source.Suggest(name, s.names)
	}
	return nil, Problems{problem}
}

// JSONSchema returns the schema as a JSON Schema, for editors. It describes a spec as it
// is written: a field may be null, and none is required, since a parent may supply it.
func JSONSchema() ([]byte, error) { return shape.JSON() }
