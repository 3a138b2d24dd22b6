package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/pflag"

	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/spec"
)

// onEngine is an action that needs the engine and nothing else set up.
func onEngine(act func(context.Context, *app, *engine.Engine, input) error) action {
	return func(ctx context.Context, a *app, in input) error {
		return a.withEngine(func(e *engine.Engine) error { return act(ctx, a, e, in) })
	}
}

func declareJSON(flags *pflag.FlagSet) *bool { return flags.Bool("json", false, "print JSON") }

// printTable aligns rows whose cells are separated by tabs.
func (a *app) printTable(rows []string) {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, row)
	}
	table.Flush()
	a.printf("%s", &text)
}

func listCommand() command {
	return command{
		name: "ls", group: groupKeep,
		summary:  "List the sandboxes",
		examples: []string{"cuebox ls", "cuebox ls --all --json"},
		declare: func(flags *pflag.FlagSet) action {
			asJSON := declareJSON(flags)
			all := flags.BoolP("all", "a", false, "also those that are destroyed, whose logs remain")
			return onEngine(func(_ context.Context, a *app, e *engine.Engine, _ input) error {
				sandboxes, err := e.Sandboxes(*all)
				if err != nil {
					a.warn(err.Error())
				}
				if *asJSON {
					return printJSON(a, struct {
						Format    int              `json:"format"`
						Sandboxes []engine.Sandbox `json:"sandboxes"`
					}{documentFormat, sandboxes})
				}
				rows := []string{"ID\tSTATE\tPROFILE\tRUNNER\tAGE\tEXPIRES\tREPOSITORY"}
				for _, s := range sandboxes {
					rows = append(rows, strings.Join([]string{s.ID, s.State, s.Profile, place(s), roughly(time.Since(s.CreatedAt)), expiry(s), s.Dir}, "\t"))
				}
				a.printTable(rows)
				return nil
			})
		},
	}
}

func place(s engine.Sandbox) string {
	if s.Host != "" {
		return s.Runner + " on " + s.Host
	}
	return s.Runner
}

func expiry(s engine.Sandbox) string {
	switch left := time.Until(s.ExpiresAt); {
	case !s.Kept || s.State == "destroyed":
		return "-"
	case left < 0:
		return roughly(-left) + " ago"
	default:
		return "in " + roughly(left)
	}
}

func roughly(d time.Duration) string {
	if d < time.Minute {
		return d.Round(time.Second).String()
	}
	return strings.Replace(strings.TrimSuffix(d.Round(time.Minute).String(), "0s"), "h0m", "h", 1)
}

func showCommand() command {
	return command{
		name: "show", group: groupKeep, operands: "ID", least: 1, most: 1,
		summary:  "Show a sandbox: its state, addresses and folders",
		details:  "Here and everywhere, the beginning of an id is enough.",
		examples: []string{"cuebox show 3f2a", "cuebox show 3f2a --json | jq -r .addresses.CUEBOX_ADDR_WEB_80"},
		declare: func(flags *pflag.FlagSet) action {
			asJSON := declareJSON(flags)
			return onEngine(func(_ context.Context, a *app, e *engine.Engine, in input) error {
				sandbox, err := e.Sandbox(in.operands[0])
				if err != nil {
					return err
				}
				return a.printSandbox(sandbox, *asJSON)
			})
		},
	}
}

func (a *app) printSandbox(s engine.Sandbox, asJSON bool) error {
	if asJSON {
		return printJSON(a, struct {
			Format int `json:"format"`
			engine.Sandbox
		}{documentFormat, s})
	}
	rows := []string{
		"sandbox\t" + s.ID, "state\t" + s.State, "profile\t" + s.Profile, "repository\t" + s.Dir, "runner\t" + place(s),
		"created\t" + s.CreatedAt.Local().Format(time.DateTime), "logs\t" + s.Logs,
	}
	if s.Patch != "" {
		rows = append(rows, "unapplied changes\t"+s.Patch)
	}
	if s.State != "destroyed" {
		rows = append(rows, "expires\t"+expiry(s), "workspace\t"+s.Workspace, "compose project\t"+s.Project)
		for _, name := range slices.Sorted(maps.Keys(s.Addresses)) {
			rows = append(rows, name+"\t"+s.Addresses[name])
		}
	}
	a.printTable(rows)
	return nil
}

func extendCommand() command {
	return command{
		name: "extend", group: groupKeep, operands: "ID [DURATION]", least: 1, most: 2,
		summary:  "Give a kept sandbox more time",
		details:  "DURATION takes the units s, m, h and d, and is 1h unless given. No sandbox lives longer than its max_ttl.",
		examples: []string{"cuebox extend 3f2a 2h"},
		declare: func(flags *pflag.FlagSet) action {
			asJSON := declareJSON(flags)
			duration := flags.String("duration", "1h", "another way to give the `DURATION`")
			return onEngine(func(ctx context.Context, a *app, e *engine.Engine, in input) error {
				if len(in.operands) == 2 {
					*duration = in.operands[1]
				}
				by, err := parseDuration(*duration)
				if err != nil {
					return err
				}
				sandbox, err := e.Extend(ctx, in.operands[0], by)
				if err != nil {
					return err
				} else if *asJSON {
					return a.printSandbox(sandbox, true)
				}
				a.printf("sandbox %s expires %s, at %s\n", sandbox.ID, expiry(sandbox), sandbox.ExpiresAt.Local().Format(time.DateTime))
				return nil
			})
		},
	}
}

func parseDuration(text string) (time.Duration, error) {
	d, err := spec.ParseDuration(text)
	if err != nil {
		return 0, usagef("%v", err)
	}
	return d, nil
}

func downCommand() command {
	return command{
		name: "down", group: groupKeep, operands: "ID...", least: 1, most: -1,
		summary:  "Run a sandbox's teardown steps and remove it",
		details:  "A sandbox that is gone already is no error. Changes in its workspace that were never applied are\nsaved as a patch.",
		examples: []string{"cuebox down 3f2a"},
		declare: func(*pflag.FlagSet) action {
			return onEngine(func(ctx context.Context, a *app, e *engine.Engine, in input) error {
				events, stop := a.quietly()
				defer stop()
				return each(in.operands, func(id string) error { return e.Down(ctx, id, engine.Options{Events: events}) })
			})
		},
	}
}

func gcCommand() command {
	return command{
		name: "gc", group: groupKeep,
		summary:  "Remove expired and orphaned sandboxes, old logs and caches",
		details:  "Running sandboxes, and those of other users and state folders, are never touched.",
		examples: []string{"cuebox gc --dry-run", "cuebox gc --keep-logs 1d"},
		declare: func(flags *pflag.FlagSet) action {
			asJSON := declareJSON(flags)
			dryRun := flags.BoolP("dry-run", "n", false, "only say what would be removed")
			keepLogs := flags.String("keep-logs", "7d", "keep the records and logs of destroyed sandboxes, and built images, for `DURATION`")
			host := flags.String("host", "", "only what is on the SSH host `HOST`")
			return onEngine(func(ctx context.Context, a *app, e *engine.Engine, _ input) error {
				keep, err := parseDuration(*keepLogs)
				if err != nil {
					return err
				}
				events, stop := a.quietly()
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
		things = append(things, fmt.Sprintf("%.1f MB of cached workspaces", float64(garbage.CacheBytes)/1e6))
	}
	if garbage.Images > 0 {
		things = append(things, fmt.Sprintf("%d built images", garbage.Images))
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
				return a.withEngine(func(e *engine.Engine) error { return e.Keep(ctx, in.operands[1], a.Stdin) })
			}
		},
	}
}
