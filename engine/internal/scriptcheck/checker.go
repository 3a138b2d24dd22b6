package scriptcheck

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// maxRefusals is how many are reported of one script.
const maxRefusals = 100

// checker is one reading of a script.
type checker struct {
	rules  Rules
	script Script
	files  filesystem

	// blanks takes each variable that the script sets to be empty at times, as it is before that.
	blanks bool

	learnt *effects // from the previous reading; nil in the first
	found  *effects

	dirs     []string // where the script may be by now; "" for a folder that is not known
	adrift   bool     // a loop or function changed folder, so dirs is only a guess
	repeated bool     // inside a loop, function or trap, which may run at another time
	scrubbed bool     // inside a wrapper that drops or replaces variables, such as sudo
	depth    int      // of scripts within strings

	refusals []Refusal
}

// effects is what a script does, anywhere, that bears on its other commands.
type effects struct {
	variables map[string]variable
	functions map[string]bool
	written   map[string]bool // files that get new contents; true for a glob, or what may be a whole folder
	moves     bool            // it changes folder
}

// site is a piece of a script, to name in a refusal.
type site struct {
	source       string
	line, column int
}

// read returns the refusals of the last of several readings. Loops and functions let a late command bear on
// an early one, so each starts from what the one before learnt of the whole script. The first assumes the worst.
func (c *checker) read() []Refusal {
	const readings = 4
	c.found = nil
	for range readings {
		c.learnt, c.found = c.found, &effects{variables: map[string]variable{}, functions: map[string]bool{}, written: map[string]bool{}}
		c.dirs, c.adrift, c.refusals = []string{c.fromWorkspace(c.script.Dir)}, false, nil
		c.run()
	}
	return c.refusals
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
		powerShellWalker{c}.walk()
	default:
		c.shell(c.script.Text, c.script.Shell, nil, nil)
	}
}

func (c *checker) refuse(at site, field Field, reason string) {
	if len(c.refusals) == maxRefusals {
		return
	}
	command, _, _ := strings.Cut(fmt.Sprintf("%.200s", at.source), "\n")
	if command != at.source {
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
	dirs, adrift, scrubbed := c.dirs, c.adrift, c.scrubbed
	check()
	c.dirs, c.adrift, c.scrubbed = dirs, adrift, scrubbed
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
