package spec

import (
	"cmp"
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
	// addStep tells how to get a validate step, where the file has no place for one.
	addStep string
}

func readDocument(root source.Root, path string, opts Options) (document, error) {
	var doc document
	var err error
	if path == "" && compose.Discover(root) == nil {
		doc.standForBuiltin(builtin(opts.Builtin).Key)
	} else if path == "" {
		doc.name = root.Name(compose.Discover(root)[0])
		doc.standForCompose(nil)
	} else if doc, err = readFile(root, path, opts); err != nil {
		var problems Problems
		source.Add(&problems, Position{}, "", err)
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

// parseFile reads CUE, JSON or else YAML.
func parseFile(root source.Root, path string, opts Options) (document, error) {
	doc := document{name: root.Name(path), files: []string{root.Name(path)}}
	text, err := root.Read(path)
	if err != nil {
		return doc, err
	}
	switch filepath.Ext(path) {
	case ".cue":
		var result cuefile.Result
		result, err = cuefile.Load(cuefile.Request{Root: root, Path: path, Inputs: opts.Inputs, Environ: opts.Environ})
		doc.tree, doc.files = result.Tree, result.Files
	case ".json":
		doc.tree, err = tree.ParseJSON(doc.name, text)
	default:
		doc.tree, err = parseYAMLSpec(doc.name, text)
	}
	return doc, err
}

// readFile reads a spec, or converts a file that stands for one.
func readFile(root source.Root, path string, opts Options) (document, error) {
	doc, err := parseFile(root, path, opts)
	switch {
	case err != nil, filepath.Ext(path) == ".cue":
	case doc.tree.Get("profiles") != nil:
		// Editors look for "$schema", and anchors need somewhere to be defined.
		doc.tree.Children = slices.DeleteFunc(doc.tree.Children, func(n *tree.Node) bool {
			return n.Key == "$schema" || strings.HasPrefix(n.Key, "x-")
		})
	case isCompose(doc.tree) && filepath.Base(path) != "e2e.yml" && !strings.HasPrefix(filepath.Base(path), "cuebox."):
		doc.standForCompose([]*tree.Node{{Kind: tree.String, Text: doc.name, Pos: Position{File: doc.name}}})
	case filepath.Base(path) == "e2e.yml", doc.tree.Get("test_command") != nil:
		doc.tree, doc.warnings, err = e2eyml.Convert(doc.tree, ParseDuration)
		doc.addStep = "add a test_command"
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

// standForCompose makes doc the spec that a Compose file alone stands for. Without files, they are discovered.
func (doc *document) standForCompose(files []*tree.Node) {
	pos := Position{File: doc.name}
	profile := tree.Nest(&tree.Node{Kind: tree.String, Text: composeBuiltin, Pos: pos}, "extends")
	if files != nil {
		profile = tree.Merge(profile, tree.Nest(&tree.Node{Kind: tree.List, Children: files, Pos: pos}, "provision", "compose", "files"))
	}
	doc.tree, doc.addStep = tree.Nest(profile, "profiles", composeBuiltin), "write a spec with `cuebox init`"
}

// standForBuiltin makes the spec whose only profile is a built-in.
func (doc *document) standForBuiltin(name string) {
	doc.name = "the built-in " + name
	doc.tree = tree.Nest(&tree.Node{Kind: tree.String, Text: name, Pos: Position{File: doc.name}}, "profiles", name, "extends")
}
