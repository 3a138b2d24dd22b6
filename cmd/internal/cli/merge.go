package cli

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/pflag"

	"github.com/cuebox/cuebox/cmd/internal/report"
	"github.com/cuebox/cuebox/cmd/internal/shards"
	"github.com/cuebox/cuebox/engine/event"
)

func mergeCommand() command {
	return command{
		name: "merge", group: groupRun, operands: "DIR...", least: 1, most: -1,
		summary: "Join the reports of shards into one, with one exit status",
		details: "Each DIR is what `cuebox run --shard I/N --report DIR` wrote. If a shard is missing, given twice or\n" +
			"from different inputs, or if a test file ran in no shard, the exit status is 2.",
		examples: []string{"cuebox merge shard-* --report out"},
		declare: func(flags *pflag.FlagSet) action {
			var o outputs
			o.declare(flags)
			return func(ctx context.Context, a *app, in input) error { return merge(ctx, a, in.operands, &o) }
		},
	}
}

func merge(ctx context.Context, a *app, dirs []string, o *outputs) error {
	if out, err := os.Stat(o.dir); err == nil {
		for _, dir := range dirs {
			if info, err := os.Stat(dir); err == nil && os.SameFile(info, out) {
				return usagef("%s is one of the folders to merge; give --report another folder", dir)
			}
		}
	}
	results := shards.Merge(dirs)
	listeners := a.listen(ctx, o.screen(a), nil, report.TerminalOptions{})
	for _, result := range results {
		listeners.terminal.Handle(event.Event{Body: event.RunFinished{Result: result}}) // the hub has heard from each shard
	}
	listeners.patience = ctx
	listeners.close()
	defer listeners.conclude(results)
	return errors.Join(o.write(a, results), exitWith(exitStatusOf(results)))
}
