package scriptcheck

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

// access is what a command does with a path.
type access int

const (
	mayRead  access = iota // the argument need not be a path at all
	reads                  // it is a path
	writes                 // it is created, removed or changed
	replaces               // it gets new contents
)

var (
	device = regexp.MustCompile(`^/dev/(null|zero|full|u?random|tty|std(in|out|err)|fd/[0-9]+)$`)
	drive  = regexp.MustCompile(`^[A-Za-z]:`)
)

func (c *checker) each(args []arg, use access) {
	for _, a := range args {
		c.open(a, use)
	}
}

// open checks one path against the lists.
func (c *checker) open(a arg, use access) {
	field, verb, limited := ReadPaths, "read", c.rules.Read != nil
	if use >= writes {
		field, verb, limited = WritePaths, "written", c.rules.limitPaths()
	}
	if use == replaces {
		c.noteWritten(a, false)
	}
	values := a.values
	if values == nil && use == mayRead {
		values = []string{a.prefix()[:strings.LastIndex(a.prefix(), "/")+1]}
	}
	if values == nil && limited {
		c.refuse(a.site, field, "the path is computed, so it cannot be checked beforehand")
	}
	for _, value := range values {
		if value == "" || device.MatchString(value) || c.script.Windows && strings.EqualFold(value, "nul") {
			continue
		}
		for _, file := range c.locate(value) {
			switch {
			case !limited || c.permitted(file, use):
			case file == "":
				c.refuse(a.site, field, "where this path leads cannot be known beforehand")
			default:
				c.refuse(a.site, field, fmt.Sprintf("%q is outside the paths that may be %s", file, verb))
			}
		}
	}
}

func (c *checker) noteWritten(a arg, whole bool) {
	for _, value := range a.values {
		for _, file := range c.locate(value) {
			if value != "" && file != "" {
				c.found.written[file] = c.found.written[file] || whole
			}
		}
	}
}

func (c *checker) permitted(file string, use access) bool {
	roots := slices.Concat([]string{path.Clean(c.script.Above)}, c.rules.Write)
	if use < writes {
		roots = append(roots, c.rules.Read...)
	}
	return device.MatchString(file) || slices.ContainsFunc(roots, func(root string) bool {
		root = c.fromWorkspace(root)
		return root != "" && file != "" && strings.HasPrefix(file+"/", strings.TrimSuffix(root, "/")+"/")
	})
}

// locate returns the files that a path may mean from where the script is; "" for one that is not known.
func (c *checker) locate(file string) []string {
	if c.script.Shell == PowerShell {
		file = strings.ReplaceAll(file, `\`, "/")
	}
	var files []string
	for _, dir := range c.dirs {
		files = append(files, c.files.resolve(dir, file))
	}
	return union(files, nil)
}

func (c *checker) fromWorkspace(file string) string {
	return c.files.resolve(c.files.resolve("/", c.script.Workspace), file)
}

func (c *checker) changeDir(dir arg) {
	c.open(dir, reads)
	var dirs []string
	for _, value := range dir.values {
		dirs = union(dirs, c.locate(value))
		// A shell's cd takes .. to undo the last name, even if that is a link.
		dirs = union(dirs, c.locate(path.Clean(value)))
	}
	if len(dirs) == 0 || len(dirs) > maxValues {
		dirs = []string{""}
	}
	c.dirs, c.found.moves = dirs, true
	c.adrift = c.adrift || c.repeated || !dir.known()
}

// goBack handles popd and `cd -`, whose folder was checked when the script was first in it.
func (c *checker) goBack() {
	c.dirs, c.adrift, c.found.moves = []string{c.fromWorkspace(c.script.Dir)}, true, true
}

// filesystem resolves paths to one spelling: absolute, with forward slashes and no links.
type filesystem struct {
	readlink Readlink
	windows  bool
}

func (f filesystem) isAbs(file string) bool {
	return strings.HasPrefix(file, "/") || f.windows && (drive.MatchString(file) || strings.HasPrefix(file, `\`))
}

// resolve follows a path name by name, as the kernel does: link/.. is the parent of the link's
// target. It returns "" for a loop of links, or a relative path from an unknown folder.
func (f filesystem) resolve(dir, file string) string {
	const maxLinks = 40
	at, names := f.start(dir, file)
	for links := 0; len(names) > 0 && at != ""; {
		name := names[0]
		names = names[1:]
		// Some shells let .* match the parent.
		if matches, _ := path.Match(name, ".."); matches && name[0] == '.' && len(names) > 0 {
			name = ".."
		}
		next := path.Join(at, name)
		target, isLink := f.link(next)
		if !isLink {
			at = next
			continue
		}
		if links++; links > maxLinks {
			return ""
		}
		var first []string
		at, first = f.start(at, target)
		names = append(first, names...)
	}
	return at
}

func (f filesystem) start(dir, file string) (at string, names []string) {
	if f.isAbs(file) {
		dir = "/"
	}
	if f.windows {
		file = strings.ToLower(strings.ReplaceAll(file, `\`, "/"))
	}
	return dir, strings.Split(file, "/")
}

func (f filesystem) link(file string) (string, bool) {
	// Links under /proc and /dev/fd lead elsewhere for the script than for the one who checks it.
	if f.readlink == nil || strings.HasPrefix(file, "/proc/") || file == "/dev/fd" || device.MatchString(file) {
		return "", false
	}
	if f.windows {
		file = strings.TrimPrefix(file, "/")
	}
	target, err := f.readlink(file)
	return target, err == nil
}
