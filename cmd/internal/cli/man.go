package cli

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/cuebox/cuebox/cmd/internal/manual"
)

func manCommand() command {
	return command{
		name: "man", group: groupSetup,
		summary:  "Print the manual page",
		examples: []string{"cuebox man | man -l -"},
		declare: func(flags *pflag.FlagSet) action {
			markdown := flags.Bool("markdown", false, "print Markdown in place of roff")
			return func(_ context.Context, a *app, _ input) error {
				if *markdown {
					a.printf("%s", manual.Markdown(reference()))
				} else {
					a.printf("%s", manual.Man(currentVersion(), reference()))
				}
				return nil
			}
		},
	}
}

func reference() []manual.Command {
	var described []manual.Command
	for _, c := range listedCommands() {
		entry := manual.Command{Name: c.name, Group: c.group, Synopsis: c.synopsis(), Summary: c.summary, Details: c.details, Examples: c.examples}
		flags := pflag.NewFlagSet(c.name, pflag.ContinueOnError)
		flags.SortFlags = false
		c.declare(flags)
		entry.Flags = describeFlags(flags)
		described = append(described, entry)
	}
	return described
}
