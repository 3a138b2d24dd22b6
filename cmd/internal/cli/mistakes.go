package cli

import (
	"errors"
	"os"
	"os/exec"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/pflag"
)

// This file guesses what a command line that is wrong was meant to say.

func unknownCommand(word string) error {
	if strings.HasPrefix(word, "-") {
		return usagef("a command must come first, and %s after it\n    `cuebox --help` lists the commands.", word)
	}
	var names []string
	for _, c := range listedCommands() {
		names = append(names, c.name)
	}
	meant := word
	switch word { // as other tools call them
	case "ps", "list", "status":
		meant = "ls"
	case "stop", "rm", "kill", "destroy":
		meant = "down"
	case "start":
		meant = "up"
	case "test":
		meant = "run"
	case "inspect":
		meant = "show"
	case "prune":
		meant = "gc"
	}
	return usagef("unknown command %q%s\n    `cuebox --help` lists the commands.", word, didYouMean(meant, names))
}

// lacksADash returns the first long flag that is written with one dash. Parsed, -profile would be -p with the value "rofile".
func lacksADash(args []string, flags *pflag.FlagSet) string {
	for _, arg := range args {
		if arg == "--" {
			break
		}
		if name, _, _ := strings.Cut(arg, "="); strings.HasPrefix(name, "-") && flags.Lookup(name[1:]) != nil {
			return name
		}
	}
	return ""
}

// strayProgram returns the operand at which a command seems to begin, if "--" was forgotten.
func (c command) strayProgram(operands []string) string {
	if !c.takesCommand {
		return ""
	}
	for i, operand := range operands {
		if i < c.least || i == 0 && strings.HasPrefix(c.operands, "[ID]") && couldBeID(operand) {
			continue
		}
		if !c.takesFolders() {
			return operand
		}
		if info, err := os.Stat(operand); err == nil && info.IsDir() {
			continue
		}
		if _, err := exec.LookPath(operand); err == nil {
			return operand
		}
	}
	return ""
}

// missing names the operand that should follow those that were given.
func (c command) missing(given int) string {
	placeholders := strings.Fields(c.operands)
	if given >= len(placeholders) {
		return "too few arguments"
	}
	return "missing argument: " + strings.TrimSuffix(placeholders[given], "...")
}

func suggestFlag(err error, flags *pflag.FlagSet) string {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return ""
	}
	var names []string
	flags.VisitAll(func(flag *pflag.Flag) { names = append(names, "--"+flag.Name) })
	return didYouMean("--"+unknown.GetSpecifiedName(), names)
}

func didYouMean(word string, known []string) string {
	best, least := "", 3
	for _, candidate := range known {
		if distance := levenshtein.ComputeDistance(word, candidate); distance < least && distance < len(strings.TrimLeft(word, "-")) {
			best, least = candidate, distance
		}
	}
	if best == "" {
		return ""
	}
	return "; did you mean " + best + "?"
}
