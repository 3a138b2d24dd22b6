package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/pflag"

	"github.com/cuebox/cuebox/cmd/internal/report"
	"github.com/cuebox/cuebox/engine"
)

func diffCommand() command {
	return command{
		name: "diff", group: groupChanges, operands: "[ID]", most: 1,
		summary:  "Print what a sandbox changed in its workspace, as a patch",
		details:  "`git apply` takes the patch. Ignored, excluded and cached files are left out.",
		examples: []string{"cuebox diff 3f2a --stat", "cuebox diff 3f2a > changes.patch"},
		declare: func(flags *pflag.FlagSet) action {
			asJSON := declareJSON(flags)
			stat := flags.Bool("stat", false, "only list the files")
			return onSandbox(func(ctx context.Context, a *app, e *engine.Engine, in input) error {
				if *asJSON || *stat {
					changes, err := e.Diff(ctx, in.operands[0], nil)
					if err != nil {
						return err
					}
					return a.printChanges(changes, *asJSON)
				}
				var patch io.Writer = a.Stdout
				if isTerminal(a.Stdout) {
					clean := report.CleanWriter(a.Stdout)
					defer clean.Close()
					patch = clean
				}
				_, err := e.Diff(ctx, in.operands[0], patch)
				return err
			})
		},
	}
}

func (a *app) printChanges(changes []engine.Change, asJSON bool) error {
	if asJSON {
		return printJSON(a, struct {
			Format  int             `json:"format"`
			Changes []engine.Change `json:"changes"`
		}{documentFormat, append([]engine.Change{}, changes...)})
	}
	rows := make([]string, len(changes))
	for i, change := range changes {
		name, size := change.Path, fmt.Sprintf("+%d -%d", change.Added, change.Deleted)
		if change.OldPath != "" {
			name = change.OldPath + " -> " + name
		}
		if change.Binary {
			size = "binary"
		}
		rows[i] = fmt.Sprintf("%s\t%s\t%s", change.Kind, name, size)
	}
	a.printTable(rows)
	return nil
}

func applyCommand() command {
	return command{
		name: "apply", group: groupChanges, operands: "[ID]", most: 1,
		summary: "Merge a sandbox's changes into the checkout",
		details: "It is a three-way merge, so edits that you made meanwhile stay. It happens whole or not at all:\n" +
			"on a conflict the files are named, nothing is changed, and the exit status is 1.",
		examples: []string{"cuebox apply 3f2a --dry-run", "cuebox apply 3f2a --strategy theirs", "cuebox apply 3f2a --branch fix-from-sandbox"},
		declare: func(flags *pflag.FlagSet) action {
			var options engine.ApplyOptions
			asJSON := declareJSON(flags)
			flags.BoolVarP(&options.DryRun, "dry-run", "n", false, "find the changes and conflicts, and write nothing")
			flags.StringVar(&options.Branch, "branch", "", "leave the changes as a commit on the new branch `NAME` instead")
			flags.StringVar(&options.Prefer, "strategy", "", "settle conflicts for one `SIDE`: theirs (the sandbox) or ours (the checkout)")
			return onSandbox(func(ctx context.Context, a *app, e *engine.Engine, in input) error {
				if options.Prefer != "" && options.Prefer != "theirs" && options.Prefer != "ours" {
					return usagef("--strategy takes theirs or ours, not %q", options.Prefer)
				}
				changes, err := e.Apply(ctx, in.operands[0], options)
				if err != nil {
					return err
				}
				if len(changes) == 0 {
					fmt.Fprintln(a.Stderr, "the sandbox has changed nothing")
				}
				return a.printChanges(changes, *asJSON)
			})
		},
	}
}

func rollbackCommand() command {
	return command{
		name: "rollback", group: groupChanges, operands: "[ID]", most: 1,
		summary: "Undo a sandbox's apply, or else its changes",
		details: "After an apply it undoes that apply in the checkout, and refuses if those files have changed since.\n" +
			"Before one it puts the sandbox's workspace back as it was at the start.",
		examples: []string{"cuebox rollback 3f2a"},
		declare: func(*pflag.FlagSet) action {
			return onSandbox(func(ctx context.Context, a *app, e *engine.Engine, in input) error {
				undidApply, err := e.Rollback(ctx, in.operands[0])
				if err == nil && undidApply {
					a.printf("the apply is undone in the checkout\n")
				} else if err == nil {
					a.printf("the workspace is as it was at the start\n")
				}
				return err
			})
		},
	}
}
