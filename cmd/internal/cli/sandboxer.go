package cli

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/pflag"

	"github.com/cuebox/cuebox/cmd/internal/shim"
	"github.com/cuebox/cuebox/engine"
)

// sandboxerCommands only parse flags: package shim says what they do.
func sandboxerCommands() []command {
	return []command{
		sandboxerCreate(),
		onID("get", "Print a sandbox", func(s shim.Sandboxer, _ context.Context, id string) (shim.Status, error) { return s.Get(id) }),
		listing("list", "Print the sandboxes", shim.Sandboxer.List),
		onID("destroy", "Remove a sandbox", shim.Sandboxer.Destroy),
		onID("recreate", "Replace a sandbox with a new one", shim.Sandboxer.Recreate),
		sandboxerExtend(), sandboxerExpire(), sandboxerReap(),
		onID("snapshot", "Save a sandbox's workspace and volumes", func(s shim.Sandboxer, ctx context.Context, id string) (engine.Snapshot, error) {
			return s.Engine.Snapshot(ctx, id)
		}),
		onID("restore", "Start a new sandbox from a snapshot", shim.Sandboxer.Restore),
		listing("snapshots list", "Print the snapshots", func(s shim.Sandboxer) ([]engine.Snapshot, error) { return s.Engine.Snapshots() }),
		onID("snapshots get", "Print a snapshot", func(s shim.Sandboxer, _ context.Context, id string) (engine.Snapshot, error) {
			return s.Engine.FindSnapshot(id)
		}),
	}
}

// withSandboxer is an action that has a Sandboxer at hand.
func withSandboxer(act func(context.Context, *app, shim.Sandboxer, input) error) action {
	return onEngine(func(ctx context.Context, a *app, e *engine.Engine, in input) error {
		events, stop := a.quietly(ctx)
		defer stop()
		return act(ctx, a, shim.Sandboxer{Engine: e, Environ: a.Environ, Getenv: a.getenv, Events: events, Show: a.bringUp}, in)
	})
}

// printingOne is an action that prints what it returns, unless it fails.
func printingOne[Document any](act func(context.Context, shim.Sandboxer, input) (Document, error)) action {
	return withSandboxer(func(ctx context.Context, a *app, s shim.Sandboxer, in input) error {
		document, err := act(ctx, s, in)
		if err != nil {
			return err
		}
		return printJSON(a, document)
	})
}

// printingAll is an action that prints as much of a list as it got.
func printingAll[Document any](act func(context.Context, shim.Sandboxer, input) ([]Document, error)) action {
	return withSandboxer(func(ctx context.Context, a *app, s shim.Sandboxer, in input) error {
		documents, err := act(ctx, s, in)
		if documents == nil {
			return err
		}
		return errors.Join(err, printJSON(a, documents))
	})
}

// onID is a command that takes an id and no flags.
func onID[Document any](name, summary string, act func(shim.Sandboxer, context.Context, string) (Document, error)) command {
	return command{
		name: "sandboxer " + name, operands: "ID", least: 1, most: 1, summary: summary,
		examples: []string{"sandboxer " + name + " 3f2a"},
		declare: func(*pflag.FlagSet) action {
			return printingOne(func(ctx context.Context, s shim.Sandboxer, in input) (Document, error) {
				return act(s, ctx, in.operands[0])
			})
		},
	}
}

func sandboxerCreate() command {
	return command{
		name: "sandboxer create", summary: "Provision a sandbox and keep it",
		examples: []string{"sandboxer create --profile profile.compose-e2e --input repo=~/shop"},
		declare: func(flags *pflag.FlagSet) action {
			var request shim.Request
			flags.StringVarP(&request.Profile, "profile", "p", shim.DefaultProfile, "take the profile `NAME`")
			flags.StringArrayVar(&request.Inputs, "input", nil, "name the repository as repo=PATH, or set an input of its spec, as `NAME=VALUE`")
			flags.StringVar(&request.Actor, "actor", "", "note the `ACTOR` who asks")
			flags.StringVar(&request.Project, "project", "", "note the `PROJECT` that it is for")
			flags.StringVar(&request.Host, "host", "", "run on `HOST`, reached by ssh; by default $SANDBOXER_HOST")
			return printingOne(func(ctx context.Context, s shim.Sandboxer, _ input) (shim.Status, error) {
				request.Host = cmp.Or(request.Host, s.Getenv("SANDBOXER_HOST"))
				return s.Create(ctx, request)
			})
		},
	}
}

// listing is a command that takes nothing and prints a list.
func listing[Document any](name, summary string, list func(shim.Sandboxer) ([]Document, error)) command {
	return command{
		name: "sandboxer " + name, summary: summary, examples: []string{"sandboxer " + name},
		declare: func(*pflag.FlagSet) action {
			return printingAll(func(_ context.Context, s shim.Sandboxer, _ input) ([]Document, error) { return list(s) })
		},
	}
}

func sandboxerExtend() command {
	return command{
		name: "sandboxer extend-ttl", operands: "ID", least: 1, most: 1, summary: "Give a sandbox more time",
		examples: []string{"sandboxer extend-ttl 3f2a --duration 2h"},
		declare: func(flags *pflag.FlagSet) action {
			duration := flags.String("duration", "1h", "add this `DURATION`")
			return printingOne(func(ctx context.Context, s shim.Sandboxer, in input) (shim.Status, error) {
				by, err := parseDuration(*duration)
				if err != nil {
					return shim.Status{}, err
				}
				return s.Extend(ctx, in.operands[0], by)
			})
		},
	}
}

func sandboxerExpire() command {
	return command{
		name: "sandboxer expire", summary: "Print the sandboxes whose time is up, or remove them",
		examples: []string{"sandboxer expire --apply"},
		declare: func(flags *pflag.FlagSet) action {
			apply := declareApply(flags)
			return printingAll(func(ctx context.Context, s shim.Sandboxer, _ input) ([]shim.Status, error) {
				return s.Expire(ctx, apply())
			})
		},
	}
}

func sandboxerReap() command {
	return command{
		name: "sandboxer reap-stale", summary: "Print the sandboxes whose run died, or remove them",
		examples: []string{"sandboxer reap-stale --apply --older-than 24"},
		declare: func(flags *pflag.FlagSet) action {
			apply := declareApply(flags)
			hours := flags.Float64("older-than", 0, "take those that have not changed for `HOURS`, kept ones too")
			return printingAll(func(ctx context.Context, s shim.Sandboxer, _ input) ([]shim.Status, error) {
				const century = 100 * 365 * 24
				if !flags.Changed("older-than") {
					return s.ReapStale(ctx, apply(), nil)
				} else if *hours >= 0 {
					return s.ReapStale(ctx, apply(), new(time.Duration(min(*hours, century)*float64(time.Hour))))
				}
				return nil, usagef("--older-than takes a number of hours that is 0 or more")
			})
		},
	}
}

// declareApply adds --apply and --dry-run. Given both, nothing is removed.
func declareApply(flags *pflag.FlagSet) func() bool {
	apply := flags.Bool("apply", false, "remove them")
	dryRun := flags.Bool("dry-run", false, "remove nothing, even with --apply")
	return func() bool { return *apply && !*dryRun }
}
