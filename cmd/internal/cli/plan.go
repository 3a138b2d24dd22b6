package cli

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/cuebox/cuebox/cmd/internal/report"
	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/engine/plan"
)

func planCommand() command {
	return command{
		name: "plan", group: groupRun, operands: "[DIR]... [-- COMMAND...]", most: -1, takesCommand: true,
		summary: "Show what a run would do, and why",
		details: "A plan names the runner, every operation with its cause, what is rewritten in the Compose file,\n" +
			"and the variables that come from outside. It needs no engine running, and creates nothing.",
		examples: []string{"cuebox plan", "cuebox plan --json > before.json", "cuebox plan --diff before.json", "cuebox plan --all --json | jq -c .matrix"},
		declare: func(flags *pflag.FlagSet) action {
			var p planFlags
			p.declareSpec(flags)
			p.declareMany(flags)
			p.declareRunner(flags)
			p.declareAudit(flags)
			declareShell(flags, &p.shell)
			flags.BoolVar(&p.json, "json", false, "print the plan as JSON; several plans come with a matrix for CI")
			flags.BoolVar(&p.graph, "graph", false, "print the graph of operations as Mermaid")
			flags.StringVar(&p.diff, "diff", "", "say how the plan differs from the one that plan --json wrote to `FILE`")
			return declareCacheDir(flags, p.run)
		},
	}
}

type planFlags struct {
	selection
	json, graph bool
	diff        string
}

// planList is the JSON of several plans.
type planList struct {
	Format int `json:"format"`
	// Matrix has the shape that GitHub Actions takes.
	Matrix struct {
		Include []matrixEntry `json:"include"`
	} `json:"matrix"`
	Plans []*plan.Plan `json:"plans"`
}

type matrixEntry struct {
	Dir     string `json:"dir"`
	Profile string `json:"profile"`
}

func (p *planFlags) run(ctx context.Context, a *app, in input) error {
	several := p.all || len(p.profiles) > 1 || len(in.operands) > 1 || p.shard.count > 0 || in.hasPattern() || p.changed != ""
	switch {
	case p.json && p.graph || p.diff != "" && (p.json || p.graph):
		return usagef("give only one of --json, --graph and --diff")
	case p.diff != "" && several:
		return usagef("--diff compares one profile")
	}
	return a.withEngine(func(e *engine.Engine) error {
		planned, err := p.planAll(ctx, a, in, e.Preview)
		if err != nil {
			return err
		}
		return errors.Join(p.print(a, planned.choices, planned.plans, several), planned.report(a))
	})
}

func (p *planFlags) print(a *app, choices []choice, plans []*plan.Plan, several bool) error {
	switch {
	case p.diff != "":
		return a.printPlanDiff(p.diff, plans[0])
	case p.json && several:
		return printJSON(a, newPlanList(choices, plans))
	case p.json:
		return printJSON(a, plans[0])
	}
	texts := make([]string, len(plans))
	for i, planned := range plans {
		texts[i] = planned.Text()
		if p.graph {
			texts[i] = planned.Mermaid()
		} else if choices[i].several {
			texts[i] = report.Clean(choices[i].dir) + ":\n" + texts[i]
		}
	}
	a.printf("%s", strings.Join(texts, "\n"))
	return nil
}

func newPlanList(choices []choice, plans []*plan.Plan) planList {
	list := planList{Format: documentFormat, Plans: append([]*plan.Plan{}, plans...)}
	list.Matrix.Include = make([]matrixEntry, len(plans))
	for i, p := range plans {
		list.Matrix.Include[i] = matrixEntry{Dir: choices[i].dir, Profile: p.Profile}
	}
	return list
}

func (a *app) printPlanDiff(file string, now *plan.Plan) error {
	data, err := os.ReadFile(file)
	if err != nil {
		return usagef("--diff: %v", err)
	}
	before, err := plan.Decode(data)
	if err != nil {
		return usagef("--diff: %s: %v", file, err)
	}
	differences := plan.Diff(before, now)
	if len(differences) == 0 {
		differences = []string{"The plans are the same."}
	}
	a.printf("%s\n", strings.Join(differences, "\n"))
	return nil
}
