package spec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/spec/internal/compose"
	"github.com/cuebox/cuebox/spec/internal/cuefile"
	"github.com/cuebox/cuebox/spec/internal/e2eyml"
	"github.com/cuebox/cuebox/spec/internal/source"
	"github.com/cuebox/cuebox/spec/internal/tree"
)

// document is a spec in whichever format, read into the shape of the schema.
type document struct {
	name     string
	tree     *tree.Node
	files    []string
	warnings Problems
}

func openRoot(dir string) (source.Root, error) {
	path, err := filepath.Abs(dir)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	var info fs.FileInfo
	if err == nil {
		info, err = os.Stat(path)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", Problems{{Message: fmt.Sprintf("the folder %s does not exist", dir)}}
	case err != nil:
		return "", Problems{{Message: err.Error()}}
	case !info.IsDir():
		return "", Problems{{Message: dir + " is not a folder", Fix: "give the repository's folder, and name a spec with -f"}}
	}
	return source.Root(path), nil
}

// findSpec returns the absolute path of the spec, or "" if a Compose file is all that there is.
func findSpec(root source.Root, file string) (string, error) {
	if file != "" {
		path, err := filepath.Abs(file)
		if err != nil || root.Find(path) == "" {
			path = root.Abs(file)
		}
		// The root has its links resolved, and the spec must be seen to lie inside it.
		if dir, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
			path = filepath.Join(dir, filepath.Base(path))
		}
		return path, nil
	}
	path := root.Find(
		"cuebox.cue", "cuebox.yaml", "cuebox.yml", "cuebox.json",
		"e2e/cuebox.cue", "e2e/cuebox.yaml", "e2e/cuebox.yml", "e2e/cuebox.json",
		e2eyml.Path)
	if path == "" && compose.Discover(root) == nil {
		return "", Problems{{
			Message: fmt.Sprintf("%s has no spec: no cuebox.cue, cuebox.yaml, cuebox.json or Compose file there or in e2e/, and no %s", root, e2eyml.Path),
			Fix:     "write one with `cuebox init`, or name one with -f",
		}}
	}
	return path, nil
}

func readDocument(ctx context.Context, root source.Root, path string, opts Options) (document, error) {
	var doc document
	var err error
	if path == "" {
		doc.name = root.Name(compose.Discover(root)[0])
		doc.tree = composeSpec(doc.name, nil)
	} else if doc, err = readFile(ctx, root, path, opts); err != nil {
		if ctx.Err() != nil {
			return doc, context.Cause(ctx)
		}
		var problems Problems
		problems.Add(Position{}, "", err)
		return doc, problems
	}
	if filepath.Ext(path) == ".cue" {
		return doc, nil
	}
	problem := Problem{Message: "inputs exist only in CUE specs, and " + doc.name + " is not one", Fix: "change a field with --set PATH=VALUE"}
	if inputs := doc.tree.Get("inputs"); inputs != nil {
		problem.Pos = inputs.Pos
	} else if len(opts.Inputs) > 0 {
		problem.Pos = Position{File: "--input"}
	} else {
		return doc, nil
	}
	return doc, Problems{problem}
}

func readFile(ctx context.Context, root source.Root, path string, opts Options) (document, error) {
	doc := document{name: root.Name(path), files: []string{root.Name(path)}}
	text, err := root.Read(path)
	if err != nil {
		return doc, err
	}
	switch filepath.Ext(path) {
	case ".cue":
		result, err := cuefile.Load(ctx, cuefile.Request{Root: root, Path: path, Text: text, Inputs: opts.Inputs, Environ: opts.Environ})
		doc.tree, doc.files = result.Tree, result.Files
		return doc, err
	case ".json":
		doc.tree, err = tree.ParseJSON(doc.name, text)
	default:
		doc.tree, err = parseYAMLSpec(doc.name, text)
	}
	switch {
	case err != nil:
	case doc.tree.Get("profiles") != nil:
		// Editors look for "$schema", and anchors need somewhere to be defined.
		doc.tree.Children = slices.DeleteFunc(doc.tree.Children, func(n *tree.Node) bool {
			return n.Key == "$schema" || strings.HasPrefix(n.Key, "x-")
		})
	case isCompose(doc.tree) && filepath.Base(path) != "e2e.yml" && !strings.HasPrefix(filepath.Base(path), "cuebox."):
		doc.tree = composeSpec(doc.name, []*tree.Node{{Kind: tree.String, Text: doc.name, Pos: Position{File: doc.name}}})
	case filepath.Base(path) == "e2e.yml", doc.tree.Get("test_command") != nil:
		doc.tree, doc.warnings, err = e2eyml.Convert(doc.tree, ParseDuration)
	}
	return doc, err
}

func parseYAMLSpec(name string, text []byte) (*tree.Node, error) {
	documents, err := tree.ParseYAML(name, text)
	switch {
	case err != nil:
		return nil, err
	case len(documents) == 0:
		return &tree.Node{Kind: tree.Map, Pos: Position{File: name}}, nil
	case len(documents) > 1 && !isCompose(documents[0]):
		return nil, Problems{{Pos: documents[1].Pos, Message: "a spec is one YAML document, and a second one starts here", Fix: "remove the --- between them"}}
	}
	return documents[0], nil
}

func isCompose(n *tree.Node) bool {
	return cmp.Or(n.Get("services"), n.Get("include"), n.Get("volumes"), n.Get("networks")) != nil
}

// composeSpec returns the spec that a Compose file alone stands for. Without files, they are discovered.
func composeSpec(name string, files []*tree.Node) *tree.Node {
	pos := Position{File: name}
	profile := tree.Nest(&tree.Node{Kind: tree.String, Text: composeBuiltin, Pos: pos}, "extends")
	if files != nil {
		profile = tree.Merge(profile, tree.Nest(&tree.Node{Kind: tree.List, Children: files, Pos: pos}, "provision", "compose", "files"))
	}
	return tree.Nest(profile, "profiles", composeBuiltin)
}
