package cli

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/cuebox/cuebox/spec"
)

func initCommand() command {
	return command{
		name: "init", group: groupSetup, operands: "[DIR]", most: 1,
		summary:  "Write a cuebox.cue for a repository",
		details:  "It starts from the e2e/e2e.yml or the Compose file that it finds, and never replaces a spec.",
		examples: []string{"cuebox init", "cuebox init ~/src/shop --print"},
		declare: func(flags *pflag.FlagSet) action {
			printOnly := flags.Bool("print", false, "print the spec and write nothing")
			return func(ctx context.Context, a *app, in input) error {
				dir := in.folder()
				content, err := spec.Init(ctx, dir, a.Environ)
				if err != nil {
					return err
				} else if *printOnly {
					_, err = a.Stdout.Write(content)
					return err
				}
				path := filepath.Join(dir, "cuebox.cue")
				if err := writeNew(path, content); errors.Is(err, fs.ErrExist) {
					return usagef("%s exists already\n    `cuebox init --print` shows what a new one would hold.", path)
				} else if err != nil {
					return err
				}
				a.printf("wrote %s\nPut your tests under validate.steps; `cuebox plan` shows what `cuebox run` will do.\n", path)
				return nil
			}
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
