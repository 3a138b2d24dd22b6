package spec

import (
	"context"
	"errors"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/cuebox/cuebox/spec/internal/shape"
	"github.com/cuebox/cuebox/spec/internal/source"
	"github.com/cuebox/cuebox/spec/internal/tree"
)

// Policy is an operator's ceiling as it is written. The engine holds every profile to it.
type Policy struct {
	// Constraints bounds the fields that its Written names.
	Constraints Constraints
	// PassEnv, unless nil, holds the names or patterns of the caller's variables that a spec may read.
	PassEnv []string
	// PassEnvPos is where PassEnv is written.
	PassEnvPos Position
	// Secrets, unless nil, says where secrets may come from.
	Secrets *SecretSources
}

// SecretSources says where a policy lets secrets come from.
type SecretSources struct {
	// Env holds names or patterns of the caller's variables.
	Env []string
	// Files holds the absolute paths of files or folders outside the repository.
	Files []string
	Pos   Position
}

// LoadPolicy reads a policy in CUE, YAML or JSON. Mistakes are [Problems].
func LoadPolicy(ctx context.Context, file string, environ []string) (*Policy, error) {
	file, err := filepath.Abs(file)
	if err != nil {
		return nil, err
	}
	var c conformer
	written, err := readPolicy(ctx, file, environ)
	if err != nil {
		source.Add(&c.problems, Position{File: filepath.ToSlash(file)}, "", err)
		return nil, c.problems
	}
	written = c.conform(written, shape.Policy(), "")
	if len(c.problems) > 0 {
		return nil, c.problems.Err()
	}
	p := &Policy{PassEnvPos: written.Get("pass_env").Position()}
	decode(written, reflect.ValueOf(p).Elem())
	if p.Secrets != nil {
		p.Secrets.Pos = written.Get("secrets").Pos
		p.Secrets.Files = outsidePaths(p.Secrets.Files, filepath.Dir(file), environ)
	}
	problems := p.Constraints.settle(written.Get("constraints"), "constraints", written.Pos, filepath.Dir(file), environ)
	return p, problems.Err()
}

func readPolicy(ctx context.Context, file string, environ []string) (*tree.Node, error) {
	dir := source.Root(filepath.Dir(file))
	doc, err := source.Bounded(ctx, dir.Name(file), func() (document, error) { return parseFile(dir, file, Options{Environ: environ}) })
	if problems, ok := errors.AsType[Problems](err); ok {
		for i := range problems {
			placeIn(&problems[i].Pos, dir)
		}
	}
	if err != nil {
		return nil, err
	}
	doc.tree.Children = slices.DeleteFunc(doc.tree.Children, func(n *tree.Node) bool { return n.Key == "$schema" })
	placeAllIn(doc.tree, dir)
	return doc.tree, nil
}

func placeAllIn(n *tree.Node, dir source.Root) {
	placeIn(&n.Pos, dir)
	for i := range n.Problems {
		placeIn(&n.Problems[i].Pos, dir)
	}
	for _, child := range n.Children {
		placeAllIn(child, dir)
	}
}

// placeIn spells out a position's file, which a reader would otherwise look for in the repository.
func placeIn(pos *Position, dir source.Root) {
	if pos.File != "" {
		pos.File = filepath.ToSlash(dir.Abs(pos.File))
	}
}
