package seed

import (
	"context"
	"errors"
	"path"
	"slices"
	"time"

	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/engine/internal/redo"
	"github.com/cuebox/cuebox/engine/internal/saved"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/snapshot"
	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/engine/internal/workspace/ignore"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// Forecast says what a run of a plan would find, or returns nil if it looks for nothing. It creates and pulls nothing.
func Forecast(ctx context.Context, env *session.Env, p *index.Plan) *plan.SeedForecast {
	if p.Seed() == nil {
		return nil
	}
	forecast := &plan.SeedForecast{Outcome: "unknown", Reason: "no engine answers"}
	if p.Runner.Provisional {
		return forecast
	}
	sandbox, err := saved.OpenEmpty(ctx, env, p.Runner.Name, index.Locator(p.Runner))
	if err != nil {
		forecast.Reason = err.Error()
		return forecast
	}
	if err := lookAhead(ctx, env, p, sandbox, forecast); err != nil {
		forecast.Outcome, forecast.Reason = "unknown", err.Error()
	}
	return forecast
}

func lookAhead(ctx context.Context, env *session.Env, p *index.Plan, sandbox runners.Sandbox, forecast *plan.SeedForecast) error {
	bases, err := sandbox.Capabilities().Volumes.Bases(ctx)
	if err != nil {
		return err
	}
	if len(bases) > 0 {
		forecast.Method = string(saved.Method(env, bases[0]))
	}
	forecast.Outcome, forecast.Reason = Miss, "nothing is saved yet"
	stores := storesOf(env)
	if !slices.ContainsFunc(stores, func(store snapshot.Store) bool { return len(store.All()) > 0 }) {
		return nil
	}
	if p.Workspace.Ref != "" {
		return errors.New("only a run checks out workspace.ref")
	}
	secrets, err := env.ReadSecrets(p.Plan)
	if err != nil {
		return errors.New("a secret is not set")
	}
	files := checkoutTree(ctx, env, p.Plan)
	k, err := keyMaker{env: env, plan: p, secrets: secrets, files: files, images: sandbox}.key(ctx)
	if err != nil {
		return err
	}
	forecast.Reason = k.whyMissed(env, p)
	for i, store := range stores {
		for _, entry := range k.matching(store) {
			own := saved.BasesOf(env, bases, entry)
			if i == 0 && len(own) == 0 {
				continue
			}
			if err := store.ReadPart(entry, writtenPart, files.checkWritten); err != nil {
				forecast.Reason = reasonOf(err)
				continue
			}
			if forecast.Outcome, forecast.Reason = Hit, savedAt(entry); len(own) > 0 {
				forecast.Method = string(saved.Method(env, own[0]))
			}
			return nil
		}
	}
	return nil
}

func savedAt(entry snapshot.Manifest) string {
	return "the data was saved on " + entry.CreatedAt.Format(time.DateTime) + " UTC"
}

// checkoutTree shows the checkout as a new workspace would.
func checkoutTree(ctx context.Context, env *session.Env, p *plan.Plan) tree {
	files := newTree(env, p, p.Dir)
	if files.inPlace {
		return files
	}
	omits, ignored := files.omits, func(string, bool) bool { return false }
	if p.Workspace.Strategy == workspace.GitWorktree {
		ignored = ignore.Of(ctx, files.top(), "").In(files.top())
	}
	files.omits = func(rel string, isDir bool) bool {
		inside := rel != "." && rel[:1] != outside && path.Base(rel) != ".."
		return omits(rel, isDir) || inside && (redo.Matches(p.Workspace.Exclude, rel) || ignored(files.fromTop(rel), isDir))
	}
	return files
}
