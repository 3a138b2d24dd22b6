package compose

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/cuebox/cuebox/spec/internal/source"
	"github.com/cuebox/cuebox/spec/internal/tree"
)

// overlayName is the file name under which compose-go sees the spec's own services.
const overlayName = "provision.compose.services"

// layer is one YAML document that goes into the project.
type layer struct {
	*tree.Node
	path string
	// borrowed marks a file that only lends services to `extends`.
	borrowed bool
}

// Discover returns the Compose file in e2e/ or else in the root, with its override file if it has one.
func Discover(root source.Root) []string {
	if files := DiscoverIn(root, "e2e"); files != nil {
		return files
	}
	return DiscoverIn(root, ".")
}

// DiscoverIn is [Discover] for one folder.
func DiscoverIn(root source.Root, dir string) []string {
	dir += "/"
	file := root.Find(dir+"compose.yaml", dir+"compose.yml", dir+"docker-compose.yml", dir+"docker-compose.yaml")
	override := root.Find(dir+"compose.override.yml", dir+"compose.override.yaml", dir+"docker-compose.override.yml", dir+"docker-compose.override.yaml")
	switch {
	case file == "":
		return nil
	case override == "":
		return []string{file}
	}
	return []string{file, override}
}

// readFiles reads all that compose-go will, before it does. That is how limits are
// held, and how positions and the list of files are known: compose-go tells neither.
func (j *job) readFiles() {
	files := j.Files
	if j.Discover {
		files = j.nodes(Discover(j.root))
	}
	if len(files) > 0 {
		j.dir = filepath.Dir(j.root.Abs(files[0].Text))
	}
	// The caller's own COMPOSE_FILE is for another folder, or for a sandbox around this one.
	if listed := j.readEnvFiles()["COMPOSE_FILE"]; j.Discover && listed.Value != "" {
		files = j.nodes(strings.Split(listed.Value, cmp.Or(j.vars.setting("COMPOSE_PATH_SEPARATOR"), string(os.PathListSeparator))))
		j.dir = filepath.Dir(files[0].Text)
	}
	if len(files) == 0 && len(j.Overlay.Fields()) == 0 {
		j.problems = append(j.problems, source.Problem{
			Pos: j.Pos, Field: j.Field, Message: "no Compose file was found",
			Fix: "add compose.yaml to e2e/ or the root, name one in provision.compose.files, or write provision.compose.services",
		})
		return
	}
	for _, file := range files {
		path := j.root.Abs(file.Text)
		text := j.scan(path, j.dir, file.Pos, j.Field+".files", false)
		j.configs = append(j.configs, types.ConfigFile{Filename: path, Content: text})
		j.result.Files = append(j.result.Files, j.root.Name(path))
	}
	if len(j.Overlay.Fields()) > 0 {
		overlay := tree.Nest(withResets(j.Overlay, 2), "services")
		j.addLayer(layer{Node: overlay, path: overlayName}, j.dir)
		j.configs = append(j.configs, types.ConfigFile{Filename: overlayName, Content: []byte(overlay.YAML())})
	}
}

// nodes stands in for paths that the spec does not write.
func (j *job) nodes(paths []string) []*tree.Node {
	var nodes []*tree.Node
	for _, path := range paths {
		nodes = append(nodes, &tree.Node{Pos: j.Pos, Text: source.Resolve(j.dir, path)})
	}
	return nodes
}

// withResets makes a null service, or a null key of one or of its build, remove what the files say, as null does elsewhere in a spec.
// It also keeps the written form of a variable that looks like a number.
func withResets(n *tree.Node, levels int) *tree.Node {
	out := *n
	out.Children = slices.Clone(n.Children)
	for i, child := range n.Fields() {
		out.Children[i] = withResets(child, levels-1)
		if child.Key == "build" && levels == 1 {
			out.Children[i] = withResets(child, levels)
		}
		if child.Kind == tree.Null && levels > 0 {
			out.Children[i].Tag = "!reset"
		}
		if child.Kind == tree.Number && levels <= 0 && (n.Key == "environment" || n.Key == "args") {
			out.Children[i].Kind = tree.String
		}
	}
	return &out
}

