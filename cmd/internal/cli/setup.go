package cli

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"

	"github.com/spf13/pflag"

	"github.com/cuebox/cuebox/schema"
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
				dir := append(in.operands, ".")[0]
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

func schemaCommand() command {
	return command{
		name: "schema", group: groupSetup,
		summary:  "Print the spec's schema",
		examples: []string{"cuebox schema", "cuebox schema --json > cuebox.schema.json"},
		declare: func(flags *pflag.FlagSet) action {
			asJSON := flags.Bool("json", false, "print JSON Schema, for editors, in place of CUE")
			return func(_ context.Context, a *app, _ input) error {
				if !*asJSON {
					a.printf("%s", schema.CUE())
					return nil
				}
				text, err := schema.JSON()
				a.printf("%s", text)
				return err
			}
		},
	}
}

// version is set by a release build, with -ldflags -X.
var version string

func versionCommand() command {
	return command{
		name: "version", group: groupSetup,
		summary:  "Print cuebox's version",
		examples: []string{"cuebox version"},
		declare: func(*pflag.FlagSet) action {
			return func(_ context.Context, a *app, _ input) error {
				a.printf("cuebox %s %s/%s\n", currentVersion(), runtime.GOOS, runtime.GOARCH)
				return nil
			}
		},
	}
}

func currentVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return cmp.Or(version, info.Main.Version, "(devel)")
	}
	return cmp.Or(version, "(devel)")
}
