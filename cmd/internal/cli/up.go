package cli

import (
	"context"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/cuebox/cuebox/cmd/internal/report"
	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/plan"
)

func upCommand() command {
	return command{
		name: "up", group: groupKeep, operands: "[DIR]", most: 1,
		summary:  "Provision a sandbox, leave it running, and print its id",
		details:  "The id alone goes to standard output. The sandbox stays until `cuebox down`, or until its ttl has\npassed and `cuebox gc` runs.",
		examples: []string{"id=$(cuebox up)", "cuebox up -p e2e --set constraints.ttl=30m"},
		declare: func(flags *pflag.FlagSet) action {
			s := selection{request: plan.Request{ProvisionOnly: true}}
			s.declareOne(flags)
			s.declareRunner(flags)
			locked := declareLocked(flags)
			var reseed bool
			declareReseed(flags, &reseed)
			return declareCacheDir(flags, func(ctx context.Context, a *app, in input) error {
				return a.withEngine(func(e *engine.Engine) error {
					p, err := s.one(ctx, a, in, locked(e.Plan))
					if err != nil {
						return err
					}
					id, err := a.bringUp(ctx, p, func(options engine.Options) (event.Result, error) {
						options.Reseed = reseed
						return e.Up(ctx, p, options)
					})
					if err == nil {
						fmt.Fprintln(a.out, id)
					}
					return err
				})
			})
		},
	}
}

// bringUp shows, on standard error, a sandbox being provisioned, and returns its id.
func (a *app) bringUp(ctx context.Context, p *plan.Plan, up func(engine.Options) (event.Result, error)) (string, error) {
	a.mayKeep = true
	listeners := a.listen(ctx, a.Stderr, []*plan.Plan{p}, report.TerminalOptions{})
	defer listeners.close()
	result, err := up(engine.Options{Events: listeners.handle})
	if err != nil {
		return "", err
	}
	return result.SandboxID, exitWith(exitStatusOf([]event.Result{result}))
}
