package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/spec"
)

func checkCommand() command {
	return command{
		name: "check", group: groupRun, operands: "[DIR]...", most: -1,
		summary:  "Report every mistake in a spec and its Compose files",
		details:  "Without -p every profile is checked. No engine is needed, and nothing is created.",
		examples: []string{"cuebox check", "cuebox check ./...", "cuebox check -p e2e --input postgres=15"},
		declare: func(flags *pflag.FlagSet) action {
			var s selection
			s.declareSpec(flags)
			s.declareChanged(flags)
			flags.BoolVar(&s.all, "all", false, "take every profile, as without -p")
			return func(ctx context.Context, a *app, in input) error {
				s.all = s.all || len(s.profiles) == 0
				return a.withEngine(func(e *engine.Engine) error {
					planned, err := s.planAll(ctx, a, in, e.Check)
					if err != nil {
						return err
					}
					a.printChecked(planned.choices, planned.plans)
					return planned.report(a)
				})
			}
		},
	}
}

func (a *app) printChecked(choices []choice, plans []*plan.Plan) {
	warned := map[spec.Problem]bool{}
	var text strings.Builder
	for i, p := range plans {
		for _, warning := range p.Warnings {
			if warning.Pos.File = choices[i].path(warning.Pos.File); !warned[warning] {
				warned[warning] = true
				a.warn(warning.String())
			}
		}
		fmt.Fprintf(&text, "%s: profile %s is valid\n", choices[i].path(choices[i].spec.File()), p.Profile)
	}
	a.printf("%s", &text)
}
