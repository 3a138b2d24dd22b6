// Package cuefile evaluates a CUE spec, without the schema, into a tree.
package cuefile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/cuecontext"
	"cuelang.org/go/cue/load"
	"cuelang.org/go/cue/parser"

	"github.com/cuebox/cuebox/spec/internal/source"
	"github.com/cuebox/cuebox/spec/internal/tree"
)

// Request names a spec and what it is evaluated with.
type Request struct {
	Root source.Root
	Path string
	// Inputs holds NAME=VALUE pairs.
	Inputs []string
	// Environ tells CUE where the modules that a package imports are.
	Environ []string
}

// Result is an evaluated spec. A field that has no usable value is an invalid
// node, so that it hides no other mistake.
type Result struct {
	Tree  *tree.Node
	Files []string
}

// Load evaluates a spec. Nothing interrupts it, so call it within [source.Bounded].
func Load(request Request) (result Result, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			at := source.Position{File: request.Root.Name(request.Path)}
			err = source.Problems{{Pos: at, Message: fmt.Sprint("CUE cannot evaluate the spec: ", cause)}}
		}
	}()
	return request.evaluate()
}

// Trusted evaluates CUE that is part of the program. Its values have no position.
func Trusted(text string) *tree.Node {
	return new(converter).convert(cuecontext.New().CompileString(text), "", source.Position{}, 0)
}

func (r Request) evaluate() (Result, error) {
	c := converter{root: r.Root, fallback: source.Position{File: r.Root.Name(r.Path)}}
	file, err := parse(r.Root, r.Path, parser.NewConfig())
	if err != nil {
		return Result{}, c.problems(err, c.fallback, true)
	}
	value, files, err := r.build(file)
	if err != nil {
		return Result{}, c.problems(err, c.fallback, true)
	}
	if value, err = c.withInputs(value, r.Inputs); err != nil {
		return Result{}, err
	}
	c.order = newOrder(files)
	node := c.convert(value, "", c.fallback, 0)
	switch {
	case c.tooLarge:
		return Result{}, source.Problems{tree.TooLarge(c.fallback)}
	case node.Kind == tree.Invalid:
		return Result{}, c.problems(value.Validate(cue.Concrete(true)), c.fallback, true)
	}
	// Hidden fields and definitions are not in the tree, but may be where the fault is.
	if err := value.Err(); err != nil && !c.foundInvalid {
		return Result{}, c.problems(err, c.fallback, true)
	}
	result := Result{Tree: node}
	for _, file := range files {
		result.Files = append(result.Files, r.Root.Name(file.Filename))
	}
	return result, nil
}

// build compiles a lone file directly, and anything else as CUE's own tool would.
// It returns the files too, imported ones first.
func (r Request) build(file *ast.File) (cue.Value, []*ast.File, error) {
	if file.PackageName() == "" && !importsModules(file) {
		return cuecontext.New().BuildFile(file), []*ast.File{file}, nil
	}
	target := "./" + filepath.Base(r.Path)
	if file.PackageName() != "" {
		target = ".:" + file.PackageName()
	}
	overlay, err := r.cleanSiblings()
	if err != nil {
		return cue.Value{}, nil, err
	}
	var refused error // The loader would reword it.
	instance := load.Instances([]string{target}, &load.Config{
		Dir:     filepath.Dir(r.Path),
		Env:     append([]string{}, r.Environ...), // nil would mean this process's
		Overlay: overlay,
		ParseFile: func(path string, _ any, config parser.Config) (*ast.File, error) {
			file, err := parse(r.Root, path, config)
			if problems, ours := errors.AsType[source.Problems](err); ours {
				refused = problems
			}
			return file, err
		},
	})[0]
	if refused != nil {
		return cue.Value{}, nil, refused
	}
	if instance.Err != nil {
		return cue.Value{}, nil, instance.Err
	}
	var files []*ast.File
	for _, part := range append(instance.Dependencies(), instance) {
		files = append(files, part.Files...)
	}
	return cuecontext.New().BuildInstance(instance), files, nil
}

// cleanSiblings reads the CUE files beside the spec, so that they too may be saved in any way.
func (r Request) cleanSiblings() (map[string]load.Source, error) {
	overlay := map[string]load.Source{}
	entries, err := os.ReadDir(filepath.Dir(r.Path))
	for _, entry := range entries {
		path := filepath.Join(filepath.Dir(r.Path), entry.Name())
		if filepath.Ext(path) != ".cue" || !entry.Type().IsRegular() && path != r.Path {
			continue
		}
		text, err := r.Root.Read(path)
		if err != nil {
			return nil, err
		}
		overlay[path] = load.FromBytes(text)
	}
	return overlay, err
}

// importsModules reports whether a file imports more than the standard library, whose paths have no domain.
func importsModules(file *ast.File) bool {
	return slices.ContainsFunc(slices.Collect(file.ImportSpecs()), func(spec *ast.ImportSpec) bool {
		domain, _, _ := strings.Cut(spec.Path.Value, "/")
		return strings.Contains(domain, ".")
	})
}
