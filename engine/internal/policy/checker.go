package policy

import (
	"slices"
	"strings"
	"unicode"
)

// checker is one reading of a script.
type checker struct {
	rules  Rules
	script Script
	files  filesystem

	learnt *effects // from the previous reading; nil in the first
	found  *effects

	dirs     []string // where the script may be by now; "" for a folder that is not known
	adrift   bool     // a loop or function changed folder, so dirs is only a guess
	repeated bool     // inside a loop, function or trap, which may run at another time
	depth    int      // of scripts within strings

	refusals []Refusal
}

// effects is what a script does, anywhere, that bears on its other commands.
type effects struct {
	variables map[string]variable
	functions map[string]bool
	written   map[string]bool // files that get new contents
	moves     bool            // it changes folder
}

// site is a piece of a script, to name in a refusal.
type site struct {
	source       string
	line, column int
}

func newChecker(rules Rules, script Script, readlink Readlink, learnt *effects) *checker {
	c := &checker{rules: rules, script: script, learnt: learnt, files: filesystem{readlink, script.Windows}}
	c.found = &effects{variables: map[string]variable{}, functions: map[string]bool{}, written: map[string]bool{}}
	c.dirs = []string{c.fromWorkspace(script.Dir)}
	return c
}

func (c *checker) run() {
	for _, name := range c.script.Env {
		if steersCommands(name, c.script.Windows) {
			c.unseen(site{name, 1, 1}, "setting this variable changes what a command runs")
		}
	}
	switch {
	case len(c.script.Args) > 0:
		args := make([]arg, len(c.script.Args))
		for i, text := range c.script.Args {
			args[i] = literal(text, site{text, 1, i + 1})
		}
		c.program(args)
	case c.script.Shell == PowerShell:
		c.powerShell()
	default:
		c.shell(c.script.Text, c.script.Shell, nil, nil)
	}
}

func (c *checker) refuse(at site, field Field, reason string) {
	command, _, more := strings.Cut(at.source, "\n")
	if more {
		command += "..."
	}
	// A parser's message may quote the script.
	reason = strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, reason)
	refusal := Refusal{Command: command, Line: at.line, Column: at.column, Field: field, Reason: reason}
	if !slices.Contains(c.refusals, refusal) {
		c.refusals = append(c.refusals, refusal)
	}
}

// unknowable refuses something that could hide a command or a path.
func (c *checker) unknowable(at site, reason string) {
	field := WritePaths
	switch {
	case c.rules.Allow != nil:
		field = Allowlist
	case len(c.rules.Deny) > 0:
		field = Denylist
	case c.rules.Read != nil:
		field = ReadPaths
	}
	c.refuse(at, field, reason)
}

// unseen refuses something that runs code from outside the script. Path lists alone let that pass,
// as they let any program run.
func (c *checker) unseen(at site, reason string) {
	if c.rules.limitCommands() {
		c.unknowable(at, reason)
	}
}

// perhaps checks code that may or may not run.
func (c *checker) perhaps(check func()) {
	before := c.dirs
	check()
	c.dirs = union(before, c.dirs)
}

// apart checks code that runs in a process of its own.
func (c *checker) apart(check func()) {
	dirs, adrift := c.dirs, c.adrift
	check()
	c.dirs, c.adrift = dirs, adrift
}

// repeatedly checks code that may run any number of times.
func (c *checker) repeatedly(check func()) {
	outer := c.repeated
	c.repeated = true
	c.perhaps(check)
	c.repeated = outer
}

func union(a, b []string) []string {
	all := slices.Concat(a, b)
	slices.Sort(all)
	return slices.Compact(all)
}

// among reports whether word is one of the space-separated words.
func among(word, words string) bool {
	for candidate := range strings.FieldsSeq(words) {
		if candidate == word {
			return true
		}
	}
	return false
}
