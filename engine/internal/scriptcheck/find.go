package scriptcheck

import (
	"slices"
	"strings"
)

// findTests names the parts of find's expression whose next argument is only text.
const findTests = "-name -iname -path -ipath -wholename -regex -iregex -lname -type -size -perm -user -group " +
	"-mtime -mmin -maxdepth -mindepth -printf"

func (c unwrapper) find(args []arg) {
	roots := findRoots(args)
	use := reads
	var found []string
	for _, root := range roots {
		for _, value := range root.values {
			found = append(found, value+"/*")
		}
	}
	textAt := -1
	// Every argument is looked at, those within an -exec too: a computed one may end it early.
	for i, a := range args {
		switch {
		case among(a.text, "-exec -ok -execdir -okdir"):
			c.findExec(args[i+1:], found, strings.HasSuffix(a.text, "dir"))
		case i == textAt && !a.many:
		case a.mayBe("-exec") || a.mayBe("-ok") || a.mayBe("-execdir") || a.mayBe("-okdir"):
			// Alone it is no command: that takes a terminator further on.
			if a.many || slices.ContainsFunc(args[i+1:], func(b arg) bool { return b.mayBe(";") || b.mayBe("+") }) {
				c.unknowable(a.site, "it may become find's -exec: quote it, and start a path with ./")
			}
		case among(a.text, findTests):
			textAt = i + 1
		case a.text == "-delete":
			use = writes
		case among(a.text, "-fprint -fprint0 -fprintf -fls") && i+1 < len(args):
			c.open(args[i+1], replaces)
		}
	}
	c.each(roots, use)
}

func findRoots(args []arg) []arg {
	for len(args) > 0 && among(args[0].text, "-H -L -P") {
		args = args[1:]
	}
	end := slices.IndexFunc(args, func(a arg) bool { return strings.HasPrefix(a.text, "-") || among(a.text, "( !") })
	switch {
	case end == 0:
		return []arg{literal(".", args[0].site)}
	case end > 0:
		return args[:end]
	}
	return args
}

func (c unwrapper) findExec(args []arg, found []string, moves bool) {
	var command []arg
	for i, a := range args {
		if a.text == ";" {
			break
		}
		if a.text == "+" && i > 0 && args[i-1].text == "{}" {
			command[i-1].many = true
			break
		}
		command = append(command, a.replacing("{}", found))
	}
	if len(command) > 0 {
		c.apart(func() {
			c.adrift = c.adrift || moves
			c.program(command)
		})
	}
}
