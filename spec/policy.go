package spec

import (
	"context"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/cuebox/cuebox/schema"
	"github.com/cuebox/cuebox/spec/internal/cuefile"
	"github.com/cuebox/cuebox/spec/internal/source"
	"github.com/cuebox/cuebox/spec/internal/tree"
)

// Policy is an operator's ceiling: constraints that no spec can widen.
type Policy struct {
	Version int
	// File is the absolute path that the policy was read from.
	File        string
	Constraints Constraints
	// PassEnv, unless nil, holds the names or patterns of the caller's variables that a spec may read.
	PassEnv []string
	// Secrets, unless nil, says where secrets may come from.
	Secrets *SecretSources

	passEnvAt, secretsAt Position
	environ              []string
}

// SecretSources holds names or patterns of the caller's variables, and files or folders outside the repository.
type SecretSources struct {
	Env   []string
	Files []string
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
		c.problems.Add(Position{File: filepath.ToSlash(file)}, "", err)
		return nil, c.problems
	}
	written = c.conform(written, schema.Policy(), "")
	if len(c.problems) > 0 {
		return nil, c.problems.Err()
	}
	p := &Policy{File: file, environ: environ, passEnvAt: written.Get("pass_env").Position(), secretsAt: written.Get("secrets").Position()}
	decode(written, reflect.ValueOf(p).Elem())
	if p.Secrets != nil {
		p.Secrets.Files = outsidePaths(p.Secrets.Files, filepath.Dir(file), environ)
	}
	problems := p.Constraints.settle(written.Get("constraints"), "constraints", written.Pos, filepath.Dir(file), environ)
	return p, problems.Err()
}

func readPolicy(ctx context.Context, file string, environ []string) (*tree.Node, error) {
	dir, name := source.Root(filepath.Dir(file)), filepath.ToSlash(file)
	text, err := dir.Read(file)
	if err != nil {
		return nil, err
	}
	var written *tree.Node
	switch filepath.Ext(file) {
	case ".cue":
		var result cuefile.Result
		result, err = cuefile.Load(ctx, cuefile.Request{Root: dir, Path: file, Text: text, Environ: environ})
		written = result.Tree
	case ".json":
		written, err = tree.ParseJSON(name, text)
	default:
		written, err = parseYAMLSpec(name, text)
	}
	if err != nil {
		return nil, err
	}
	written.Children = slices.DeleteFunc(written.Children, func(n *tree.Node) bool { return n.Key == "$schema" })
	placeIn(written, dir)
	return written, nil
}

// placeIn spells out the files of all positions, which a reader would otherwise look for in the repository.
func placeIn(n *tree.Node, dir source.Root) {
	if n.Pos.File != "" {
		n.Pos.File = filepath.ToSlash(dir.Abs(n.Pos.File))
	}
	for _, child := range n.Children {
		placeIn(child, dir)
	}
}