// scan reads a Compose file whose relative paths start at dir, and the files that it refers to.
func (j *job) scan(path, dir string, from source.Position, field string, borrowed bool) []byte {
	if j.vars.budget.exceeded() {
		return nil
	}
	key, before := fmt.Sprint(path, borrowed), j.vars.budget.spent
	cost, scanned := j.scanned[key]
	if scanned && field == "include" && !j.vars.budget.spend(cost) {
		j.problems = append(j.problems, tooLarge(from)...)
	}
	if scanned && (borrowed || field == "include") {
		return nil // compose-go reads these itself.
	}
	j.scanned[key] = cost
	text, err := j.read(path)
	if err == nil {
		err = j.scanText(text, layer{path: path, borrowed: borrowed}, dir, scanned)
	}
	if err != nil {
		source.Add(&j.problems, from, field, err)
	}
	j.scanned[key] = tree.Size{Values: j.vars.budget.spent.Values - before.Values, Bytes: j.vars.budget.spent.Bytes - before.Bytes}
	return text
}

// scanText pays for each document in a file's text and, unless the file is listed again, adds it as a layer.
func (j *job) scanText(text []byte, file layer, dir string, again bool) error {
	documents, err := tree.ParseYAML(j.root.Name(file.path), text)
	for _, file.Node = range documents {
		if j.documents++; j.documents > maxDocuments {
			return source.Problems{{Pos: file.Pos, Message: fmt.Sprintf("the project has more files and YAML documents than the limit of %d", maxDocuments)}}
		}
		if !j.vars.budget.spend(file.Size().Plus(tree.Size{Values: fileCost})) {
			return tooLarge(file.Pos)
		}
		if !again {
			j.addLayer(file, dir)
		}
	}
	return err
}

func (j *job) read(path string) ([]byte, error) {
	j.result.Read = append(j.result.Read, j.root.Name(path))
	return j.root.Read(path)
}

func (j *job) addLayer(l layer, dir string) {
	services := l.Get("services")
	if count := len(services.Fields()); count > maxServices {
		source.Add(&j.problems, services.Pos, "", tooManyServices(services.Pos, count))
		return
	}
	if !l.borrowed {
		for _, include := range l.Get("include").Items() {
			j.scanInclude(include, dir)
		}
	}
	for _, service := range services.Fields() {
		file := service.Get("extends", "file")
		field := tree.Join("services", service.Key) + ".extends.file"
		// A fault in a service that nothing borrows is no fault, so compose-go is left to find it.
		if path := j.localPath(file, dir, field); path != "" && (!l.borrowed || j.root.Check(path) == nil) {
			j.extended[service] = path
			j.scan(path, filepath.Dir(path), file.Pos, field, true)
		}
	}
	j.layers = append(j.layers, l)
}

func (j *job) scanInclude(include *tree.Node, dir string) {
	projectDir := j.localPath(include.Get("project_directory"), dir, "include")
	for i, file := range cmp.Or(include.Get("path"), include).Strings() {
		path := j.localPath(file, dir, "include")
		if path == "" {
			continue
		}
		projectDir = cmp.Or(projectDir, filepath.Dir(path))
		if i == 0 {
			j.scanIncludedEnv(include, dir, projectDir)
		}
		j.scan(path, projectDir, file.Pos, "include", false)
	}
}

// scanIncludedEnv notes the variables that an included project brings with it.
func (j *job) scanIncludedEnv(include *tree.Node, dir, projectDir string) {
	paths := []string{j.root.Find(filepath.Join(projectDir, ".env"))}
	if written := include.Get("env_file").Strings(); len(written) > 0 {
		paths = nil
		for _, file := range written {
			paths = append(paths, j.localPath(file, dir, "include"))
		}
	}
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return path == "" }) {
		values, err := j.parseEnvFile(path, "", j.vars.lookup)
		if err == nil && !isUTF8(path) {
			err = source.Problems{{
				Pos: source.Position{File: j.root.Name(path)}, Message: "the env file of an included project cannot be UTF-16", Fix: "save the file with the UTF-8 encoding",
			}}
		}
		if err != nil {
			source.Add(&j.problems, include.Pos, "include", err)
		}
		for name, value := range values {
			j.vars.included[name] = append(j.vars.included[name], Variable{name, value, j.root.Name(path)})
		}
	}
}

// isUTF8 is for the files that compose-go reads itself, without decoding them.
func isUTF8(path string) bool {
	data, err := os.ReadFile(path)
	return err == nil && utf8.Valid(data)
}

// localPath interpolates and resolves a path. It returns "" for one that is absent,
// remote, or made of variables that only compose-go can resolve.
func (j *job) localPath(n *tree.Node, dir, field string) string {
	if !n.Is(tree.String) {
		return ""
	}
	path, complete := j.vars.preview(n.Text)
	if strings.Contains(path, "://") || strings.HasPrefix(path, "git@") {
		source.Add(&j.problems, n.Pos, field, errors.New(path+" is remote, and only local Compose files are read: copy it into the repository"))
		return ""
	}
	if path = source.Resolve(dir, path); !complete && j.root.Check(path) != nil {
		return ""
	}
	return path
}
