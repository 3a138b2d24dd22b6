package scriptcheck

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// What well-known programs do with their operands.
const (
	takesText    = "echo printf true false expr seq sleep tr basename dirname printenv"
	takesPattern = "grep egrep fgrep rg sed awk gawk mawk jq" // the first is a pattern or a program
	readsFiles   = "cat tac head tail wc ls stat file du cmp diff sort uniq cut nl od xxd strings base64 " +
		"md5sum sha1sum sha256sum less more tar " + takesPattern
	writesFiles = "rm rmdir unlink shred mkdir mkfifo touch truncate chmod chown chgrp"
	writesLast  = "cp mv ln install rsync"
)

// outputOptions names, for each program, the options whose value is a path that it writes.
var outputOptions = map[string]string{
	"cp": "-t --target-directory", "mv": "-t --target-directory", "ln": "-t --target-directory",
	"install": "-t --target-directory", "dd": "of", "wget": "-O -o -P --output-document",
	"curl": "-o -D -c", "sort": "-o", "go": "-o", "cc": "-o", "gcc": "-o", "clang": "-o", "unzip": "-d",
}

var (
	url            = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9+.-]+://`)
	attachedPath   = regexp.MustCompile(`^-[a-zA-Z]+[/.]`)
	inPlace        = regexp.MustCompile(`^(-[a-zA-Z]*i|--in-place)`)
	patternIsGiven = regexp.MustCompile(`^(-[a-zA-Z]*[ef]|--(regexp|expression|file))`)
)

// arguments checks a program's arguments as paths.
func (c *checker) arguments(name arg, args []arg) {
	program := programName(name.text)
	if among(program, takesText) {
		return
	}
	operands, targets := c.optionPaths(program, args)
	if among(program, writesLast) {
		if last := len(operands) - 1; len(targets) == 0 && last >= 0 {
			operands, targets = operands[:last], operands[last:]
			c.each(targets, replaces)
		}
		c.copied(operands, targets)
	}
	given := func(option *regexp.Regexp) bool {
		return slices.ContainsFunc(args, func(a arg) bool { return option.MatchString(a.text) })
	}
	if among(program, takesPattern) && len(operands) > 0 && !operands[0].many && !given(patternIsGiven) {
		operands = operands[1:]
	}
	for _, operand := range operands {
		switch {
		case program == "tee", program == "sed" && given(inPlace):
			c.open(operand, replaces)
		case among(program, writesFiles), program == "mv":
			c.open(operand, writes)
		case among(program, readsFiles), among(program, writesLast):
			c.open(operand, reads)
		default:
			c.mention(operand)
		}
	}
}

// copied notes what the sources fill if a target is a folder.
func (c *checker) copied(sources, targets []arg) {
	for _, target := range targets {
		for _, source := range sources {
			for _, value := range source.values {
				c.noteWritten(target.then(literal("/"+path.Base(value), site{})), true)
			}
		}
	}
}

// optionPaths checks the paths in options (--opt=path, -opath, key=path). It returns the operands, and those paths that are written.
func (c *checker) optionPaths(program string, args []arg) (operands, targets []arg) {
	outputs := outputOptions[program] + " --output"
	value := func(option string, a arg) {
		if among(option, outputs) {
			targets = append(targets, a)
			c.open(a, replaces)
		} else {
			c.mention(a)
		}
	}
	for i := 0; i < len(args); i++ {
		a := args[i]
		key, _, keyed := strings.Cut(a.prefix(), "=")
		switch {
		case a.text == "--":
			return append(operands, args[i+1:]...), targets
		case !strings.HasPrefix(a.text, "-"):
			operands = append(operands, a)
			if keyed && identifier.MatchString(key) && !among(program, takesPattern) {
				value(key, a.from(len(key)+1))
			}
		case i+1 < len(args) && among(a.text, outputs):
			i++
			value(a.text, args[i])
		case i+1 < len(args) && a.text == "-e" && among(program, takesPattern), a.text == "-d" && program == "cut":
			i++
		case keyed:
			value(key, a.from(len(key)+1))
		case attachedPath.MatchString(a.text) && !among(program, "cut awk"):
			end := strings.IndexAny(a.text, "/.")
			value("-"+a.text[end-1:end], a.from(end))
		}
	}
	return operands, targets
}

// mention checks an argument that may or may not be a path.
func (c *checker) mention(a arg) {
	switch scheme := url.FindString(a.text); {
	case strings.EqualFold(scheme, "file://"):
		c.open(a.from(len(scheme)), reads)
	case strings.HasPrefix(a.text, "@"): // as curl and compilers take a file
		c.open(a.from(1), mayRead)
	case scheme == "":
		c.open(a, mayRead)
	}
}
