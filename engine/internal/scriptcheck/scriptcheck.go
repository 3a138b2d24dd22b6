// Package scriptcheck checks a command against allow, deny and path lists before it runs.
//
// [Check] parses a script and never runs it. It finds every command, sees through wrappers such as
// env, xargs and sh -c, and refuses what it cannot know beforehand. Lists catch mistakes, and
// confinement is the boundary: an allowed interpreter (python, awk, make) can do anything that the
// enforced limits allow.
//
// # Commands
//
// The deny list wins. It matches a name whatever its quoting, folder, letter case, ".exe",
// PowerShell alias or module prefix. The allow list is literal: a bare name permits that name, and a
// program given by path must be listed by that path. A wrapper must be allowed as well as what it
// runs, and a shell may run a script file only if the file is listed by its path.
//
// These need no listing, though they can be denied: the script's own top-level functions, and
//
//	: [ true false test echo printf pwd cd pushd popd exit return break continue shift set shopt
//	export readonly local declare typeset unset read mapfile readarray getopts let wait trap umask
//	type command builtin exec
//
// and in PowerShell Write-Output, Write-Host, Write-Error, Write-Warning, Write-Verbose, Out-Null,
// Out-String, ForEach-Object, Where-Object, Select-Object, Get-Location, Set-Location and Set-StrictMode.
//
// # Paths
//
// The workspace may always be read and written, as may /dev/null, /dev/zero, /dev/full, /dev/random,
// /dev/urandom, /dev/tty, /dev/stdin, /dev/stdout, /dev/stderr and /dev/fd/N. Nothing else is
// implied, neither /etc nor /tmp. Every argument counts as a path that is read, unless the program
// is known to take it as text (echo, grep's pattern) or to write it (rm, tee, cp's target). A computed
// path is refused in a redirection and for programs that are known to take files, such as cat.
//
// # PowerShell
//
// A PowerShell script is checked from its [Tree]. Run [ParserCommand] wherever the script would
// run, and pass what it prints to [DecodeTree].
package scriptcheck

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Rules are the lists that a script is held to. A nil list is absent, and an empty one permits
// nothing. Relative paths start at the workspace.
type Rules struct {
	// Allow and Deny hold programs' names or paths.
	Allow, Deny []string
	// Read limits both reading and writing, and Write only writing. What is writable is readable.
	Read, Write []string
}

// Any reports whether there is a list to check against.
func (r Rules) Any() bool { return r.limitCommands() || r.limitPaths() }

func (r Rules) limitCommands() bool { return r.Allow != nil || len(r.Deny) > 0 }
func (r Rules) limitPaths() bool    { return r.Read != nil || r.Write != nil }

// ValidateEntry says why an entry of a command list could never match, if that is so.
func ValidateEntry(entry string) error {
	program, arguments, _ := strings.Cut(entry, " ")
	switch {
	case program == "":
		return fmt.Errorf("%q names no program", entry)
	case strings.ContainsAny(entry, "*?"):
		return fmt.Errorf("%q is a pattern: list each program by its name or path", entry)
	case arguments != "" && (!strings.ContainsAny(program, `/\`) || strings.HasPrefix(arguments, "-")):
		return fmt.Errorf("%q has arguments: list the program alone, as %q", entry, program)
	}
	return nil
}

// Shell is the language of a script.
type Shell string

// The shells, spelt as in a spec. A script for Sh is read both as POSIX and as bash would read it.
const (
	Sh         Shell = "sh"
	Bash       Shell = "bash"
	PowerShell Shell = "powershell"
)

// Script is a command to check, with what is known of the place where it will run.
type Script struct {
	// Args, if not empty, is a program and its arguments, which no shell reads.
	Args []string
	// Text is the script otherwise. The default Shell is Sh.
	Text  string
	Shell Shell
	// Tree is Text as PowerShell parsed it. Without it a PowerShell script is refused.
	Tree *Tree

	// Workspace is an absolute path, real or symbolic. Dir is absolute or relative to it.
	Workspace, Dir string
	// Above leads from Workspace up to the folder that may be used whole. It is empty for Workspace itself.
	Above string
	// Windows is set where paths have drives and backslashes, and ignore letter case.
	Windows bool
	// Env names the variables that the spec gives the script. Under a command list, those that
	// change what a name runs (PATH, BASH_ENV, LD_PRELOAD...) are refused.
	Env []string
	// Values holds the variables whose values are known, such as CUEBOX_WORKSPACE and HOME.
	Values map[string]string
}

// Readlink returns the target of the symbolic link at an absolute path, or an error if there is
// none. os.Readlink is one.
type Readlink func(path string) (string, error)

// Field is a field of a spec's constraints.
type Field string

// The fields that can forbid a command.
const (
	Allowlist  Field = "command_allowlist"
	Denylist   Field = "command_denylist"
	ReadPaths  Field = "allowed_read_paths"
	WritePaths Field = "allowed_write_paths"
)

// Refusal is one reason why a script may not run.
type Refusal struct {
	// Command is the command or construct, as it is written.
	Command string
	// Line and Column count from 1 within the script. In an argument list, Column counts arguments.
	// What is inside a string, as after sh -c, has the string's position.
	Line, Column int
	Field        Field
	Reason       string
}

// Check returns every reason why the script may not run, in the order of the text.
// With a nil readlink it does no I/O, and compares paths as they are written.
func Check(rules Rules, script Script, readlink Readlink) []Refusal {
	if !rules.Any() {
		return nil
	}
	c := &checker{rules: rules, script: script, files: filesystem{readlink, script.Windows}}
	refusals := c.read()
	if len(refusals) == 0 && rules.limitCommands() {
		// Paths are spared this, or "$dir/file" would always be taken for "/file".
		c.rules, c.blanks = Rules{Allow: rules.Allow, Deny: rules.Deny}, true
		refusals = c.read()
	}
	slices.SortStableFunc(refusals, func(a, b Refusal) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	return refusals
}
