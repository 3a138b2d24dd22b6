package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/cuebox/cuebox/cmd/internal/report"
	"github.com/cuebox/cuebox/engine"
)

func gcCommand() command {
	return command{
		name: "gc", group: groupKeep,
		summary: "Remove expired and orphaned sandboxes, old logs and caches",
		details: "Running sandboxes, and those of other users and state folders, are never touched. Built images\n" +
			"are a cache that all users of an engine share: one that goes is built again when a run needs it.",
		examples: []string{"cuebox gc --dry-run", "cuebox gc --keep-logs 1d"},
		declare: func(flags *pflag.FlagSet) action {
			asJSON := declareJSON(flags)
			dryRun := flags.BoolP("dry-run", "n", false, "only say what would be removed")
			keepLogs := flags.String("keep-logs", "7d", "keep the records and logs of destroyed sandboxes, built images and seeds, for `DURATION`")
			host := flags.String("host", "", "only what is on the SSH host `HOST`")
			return onEngine(func(ctx context.Context, a *app, e *engine.Engine, _ input) error {
				keep, err := parseDuration(*keepLogs)
				if err != nil {
					return err
				}
				events, stop := a.quietly(ctx)
				defer stop()
				garbage, err := e.GC(ctx, engine.GCOptions{DryRun: *dryRun, KeepLogs: keep, Host: *host, Events: events})
				if !*asJSON {
					a.printGarbage(garbage, *dryRun)
					return err
				}
				return errors.Join(err, printJSON(a, struct {
					Format int  `json:"format"`
					DryRun bool `json:"dry_run"`
					engine.Garbage
				}{documentFormat, *dryRun, garbage}))
			})
		},
	}
}

func (a *app) printGarbage(garbage engine.Garbage, dryRun bool) {
	var things []string
	for _, s := range garbage.Expired {
		things = append(things, fmt.Sprintf("the expired sandbox %s (%s, %s)", s.ID, s.Profile, s.Dir))
	}
	for _, s := range garbage.Orphaned {
		things = append(things, fmt.Sprintf("the orphaned sandbox %s (%s, %s)", s.ID, s.Profile, s.Dir))
	}
	for _, id := range garbage.Logs {
		things = append(things, "the record and logs of "+id)
	}
	if garbage.CacheBytes > 0 {
		things = append(things, report.FormatBytes(garbage.CacheBytes)+" of cached workspaces")
	}
	if garbage.Images > 0 {
		things = append(things, report.Count(garbage.Images, "built image"))
	}
	if garbage.SavedBytes > 0 {
		things = append(things, report.FormatBytes(garbage.SavedBytes)+" of saved volumes")
	}
	verb := "removed"
	if dryRun {
		verb = "would remove"
	}
	for _, thing := range things {
		a.printf("%s %s\n", verb, thing)
	}
	if len(things) == 0 {
		a.printf("nothing to remove\n")
	}
}

func keeperCommand() command {
	return command{
		name: "keeper", operands: "STATE_DIR ID", least: 2, most: 2,
		summary:  "Remove a sandbox when standard input ends; cuebox starts this itself",
		examples: []string{"cuebox keeper ~/.local/state/cuebox 3f2a9c01d7e4"},
		declare: func(*pflag.FlagSet) action {
			return func(ctx context.Context, a *app, in input) error {
				a.Environ = append(a.Environ, "CUEBOX_STATE_DIR="+in.operands[0])
				// A signal that is meant for the whole job must not stop the one who cleans up after it.
				ctx = context.WithoutCancel(ctx)
				return a.withEngine(func(e *engine.Engine) error { return e.RunKeeper(ctx, in.operands[1], a.Stdin) })
			}
		},
	}
}
