package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/pflag"

	"github.com/cuebox/cuebox/cmd/internal/manual"
)

const (
	// meaningWidth keeps the help within 100 columns.
	meaningWidth = 70
	// onlyOnce annotates a flag that collects values, on a command that refuses a second one.
	onlyOnce = "only-once"
)

func (c command) writeHelp(w io.Writer, flags *pflag.FlagSet) {
	fmt.Fprintf(w, "%s.\n\nExamples:\n  %s\n\nUsage:\n  %s\n\n", c.summary, strings.Join(c.examples, "\n  "), c.synopsis())
	if c.details != "" {
		fmt.Fprintf(w, "%s\n\n", c.details)
	}
	fmt.Fprintln(w, "Flags:")
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	for _, flag := range describeFlags(flags) {
		if strings.HasPrefix(flag.Term, "--") {
			flag.Term = "    " + flag.Term
		}
		fmt.Fprintf(table, "  %s\t%s\n", flag.Term, strings.Join(wrap(flag.Meaning, meaningWidth), "\n\t"))
	}
	table.Flush()
}

func wrap(text string, width int) []string {
	var lines []string
	for word := range strings.FieldsSeq(text) {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+len(word) < width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

// describeFlags serves the help and the manual alike.
func describeFlags(flags *pflag.FlagSet) []manual.Entry {
	var entries []manual.Entry
	flags.VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden {
			entries = append(entries, describeFlag(flag))
		}
	})
	return entries
}

func describeFlag(flag *pflag.Flag) manual.Entry {
	placeholder, usage := pflag.UnquoteUsage(flag)
	term := strings.TrimSpace("--" + flag.Name + " " + placeholder)
	if flag.Shorthand != "" {
		term = "-" + flag.Shorthand + ", " + term
	}
	if !slices.Contains([]string{"", "false", "0", "0s", "[]"}, flag.DefValue) {
		usage += " (default " + flag.DefValue + ")"
	}
	if _, once := flag.Annotations[onlyOnce]; !once && strings.HasSuffix(flag.Value.Type(), "Array") {
		usage += " (may be repeated)"
	}
	return manual.Entry{Term: term, Meaning: usage}
}

func writeOverview(w io.Writer) {
	fmt.Fprint(w, `cuebox runs a repository's end-to-end checks in a disposable sandbox.

Examples:
  cuebox run -- make test   start the Compose file's stack, run this command, and remove the stack
  cuebox init               write a spec for this repository
  cuebox run --reuse        run the spec's tests on a stack that stays warm

Usage:
  cuebox COMMAND [flags] [arguments]
`)
	table := tabwriter.NewWriter(w, 14, 0, 2, ' ', 0)
	group := ""
	for _, c := range listedCommands() {
		if c.group != group {
			group = c.group
			fmt.Fprintf(table, "\n%s:\n", group)
		}
		fmt.Fprintf(table, "  %s\t%s\n", c.name, c.summary)
	}
	table.Flush()
	fmt.Fprint(w, `
Exit status: 0 passed, 1 a check failed, 2 bad usage or spec, 3 the sandbox broke, 128+n signal n.
"cuebox COMMAND --help" tells more.
`)
}
