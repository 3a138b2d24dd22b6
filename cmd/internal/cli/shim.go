package cli

import (
	"context"
	"errors"
	"os/exec"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/cuebox/cuebox/cmd/internal/shim"
)

func shimCommand() command {
	return command{
		name: "shim", group: groupSetup,
		summary: "Keep `make e2e`, validate, sandboxer and e2e_framework working",
		details: "Without flags it prints a Makefile fragment that defines `make e2e REPO=NAME`. It never replaces a\n" +
			"file that it did not write.",
		examples: []string{"cuebox shim > cuebox.mk", "cuebox shim --bin ~/.local/bin", "cuebox shim --python ."},
		declare: func(flags *pflag.FlagSet) action {
			bin := flags.String("bin", "", "install validate and sandboxer in `DIR`")
			python := flags.String("python", "", "write the Python module e2e_framework to `DIR`")
			return func(_ context.Context, a *app, _ input) error {
				var files []shim.File
				if *bin != "" {
					files = shim.Programs(*bin)
				}
				if *python != "" {
					files = append(files, shim.PythonModule(*python)...)
				}
				if files != nil {
					return a.install(files)
				} else if flags.Changed("bin") || flags.Changed("python") {
					return usagef("the folder's name is empty")
				}
				a.printf("%s", shim.Makefile())
				return nil
			}
		},
	}
}

func (a *app) install(files []shim.File) error {
	if err := shim.Install(files); err != nil {
		return usagef("%v", err)
	}
	for _, file := range files {
		a.printf("wrote %s\n", file.Path)
	}
	if _, err := exec.LookPath("cuebox"); err != nil {
		a.warn("these files look for cuebox on PATH, and it is not there")
	}
	return nil
}

func legacyCommand() command {
	return command{
		name: "legacy", verbatim: true, most: -1,
		declare: func(*pflag.FlagSet) action {
			return func(ctx context.Context, a *app, in input) error {
				// The old tools knew one exit status for all that can go wrong.
				err := a.dispatchLegacy(ctx, in.operands)
				if errors.Is(err, context.Canceled) {
					return err
				}
				return exitWith(min(a.conclude(err), exitFailed))
			}
		},
	}
}

func legacyCommands() []command {
	return append([]command{makeCommand(), validateCommand("validate run"), validateCommand("e2e_framework run"), validateCommand("e2e_framework")}, sandboxerCommands()...)
}

// dispatchLegacy runs the command whose name args begin with, or else lists those that come near.
func (a *app) dispatchLegacy(ctx context.Context, args []string) error {
	var names, rows []string
	for _, c := range legacyCommands() {
		c.standalone = true
		name := strings.Fields(c.name)
		if len(args) >= len(name) && slices.Equal(args[:len(name)], name) {
			return c.invoke(ctx, a, args[len(name):])
		} else if len(args) == 0 || args[0] == name[0] {
			names = append(names, c.name)
			rows = append(rows, "  "+strings.TrimSpace(c.name+" "+c.operands)+"\t"+c.summary)
		}
	}
	if slices.Contains(args, "--help") || slices.Contains(args, "-h") {
		a.printTable(append([]string{"Usage:"}, rows...))
		return nil
	}
	return usagef("unknown command %q\n    These exist: %s.", strings.Join(args, " "), strings.Join(names, ", "))
}

func makeCommand() command {
	return command{
		name:     "make",
		summary:  "Run what the Makefile of `cuebox shim` asks for",
		examples: []string{"make e2e REPO=shop"},
		declare: func(*pflag.FlagSet) action {
			return func(ctx context.Context, a *app, _ input) error {
				run, environ, err := shim.FromMake(a.getenv)
				if err != nil {
					return err
				}
				a.Environ = append(a.Environ, environ...)
				return a.runLegacy(ctx, run)
			}
		},
	}
}

func validateCommand(name string) command {
	return command{
		name: name, operands: "REPO", least: 1, most: 1,
		summary:  "Run a repository's checks, as `cuebox run` does",
		details:  "REPO is a path, or a name under REPO_ROOT or else the home folder. The exit status is 0 or 1.",
		examples: []string{name + " ~/shop --keep"},
		declare: func(flags *pflag.FlagSet) action {
			var run shim.Run
			flags.BoolVar(&run.Keep, "keep", false, "leave the sandbox running afterwards")
			flags.StringVarP(&run.Profile, "profile", "p", "", "take the profile `NAME`")
			flags.StringVar(&run.Host, "host", "", "run on `HOST`, reached by ssh")
			return func(ctx context.Context, a *app, in input) error {
				run.Repo = in.operands[0]
				return a.runLegacy(ctx, run)
			}
		},
	}
}

func (a *app) runLegacy(ctx context.Context, run shim.Run) error {
	args, err := run.Args(a.getenv)
	if err != nil {
		return err
	}
	if a.verbose {
		args = append(args, "--verbose")
	}
	for _, policy := range a.policies {
		args = append(args, "--policy="+policy)
	}
	return a.dispatch(ctx, args)
}
