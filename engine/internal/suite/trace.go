package suite

import (
	"cmp"
	"path"
	"strings"
)

// Tracer finds the test file that a case came from. Reports name it by a path from anywhere, by a class, or by a package.
type Tracer struct {
	// exact maps the names that the repository and the step have for a file to that file.
	exact map[string]string
	// ends maps the ends of those names to the file, or to nothing if several files share one.
	ends  map[string]string
	known map[[3]string]string
}

// NewTracer returns a tracer for the files of a step that starts in the repository's folder base.
func NewTracer(files []string, base string) *Tracer {
	t := &Tracer{exact: map[string]string{}, ends: map[string]string{}, known: map[[3]string]string{}}
	for _, file := range files {
		for _, name := range []string{path.Clean(file), relative(file, base)} {
			note(t.exact, name, file)
			if !IsFolder(file) {
				note(t.exact, strings.TrimSuffix(name, path.Ext(name)), file)
				note(t.ends, strings.ReplaceAll(strings.TrimSuffix(name, path.Ext(name)), ".", "/"), file) // as a class reads, if the path has dots
			}
		}
		for name, more := path.Clean(file), true; more && !IsFolder(file); _, name, more = strings.Cut(name, "/") {
			note(t.ends, name, file)
			note(t.ends, strings.TrimSuffix(name, path.Ext(name)), file)
		}
	}
	return t
}

func note(files map[string]string, name, file string) {
	if other, taken := files[name]; taken && other != file {
		file = ""
	}
	files[name] = file
}

// Trace gives each case its file, where that can be told.
func (t *Tracer) Trace(cases []*Case) {
	if len(t.exact) == 0 {
		return
	}
	for _, c := range cases {
		hints := [3]string{c.File, c.Suite, c.group}
		file, known := t.known[hints]
		if !known {
			file = t.find(hints[:]...)
			t.known[hints] = file
		}
		if c.Failures > 0 {
			// A file that did not load is named in place of a test.
			named := t.find(c.Name)
			file = cmp.Or(file, named)
			c.whole = c.whole || named != "" && named == file
		}
		if file != "" {
			c.File, c.traced = path.Clean(file), true
		}
	}
}

func (t *Tracer) find(hints ...string) string {
	for _, hint := range hints {
		if hint == "" {
			continue
		}
		name := path.Clean(strings.ReplaceAll(hint, `\`, "/"))
		if file := t.byPath(name); file != "" {
			return file
		}
		if !strings.Contains(name, "/") {
			name = strings.ReplaceAll(name, ".", "/") // as in tests.test_orders.TestCart
			if file := t.byPath(name); file != "" {
				return file
			}
		}
	}
	return ""
}

// byPath returns the file that name is, or else the nearest that it lies in.
func (t *Tracer) byPath(name string) string {
	for ; name != "." && name != "/"; name = path.Dir(name) {
		if file := t.exact[name]; file != "" {
			return file
		}
		if file := t.ends[name]; file != "" {
			return file
		}
		for end, more := name, true; more; _, end, more = strings.Cut(end, "/") {
			if file := t.exact[end]; file != "" {
				return file
			}
		}
	}
	return ""
}
