package script

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// WithArguments returns what [Argv] returned, with arguments for it: "$@" or $args in a script, and further words of a list.
// shell is empty for a list.
func WithArguments(argv []string, shell, script string, arguments []string) []string {
	switch {
	case len(arguments) == 0 || shell == "":
		return slices.Concat(argv, arguments)
	case shell == "powershell":
		const call = ") | Out-Default"
		// A variable is splatted, and not a list in place: the script would get that as one argument.
		encoded := base64.StdEncoding.EncodeToString([]byte(strings.Join(arguments, "\x00")))
		given := `$cueboxArguments = [Text.Encoding]::UTF8.GetString([Convert]::FromBase64String('` + encoded + `')).Split([char]0); `
		argv = slices.Clone(argv)
		last := len(argv) - 1
		argv[last] = strings.Replace(argv[last], call, ") @cueboxArguments | Out-Default", 1)
		return slices.Insert(argv, slices.Index(argv, "-Command")+1, split(given)...)
	case len(script) > maxArgument: // It has its $0 already, and shifts its own parts away.
		return slices.Concat(argv, arguments)
	}
	argv = slices.Concat(argv, argv[:1], arguments)
	if argv[1] == "-c" { // the prelude
		argv[2] = strings.ReplaceAll(argv[2], `"$1"`, `"$@"`)
	}
	return argv
}

// Reading says how many of its arguments a script reads.
type Reading int

// The readings.
const (
	ReadsNone Reading = iota
	// ReadsSome is for a script that names them by number only.
	ReadsSome
	ReadsAll
)

var powerShellArguments = regexp.MustCompile(`(?mi)^[^#\n]*([$@]args\b|\bparam\s*\()`)

// Reads tells how many of its arguments a script reads. In doubt it reads them all.
func Reads(shell, script string) Reading {
	if shell == "powershell" {
		if powerShellArguments.MatchString(script) {
			return ReadsAll
		}
		return ReadsNone
	}
	file, err := Parse(script)
	if err != nil {
		return ReadsAll // its shell will say what is wrong
	}
	reading := ReadsNone
	syntax.Walk(file, func(node syntax.Node) bool {
		reading = max(reading, readingOf(node))
		_, hasOwnArguments := node.(*syntax.FuncDecl)
		return !hasOwnArguments
	})
	return reading
}

func readingOf(node syntax.Node) Reading {
	switch node := node.(type) {
	case *syntax.ParamExp:
		switch {
		case node.Param == nil || node.Length:
		case node.Param.Value == "@" || node.Param.Value == "*":
			return ReadsAll
		case node.Param.Value != "0" && strings.Trim(node.Param.Value, "0123456789") == "":
			return ReadsSome
		}
	case *syntax.WordIter:
		if !node.InPos.IsValid() {
			return ReadsAll
		}
	case *syntax.CallExpr:
		if len(node.Args) > 0 && slices.Contains([]string{"shift", "getopts"}, node.Args[0].Lit()) {
			return ReadsAll
		}
	}
	return ReadsNone
}
