package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/spec"
)

func listCommand() command {
	return command{
		name: "ls", group: groupKeep,
		summary:  "List the sandboxes",
		examples: []string{"cuebox ls", "cuebox ls --all --json"},
		declare: func(flags *pflag.FlagSet) action {
			asJSON := declareJSON(flags)
			all := flags.BoolP("all", "a", false, "also those that are destroyed, whose logs remain")
			return onEngine(func(ctx context.Context, a *app, e *engine.Engine, _ input) error {
				sandboxes, err := e.Sandboxes(*all)
				if err != nil {
					a.warn(err.Error())
				}
				sandboxes = e.Verify(ctx, sandboxes)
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
				for _, s := range sandboxes {
					if s.Problem != "" {
						a.warn("sandbox " + s.ID + ": " + s.Problem)
					}
				}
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

func showCommand() command {
	return command{
		name: "show", group: groupKeep, operands: "[ID]", most: 1,
		summary:  "Show a sandbox: its state, addresses and folders",
		details:  "Here and everywhere, the beginning of an id is enough. Without one, the command takes this\nfolder's sandbox, or lists them if there are several.",
		examples: []string{"cuebox show 3f2a", "cuebox show 3f2a --json | jq -r .addresses.CUEBOX_ADDR_WEB_80"},
		declare: func(flags *pflag.FlagSet) action {
			asJSON := declareJSON(flags)
			return onSandbox(func(ctx context.Context, a *app, e *engine.Engine, in input) error {
				sandbox, err := e.Sandbox(in.operands[0])
				if err != nil {
					return err
				}
				return a.printSandbox(e.Verify(ctx, []engine.Sandbox{sandbox})[0], *asJSON)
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
	if s.Problem != "" {
		rows = slices.Insert(rows, 2, "problem\t"+s.Problem)
	}
	for _, entry := range s.Journal {
		rows = append(rows, entry.Action+"\t"+entry.Began.Local().Format(time.DateTime)+", "+outcomeOf(entry))
	}
	if s.Patch != "" {
		rows = append(rows, "unapplied changes\t"+s.Patch)
	}
	if s.State != "destroyed" {
		rows = append(rows, "expires\t"+expiry(s), "workspace\t"+s.Workspace, "compose project\t"+s.Project)
		if len(s.Services) > 0 {
			rows = append(rows, "services\t"+strings.Join(s.Services, ", "))
		}
		for _, name := range slices.Sorted(maps.Keys(s.Addresses)) {
			rows = append(rows, name+"\t"+s.Addresses[name])
		}
	}
	a.printTable(rows)
	return nil
}

func outcomeOf(entry engine.JournalEntry) string {
	switch reason, _, _ := strings.Cut(entry.Error, "\n"); {
	case entry.Ended.IsZero():
		return "cut short"
	case reason != "":
		return "failed: " + reason
	}
	return "done"
}

func extendCommand() command {
	return command{
		name: "extend", group: groupKeep, operands: "[ID] [DURATION]", most: 2,
		summary:  "Give a kept sandbox more time",
		details:  "DURATION takes the units s, m, h and d, and is 1h unless given.\nNo sandbox lives longer than its max_ttl.",
		examples: []string{"cuebox extend 2h", "cuebox extend 3f2a 2h"},
		declare: func(flags *pflag.FlagSet) action {
			asJSON := declareJSON(flags)
			duration := flags.String("duration", "1h", "another way to give the `DURATION`")
			return onEngine(func(ctx context.Context, a *app, e *engine.Engine, in input) error {
				if n := len(in.operands); n == 2 || n == 1 && isDuration(e, in.operands[0]) {
					*duration, in.operands = in.operands[n-1], in.operands[:n-1]
				}
				by, err := parseDuration(*duration)
				if err != nil {
					return err
				}
				id, err := in.sandbox(e)
				if err != nil {
					return err
				}
				sandbox, err := e.Extend(ctx, id, by)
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
		name: "down", group: groupKeep, operands: "[ID]...", most: -1,
		summary:  "Run a sandbox's teardown steps and remove it",
		details:  "A sandbox that is gone already is no error. Changes in its workspace that were never applied are\nsaved as a patch.",
		examples: []string{"cuebox down", "cuebox down 3f2a"},
		declare: func(*pflag.FlagSet) action {
			return onSandbox(func(ctx context.Context, a *app, e *engine.Engine, in input) error {
				events, stop := a.quietly(ctx)
				defer stop()
				return each(in.operands, func(id string) error { return e.Down(ctx, id, engine.Options{Events: events}) })
			})
		},
	}
}
