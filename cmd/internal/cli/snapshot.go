package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/cuebox/cuebox/cmd/internal/report"
	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/plan"
)

func snapshotCommand() command {
	return command{
		name: "snapshot", group: groupChanges, operands: "[ID]", most: 1,
		summary:  "Save a sandbox's workspace and named volumes, and print the snapshot's id",
		details:  "The sandbox's containers are paused meanwhile, and it lives on.",
		examples: []string{"snapshot=$(cuebox snapshot 3f2a)"},
		declare: func(flags *pflag.FlagSet) action {
			asJSON := declareJSON(flags)
			return onSandbox(func(ctx context.Context, a *app, e *engine.Engine, in input) error {
				snapshot, err := e.Snapshot(ctx, in.operands[0])
				if err != nil {
					return err
				} else if !*asJSON {
					a.printf("%s\n", snapshot.ID)
					return nil
				}
				return printJSON(a, struct {
					Format int `json:"format"`
					engine.Snapshot
				}{documentFormat, snapshot})
			})
		},
	}
}

func restoreCommand() command {
	return command{
		name: "restore", group: groupChanges, operands: "SNAPSHOT", least: 1, most: 1,
		summary:  "Start a new sandbox from a snapshot, and print its id",
		details:  "Provision steps and jobs whose work the snapshot holds are not run again.",
		examples: []string{`id=$(cuebox restore "$snapshot")`},
		declare: func(*pflag.FlagSet) action {
			return onEngine(func(ctx context.Context, a *app, e *engine.Engine, in input) error {
				snapshot, err := e.FindSnapshot(in.operands[0])
				if err != nil {
					return err
				}
				id, err := a.bringUp(ctx, &plan.Plan{Dir: snapshot.Dir}, func(options engine.Options) (event.Result, error) {
					return e.Restore(ctx, snapshot.ID, options)
				})
				if err == nil {
					a.printf("%s\n", id)
				}
				return err
			})
		},
	}
}

func snapshotsCommand() command {
	c := command{
		name: "snapshots", group: groupChanges, operands: "[rm SNAPSHOT...]", most: -1,
		summary:  "List the snapshots, or remove some",
		details:  "A snapshot stays until it is removed here; gc leaves it alone.",
		examples: []string{"cuebox snapshots", "cuebox snapshots rm 9c41"},
	}
	c.declare = func(flags *pflag.FlagSet) action {
		asJSON := declareJSON(flags)
		return onEngine(func(_ context.Context, a *app, e *engine.Engine, in input) error {
			return c.listOrRemove(in.operands, func() error { return a.printSnapshots(e, *asJSON) }, e.RemoveSnapshot)
		})
	}
	return c
}

// listOrRemove serves a command whose operands are none, or "rm" and some ids.
func (c command) listOrRemove(words []string, list func() error, remove func(id string) error) error {
	switch {
	case len(words) == 0 || len(words) == 1 && (words[0] == "ls" || words[0] == "list"):
		return list()
	case len(words) > 1 && words[0] == "rm":
		return each(words[1:], remove)
	}
	return c.misuse(fmt.Sprintf("unexpected argument %q", words[0]))
}

func (a *app) printSnapshots(e *engine.Engine, asJSON bool) error {
	snapshots, err := e.Snapshots()
	if err != nil {
		a.warn(err.Error())
	}
	if asJSON {
		return printJSON(a, struct {
			Format    int               `json:"format"`
			Snapshots []engine.Snapshot `json:"snapshots"`
		}{documentFormat, snapshots})
	}
	rows := []string{"ID\tSANDBOX\tPROFILE\tAGE\tSIZE\tVOLUMES\tREPOSITORY"}
	for _, s := range snapshots {
		size := report.FormatBytes(s.Bytes)
		rows = append(rows, strings.Join([]string{s.ID, s.Sandbox, s.Profile, roughly(time.Since(s.CreatedAt)), size, strings.Join(s.Volumes, ","), s.Dir}, "\t"))
	}
	a.printTable(rows)
	return nil
}
