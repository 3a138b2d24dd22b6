package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// command is one of cuebox's commands.
type command struct {
	name string
	// group is its heading in the overview; without one it is hidden.
	group string
	// operands shows what follows the name, as in "ID [SERVICE]...".
	operands string
	// least and most bound the operands before "--"; a negative most is no bound.
	least, most int
	// takesCommand allows a command after "--".
	takesCommand bool
	// verbatim takes every argument for an operand.
	verbatim bool
	// standalone is set if the name begins with that of a program of its own, such as sandboxer.
	standalone bool
	summary    string
	details    string
	examples   []string
	// declare adds the command's flags, and returns what runs once they are parsed.
	declare func(*pflag.FlagSet) action
}

type action func(ctx context.Context, a *app, in input) error

// input is what is left of a command line after its flags.
type input struct {
	operands []string
	// command is what follows "--".
	command []string
}

// folder returns the operand of a command that takes one [DIR].
func (in input) folder() string {
	if len(in.operands) == 0 {
		return "."
	}
	return in.operands[0]
}

// The groups of commands.
const (
	groupRun     = "Run a repository's checks"
	groupKeep    = "Sandboxes that stay"
	groupChanges = "What a sandbox changed"
	groupSetup   = "Setting up"
)

func commands() []command {
	return []command{
		runCommand(), watchCommand(), checkCommand(), planCommand(), mergeCommand(),
		upCommand(), listCommand(), showCommand(), execCommand(), logsCommand(), extendCommand(), resetCommand(), downCommand(), seedsCommand(), gcCommand(),
		diffCommand(), applyCommand(), rollbackCommand(), snapshotCommand(), restoreCommand(), snapshotsCommand(),
		initCommand(), lockCommand(), doctorCommand(), schemaCommand(), shimCommand(), completionCommand(), manCommand(), versionCommand(),
		keeperCommand(), legacyCommand(), completeCommand(),
	}
}

// listedCommands leaves out the hidden ones.
func listedCommands() []command {
	return slices.DeleteFunc(commands(), func(c command) bool { return c.group == "" })
}

func (a *app) dispatch(ctx context.Context, args []string) error {
	if len(args) == 0 {
		writeOverview(a.Stderr)
		return exitError(exitUsage)
	}
	switch name := args[0]; {
	case name == "help" && len(args) > 1:
		args = []string{args[1], "--help"}
	case name == "help" || name == "--help" || name == "-h":
		writeOverview(a.Stdout)
		return nil
	case name == "--version":
		args = []string{"version"}
	}
	all := commands()
	i := slices.IndexFunc(all, func(c command) bool { return c.name == args[0] })
	if i < 0 {
		return unknownCommand(args[0])
	}
	return all[i].invoke(ctx, a, args[1:])
}

// flags returns the command's flags, with those that every command has.
func (c command) flags(a *app) (*pflag.FlagSet, action) {
	flags := pflag.NewFlagSet(c.name, pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.SortFlags = false
	act := c.declare(flags)
	flags.StringArrayVar(&a.policies, "policy", nil, "hold every sandbox to the constraints in `FILE`")
	flags.BoolVarP(&a.verbose, "verbose", "v", false, "log every call to a runner")
	return flags, act
}

func (c command) invoke(ctx context.Context, a *app, args []string) error {
	flags, act := c.flags(a)
	if c.verbatim {
		args = append([]string{"--"}, args...)
	}
	if word := lacksADash(args, flags); word != "" {
		return c.misuse(fmt.Sprintf("unknown flag: %s; did you mean -%s?", word, word))
	}
	err := flags.Parse(args)
	if errors.Is(err, pflag.ErrHelp) {
		c.writeHelp(a.Stdout, flags)
		return nil
	}
	// This comes before a flag's error, since that flag was then meant for the program.
	if program := c.strayProgram(flags.Args()); program != "" && !slices.Contains(args, "--") {
		return c.misuse(fmt.Sprintf(`unexpected argument %q; to run it as a command, put "--" before it`, program))
	}
	if err != nil {
		return c.misuse(err.Error() + suggestFlag(err, flags))
	}
	in := input{operands: flags.Args()}
	if dash := flags.ArgsLenAtDash(); dash >= 0 && c.takesCommand {
		in.operands, in.command = in.operands[:dash:dash], in.operands[dash:]
		if len(in.command) == 0 {
			return c.misuse(`no command follows "--"`)
		}
	}
	switch {
	case len(in.operands) < c.least:
		return c.misuse(c.missing(len(in.operands)))
	case c.most >= 0 && len(in.operands) > c.most:
		return c.misuse(fmt.Sprintf("unexpected argument %q", in.operands[c.most]))
	}
	err = act(ctx, a, in)
	if c.takesFolders() {
		a.annotate(err, in.operands)
	}
	return err
}

func (c command) takesFolders() bool { return strings.HasPrefix(c.operands, "[DIR]") }

func (c command) misuse(what string) error {
	return usagef("%s\n    Usage: %s\n    `%s --help` tells more.", what, c.synopsis(), c.title())
}

// title is what the user types.
func (c command) title() string {
	if c.standalone {
		return c.name
	}
	return "cuebox " + c.name
}

func (c command) synopsis() string {
	return strings.TrimSpace(c.title() + " [flags] " + c.operands)
}
