package engine

import (
	"context"
	"io"

	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// Keep is [Engine.RunKeeper].
//
// Deprecated: Use that name.
func (e *Engine) Keep(ctx context.Context, id string, parent io.Reader) error {
	return e.RunKeeper(ctx, id, parent)
}

// Recover finishes or undoes each apply or rollback whose program was killed, and
// returns a sentence about each. With nothing to do it costs next to nothing.
//
// Deprecated: It serves the command line, which calls it before every command.
func (e *Engine) Recover(ctx context.Context) ([]string, error) { return e.env.Workspaces.Recover(ctx) }

// CheckSecrets names every secret of a plan that cannot be read.
//
// Deprecated: It serves the command line. [Engine.Run] does the same before it begins anything.
func (e *Engine) CheckSecrets(p *plan.Plan) error {
	_, err := e.env.ReadSecrets(p)
	return err
}

// Examine tells whether a runner works here, and what it offers.
//
// Deprecated: It serves `cuebox doctor`. Use [runners.Runner.Probe].
func (e *Engine) Examine(ctx context.Context, target Target) plan.RunnerFacts {
	traits := e.env.Runners.TraitsOf(target.Runner)
	return e.env.Runners.Observe(ctx, target.Runner, runners.Connection{
		Locator:    runners.Locator{Host: target.Host, Distro: target.Distro, User: target.User, Endpoint: target.Endpoint},
		Containers: traits.Containers && !traits.OffHost, Passive: target.Passive,
	}, false)
}
