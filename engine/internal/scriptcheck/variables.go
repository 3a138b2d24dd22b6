package scriptcheck

import (
	"regexp"
	"slices"
	"strings"
)

// variable is everything that a script assigns to one name.
type variable struct {
	values  []string
	unknown bool
	array   bool
}

const (
	// steering variables change which program a name means, or run code of their own.
	steering = "PATH PATHEXT CDPATH ENV BASH_ENV SHELLOPTS BASHOPTS BASH_CMDS BASH_ALIASES BASH_LOADABLES_PATH " +
		"EXECIGNORE PS0 PS4 PROMPT_COMMAND SHELL COMSPEC PSMODULEPATH TEXTDOMAINDIR LD_PRELOAD LD_AUDIT LD_LIBRARY_PATH"
	// Bash evaluates what is assigned to its counters as arithmetic.
	counters = "RANDOM SRANDOM SECONDS EPOCHSECONDS LINENO OPTIND HISTCMD BASHPID PPID UID EUID"
	// The shell itself fills these with text that a script can choose.
	shellFilled = "_ REPLY OPTARG PWD OLDPWD MAPFILE FUNCNAME DIRSTACK PIPESTATUS GROUPS COPROC"
)

var (
	identifier = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	integer    = regexp.MustCompile(`^-?([0-9]*|0[xX][0-9a-fA-F]+|[0-9]+#[0-9a-zA-Z]*)$`)
)

func steersCommands(name string, anyCase bool) bool {
	if anyCase || name == "PSModulePath" {
		name = strings.ToUpper(name)
	}
	return among(name, steering) || strings.HasPrefix(name, "BASH_FUNC_") || strings.HasPrefix(name, "DYLD_")
}

func filledByShell(name string) bool {
	return among(name, shellFilled) || strings.HasPrefix(name, "BASH_") || !identifier.MatchString(name)
}

func allNumbers(values []string) bool {
	return values != nil && !slices.ContainsFunc(values, func(v string) bool { return !integer.MatchString(v) })
}

// assign records that a variable may get one of the values; nil stands for any.
func (c *checker) assign(name string, values []string, at site) {
	switch {
	case steersCommands(name, c.script.Windows):
		c.unseen(at, "changing "+name+" changes what a command runs")
	case among(name, counters) && !allNumbers(values):
		c.unknowable(at, "bash evaluates what is assigned to "+name+", which can run commands")
	}
	v := c.found.variables[name]
	v.values = union(v.values, values)
	v.unknown = v.unknown || values == nil || len(v.values) > maxValues
	c.found.variables[name] = v
}

func (c *checker) assignArray(name string, at site) {
	c.assign(name, nil, at)
	c.found.variables[name] = variable{unknown: true, array: true}
}

// assignTo handles a variable that is named by an argument, as in `read name`.
func (c *checker) assignTo(name arg, values []string) {
	if c.plainName(name) {
		c.assign(name.text, values, name.site)
	}
}

func (c *checker) plainName(name arg) bool {
	plain := identifier.MatchString(name.text)
	if !plain {
		c.unknowable(name.site, "a computed or subscripted variable name can run commands: write a plain name")
	}
	return plain
}

func (c *checker) changes(name string) bool {
	if c.learnt == nil {
		return true
	}
	_, changed := c.learnt.variables[name]
	return changed
}

// lookUp returns what a variable can hold at any point of the script.
func (c *checker) lookUp(name string) arg {
	given, isGiven := c.script.Values[name]
	switch {
	case among(name, counters):
		return number(true)
	case name == "PWD" && !c.changes(name) && !slices.Contains(c.dirs, ""):
		return arg{text: "/" + hole, values: c.dirs}
	case c.learnt == nil || filledByShell(name) || isGiven && c.scrubbed:
		return arg{text: hole}
	case isGiven && !c.changes(name):
		return literal(given, site{})
	case !c.changes(name) || c.learnt.variables[name].unknown || !isGiven && slices.Contains(c.script.Env, name):
		return arg{text: hole}
	case isGiven || c.blanks:
		return arg{text: hole, values: union(c.learnt.variables[name].values, []string{given})}
	}
	return arg{text: hole, values: c.learnt.variables[name].values}
}

func (c *checker) mayBeArray(name string) bool {
	return filledByShell(name) || c.learnt != nil && c.learnt.variables[name].array
}
