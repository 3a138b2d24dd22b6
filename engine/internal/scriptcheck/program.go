package scriptcheck

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// program checks a program that is started with the given arguments, and whatever it starts in turn.
func (c *checker) program(args []arg) {
	name := args[0]
	if !name.known() {
		c.unknowable(name.site, "the command's name is computed, so it cannot be checked beforehand")
		return
	}
	if c.notDenied(name) && !among(name.text, "true false echo printf test [ pwd") {
		c.listed(name)
	}
	c.notRewritten(name)
	for _, program := range c.identities(name) {
		if c.wrapper(program, name, args[1:]) {
			return
		}
	}
	c.arguments(name, args[1:])
}

// programName reduces the spellings of a program to one.
func programName(spelling string) string {
	name := strings.ToLower(path.Base(strings.ReplaceAll(spelling, `\`, "/")))
	if trimmed := strings.TrimRight(name, ". "); trimmed != "" { // Windows ignores these
		name = trimmed
	}
	if extension := path.Ext(name); among(extension, ".exe .com .bat .cmd") {
		return strings.TrimSuffix(name, extension)
	}
	return name
}

func (c *checker) isPath(name string) bool {
	return strings.Contains(name, "/") || (c.script.Windows || c.script.Shell == PowerShell) && strings.Contains(name, `\`)
}

// identities returns the names of a program: its own, and that of the file which it links to.
func (c *checker) identities(name arg) []string {
	names := []string{programName(name.text)}
	if c.isPath(name.text) {
		for _, file := range c.locate(name.text) {
			// Every applet links to busybox, which then goes by the link's name.
			if target := programName(file); file != "" && target != "busybox" {
				names = append(names, target)
			}
		}
	}
	return names
}

func (c *checker) notDenied(name arg) bool { return c.noneDenied(name.site, c.identities(name)) }

func (c *checker) noneDenied(at site, names []string) bool {
	for _, entry := range c.rules.Deny {
		denied := programName(entry)
		if slices.Contains(names, denied) || c.script.Tree != nil && slices.Contains(names, c.script.Tree.meaning(denied)) {
			c.refuse(at, Denylist, fmt.Sprintf("%q is on the list", entry))
			return false
		}
	}
	return true
}

func (c *checker) listed(name arg) {
	switch {
	case c.rules.Allow == nil:
	case c.isPath(name.text):
		if !c.listedByPath(name.text) {
			c.refuse(name.site, Allowlist, "a program that is given by path must be listed by that path, and run from a known folder")
		}
	case !slices.ContainsFunc(c.rules.Allow, func(entry string) bool { return c.sameName(entry, name.text) }):
		c.refuse(name.site, Allowlist, "it is not on the list")
	}
}

func (c *checker) sameName(entry, name string) bool {
	return entry == name || c.script.Windows && !c.isPath(entry) && programName(entry) == programName(name)
}

func (c *checker) listedByPath(file string) bool {
	lost := c.adrift || c.repeated && c.learnt != nil && c.learnt.moves
	if lost && !c.files.isAbs(file) {
		return false
	}
	// A program may act on the name it is called by, so a link under another name does not count.
	for _, located := range c.locate(file) {
		if !slices.ContainsFunc(c.rules.Allow, func(entry string) bool {
			return c.isPath(entry) && programName(entry) == programName(file) && c.fromWorkspace(entry) == located
		}) {
			return false
		}
	}
	return true
}

// notRewritten refuses to run a file that the script itself fills, as in `cp /bin/rm x; ./x`.
func (c *checker) notRewritten(file arg) {
	if c.learnt == nil {
		return
	}
	located := c.locate(file.text)
	for written, whole := range c.learnt.written {
		fills := func(file string) bool { return file == written || whole && matchesOrHolds(written, file) }
		mayBeOnPath := path.Base(written) == file.text && strings.HasSuffix(path.Dir(written), "bin")
		if mayBeOnPath || c.isPath(file.text) && slices.ContainsFunc(located, fills) {
			c.unseen(file.site, "the script writes this file, so what it runs cannot be known beforehand")
		}
	}
}

func matchesOrHolds(glob, file string) bool {
	for ; len(file) > 1; file = path.Dir(file) {
		if matches, _ := path.Match(glob, file); matches || file == glob {
			return true
		}
	}
	return false
}
