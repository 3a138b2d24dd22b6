package scaffold

import (
	"bytes"
	"cmp"
	"context"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/spec/internal/compose"
	"github.com/cuebox/cuebox/spec/internal/lazy"
	"github.com/cuebox/cuebox/spec/internal/source"
	"github.com/cuebox/cuebox/spec/internal/tasks"
	"github.com/cuebox/cuebox/spec/internal/tree"
)

var (
	// foreign matches the folders that hold other people's code, or the output of tools.
	foreign      = lazy.Regexp(`^(\.(git|hg|svn|venv|tox|nox|cache|next|terraform|yarn|gradle)|node_modules|vendor|venv|site-packages|target|__pycache__|third_party)$`)
	standardName = lazy.Regexp(`^(docker-)?compose\.ya?ml$`)
	hasServices  = lazy.Regexp(`(?m)^\{?\s*["']?(services|include)["']?\s*:`)
	// aside matches the paths of what is not the project's own suite.
	aside = lazy.Regexp(`(?i)(^|/)(\.devcontainer|examples?|samples?|docs?|templates?|fixtures|testdata|bench\w*)/`)
)

// composeFile is a Compose file as it is written.
type composeFile struct {
	path string
	// partial is set if it changes services that another file defines, and empty if it has none.
	partial, empty bool
}

// listFiles returns the repository's files, those nearer the root first. It follows no links to folders.
func listFiles(ctx context.Context, root source.Root) (files []string, err error) {
	err = fs.WalkDir(os.DirFS(string(root)), ".", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil: // what cannot be read gives no hints
		case !entry.IsDir():
			files = append(files, file)
		case foreign().MatchString(entry.Name()):
			return fs.SkipDir
		}
		return context.Cause(ctx)
	})
	slices.SortStableFunc(files, func(a, b string) int { return strings.Count(a, "/") - strings.Count(b, "/") })
	return files, err
}

// findCompose knows a Compose file by what it holds, whatever its name.
func findCompose(root source.Root, files []string) (found []composeFile) {
	for _, file := range files {
		if ext := path.Ext(file); ext != ".yml" && ext != ".yaml" || tasks.IsPipeline(file) {
			continue
		}
		named, standard := strings.Contains(strings.ToLower(file), "compose"), standardName().MatchString(path.Base(file))
		text, _ := root.Read(file)
		if !hasServices().Match(text) && !standard {
			continue
		}
		documents, err := tree.ParseYAML(file, text)
		var whole, partial bool
		for _, document := range documents {
			for _, service := range document.Get("services").Fields() {
				defined := cmp.Or(service.Get("image"), service.Get("build"), service.Get("extends"), service.Get("provider")) != nil
				whole, partial = whole || defined, partial || !defined
			}
			named = named || len(document.Keys()) == 1 && partial && document.Get("services").Children[0].Get("environment") != nil
		}
		if whole || standard || named && (err == nil || strings.Contains(path.Base(file), "compose")) {
			found = append(found, composeFile{file, partial, err == nil && !whole && !partial && !bytes.Contains(text, []byte("include"))})
		}
	}
	return found
}

// withBase returns the list of files that a file is likely meant to be used in.
func (s *survey) withBase(file composeFile) []string {
	dir := path.Dir(file.path)
	if standardName().MatchString(path.Base(file.path)) {
		if files := s.standardFiles(dir); slices.Contains(files, file.path) {
			return files
		}
	} else if file.partial || strings.Contains(file.path, "override") || s.lacksServices(file.path) {
		if base := s.standardFiles(dir); len(base) > 0 {
			return []string{base[0], file.path}
		}
	}
	return []string{file.path}
}

// lacksServices reports whether a file depends on services that it does not define.
func (s *survey) lacksServices(file string) bool {
	text, _ := s.root.Read(file)
	documents, _ := tree.ParseYAML(file, text)
	for _, document := range documents {
		for _, service := range document.Get("services").Fields() {
			for _, other := range slices.Concat(service.Get("depends_on").Items(), service.Get("depends_on").Fields()) {
				if document.Get("services", cmp.Or(other.Key, other.Text)) == nil && document.Get("include") == nil {
					return true
				}
			}
		}
	}
	return false
}

// standardFiles returns the files that a compose program takes in dir, or above it, if it is given none.
func (s *survey) standardFiles(dir string) (files []string) {
	for _, file := range compose.DiscoverIn(s.root, dir) {
		files = append(files, s.root.Name(file))
	}
	if files == nil && dir != "." && isInside(dir) {
		return s.standardFiles(path.Dir(dir))
	}
	return files
}

func isInside(file string) bool {
	return !path.IsAbs(file) && !strings.HasPrefix(file+"/", "../") && !strings.Contains(file, tasks.Unknown)
}

// example returns the file that a missing env file is meant to be copied from, or "".
func (s *survey) example(file string) string {
	dir, base := path.Split(file)
	for _, word := range []string{"test", "e2e", "ci", "example", "sample", "template", "dist"} {
		for _, candidate := range []string{file + "." + word, file + "-" + word, dir + word + base, dir + strings.TrimPrefix(base, ".") + "." + word} {
			if s.root.Find(candidate) != "" {
				return candidate
			}
		}
	}
	return ""
}
