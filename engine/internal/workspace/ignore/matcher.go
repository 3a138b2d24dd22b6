package ignore

import (
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"
)

type rule struct {
	base        string // the folder of its file, with a slash; empty at the top
	glob        string
	anchored    bool // to base; otherwise it matches a name at any depth
	negated     bool
	onlyFolders bool
}

type folder struct {
	ignored bool
	rules   []rule // all that hold here, weakest first
}

// matcher matches slash-separated paths from the top of a repository. Goroutines may share it.
type matcher struct {
	read    func(dir string) string
	mu      sync.Mutex
	folders map[string]folder
}

// newMatcher takes as outer the patterns that rank below every .gitignore.
// read returns the text of a folder's .gitignore; the top folder is ".".
func newMatcher(outer string, read func(dir string) string) *matcher {
	top := folder{rules: append(parse("", outer), parse("", read("."))...)}
	return &matcher{read: read, folders: map[string]folder{".": top}}
}

// ignored reports whether the path, or a folder above it, is ignored.
func (m *matcher) ignored(rel string, isDir bool) bool {
	m.mu.Lock()
	parent := m.folder(path.Dir(rel))
	m.mu.Unlock()
	return parent.ignores(rel, isDir)
}

func (m *matcher) folder(dir string) folder {
	f, ok := m.folders[dir]
	if !ok {
		parent := m.folder(path.Dir(dir))
		if f.ignored = parent.ignores(dir, true); !f.ignored {
			f.rules = append(slices.Clip(parent.rules), parse(dir+"/", m.read(dir))...)
		}
		m.folders[dir] = f
	}
	return f
}

func (f folder) ignores(rel string, isDir bool) bool {
	for _, r := range slices.Backward(f.rules) {
		subject := path.Base(rel)
		if r.anchored {
			subject = rel[len(r.base):]
		}
		if (isDir || !r.onlyFolders) && doublestar.MatchUnvalidated(r.glob, subject) {
			return !r.negated
		}
	}
	return f.ignored
}

func parse(base, text string) []rule {
	var rules []rule
	// The result must be git's, which skips this mark and reads no UTF-16.
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		line = strings.TrimRight(line, "\r\n")
		for strings.HasSuffix(line, " ") && !strings.HasSuffix(line, `\ `) {
			line = line[:len(line)-1]
		}
		if line == "" || line[0] == '#' {
			continue
		}
		r := rule{base: base}
		line, r.negated = strings.CutPrefix(line, "!")
		line, r.onlyFolders = strings.CutSuffix(line, "/")
		r.anchored = strings.Contains(line, "/")
		if r.glob = translate(strings.TrimPrefix(line, "/")); doublestar.ValidatePattern(r.glob) {
			rules = append(rules, r)
		}
	}
	return rules
}

// translate respells a pattern for doublestar, to which braces are special, named classes
// are unknown, and "a/**" includes a itself.
func translate(pattern string) string {
	if strings.HasSuffix(pattern, "/**") {
		pattern += "/*"
	}
	if !strings.ContainsAny(pattern, "{}:") {
		return pattern
	}
	return strings.NewReplacer(
		`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, `{`, `\{`, `}`, `\}`,
		"[:digit:]", "0-9", "[:lower:]", "a-z", "[:upper:]", "A-Z", "[:alpha:]", "a-zA-Z",
		"[:alnum:]", "a-zA-Z0-9", "[:xdigit:]", "0-9a-fA-F", "[:space:]", " \t-\r", "[:blank:]", " \t",
	).Replace(pattern)
}
