package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/cuebox/cuebox/cmd/internal/report"
	"github.com/cuebox/cuebox/engine"
)

func resetCommand() command {
	return command{
		name: "reset", group: groupKeep, operands: "[ID]", most: 1,
		summary: "Take a sandbox back to its seeded data",
		details: "The seeded services, and all that depends on them, get new containers. Without provision.seeded the\n" +
			"whole stack is provisioned anew.",
		examples: []string{"cuebox reset", "cuebox reset 3f2a"},
		declare: func(*pflag.FlagSet) action {
			return onSandbox(func(ctx context.Context, _ *app, e *engine.Engine, in input) error {
				return e.Reset(ctx, in.operands[0])
			})
		},
	}
}

func seedsCommand() command {
	c := command{
		name: "seeds", group: groupKeep, operands: "[rm SEED...]", most: -1,
		summary:  "List the data that provision.seeded has saved, or remove some",
		details:  "A seed is used for 7 days. It is never removed while a sandbox has a clone of it.",
		examples: []string{"cuebox seeds", "cuebox seeds rm 9c41"},
	}
	c.declare = func(flags *pflag.FlagSet) action {
		asJSON := declareJSON(flags)
		return onEngine(func(ctx context.Context, a *app, e *engine.Engine, in input) error {
			return c.listOrRemove(in.operands, func() error { return a.printSeeds(e.Seeds(), *asJSON) }, func(id string) error { return e.RemoveSeed(ctx, id) })
		})
	}
	return c
}

func (a *app) printSeeds(seeds []engine.Seed, asJSON bool) error {
	if asJSON {
		return printJSON(a, struct {
			Format int           `json:"format"`
			Seeds  []engine.Seed `json:"seeds"`
		}{documentFormat, seeds})
	}
	rows := []string{"ID\tPROFILE\tSERVICES\tRUNNER\tAGE\tSIZE\tREPOSITORY"}
	for _, s := range seeds {
		rows = append(rows, strings.Join([]string{
			s.ID, s.Profile, strings.Join(s.Services, ","), s.Runner, roughly(time.Since(s.CreatedAt)), report.FormatBytes(s.Bytes), s.Dir,
		}, "\t"))
	}
	a.printTable(rows)
	return nil
}
