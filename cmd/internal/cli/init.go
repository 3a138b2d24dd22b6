package cli

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/spec"
)

func initCommand() command {
	return command{
		name: "init", group: groupSetup, operands: "[DIR]", most: 1,
		summary: "Write a cuebox.cue for a repository",
		details: "It finds the Compose files, and the tasks and CI jobs that run tests with them, or converts an\n" +
			"e2e/e2e.yml. It runs nothing, and never replaces a spec.\n" +
			"Where it cannot tell, it writes a step that fails and says what to fill in.",
		examples: []string{"cuebox init", "cuebox init ~/src/shop --print"},
		declare: func(flags *pflag.FlagSet) action {
			printOnly := flags.Bool("print", false, "print the spec and write nothing")
			return onEngine(func(ctx context.Context, a *app, e *engine.Engine, in input) error {
				proposal, err := spec.Propose(ctx, in.folder(), a.Environ, func(profile *spec.Profile) error {
					_, err := e.Check(ctx, profile, plan.Request{})
					return err
				})
				if err != nil {
					return err
				}
				for _, problem := range proposal.Problems {
					a.warn(problem.String())
				}
				if *printOnly {
					_, err = a.Stdout.Write(proposal.Content)
					return err
				}
				path := filepath.Join(in.folder(), "cuebox.cue")
				if err := writeNew(path, proposal.Content); errors.Is(err, fs.ErrExist) {
					return usagef("%s exists already\n    `cuebox init --print` shows what a new one would hold.", path)
				} else if err != nil {
					return err
				}
				for _, line := range proposal.Summary {
					a.printf("%s\n", line)
				}
				a.printf("wrote %s\nIts comments say where each guess came from; `cuebox plan` shows what `cuebox run` will do.\n", path)
				return nil
			})
		},
	}
}

func writeNew(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}
