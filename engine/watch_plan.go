package engine

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/fault"
	watcher "github.com/cuebox/cuebox/engine/internal/filewatch"
	"github.com/cuebox/cuebox/engine/internal/redo"
	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/engine/internal/workspace/ignore"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/spec"
)

const envFile = ".env"

func (o WatchOptions) plan(ctx context.Context) (*plan.Plan, error) {
	p, err := o.Plan(ctx)
	switch {
	case err != nil:
		return nil, err
	case p.Workspace.Ref != "":
		return nil, spec.Problems{{Field: "workspace.ref", Message: workspace.ErrPinned.Error()}}
	case p.Runner.Provisional:
		return nil, noRunner(p.Runner)
	}
	return p, nil
}

// firstPlan shows the mistakes in the repository's files until they are mended. It returns no plan if ctx ends first.
func (o WatchOptions) firstPlan(ctx context.Context, dir string) (*plan.Plan, error) {
	if p, err := o.plan(ctx); !isInFiles(err) {
		return p, err
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	files, err := watcher.Start(ctx, watcher.Options{Root: dir, Git: ignore.Of(ctx, dir, ""), Keep: []string{envFile}, Poll: o.Poll})
	if err != nil {
		return nil, err
	}
	defer files.Close()
	for shown := ""; ; {
		p, err := o.plan(ctx)
		if ctx.Err() != nil {
			return nil, nil
		} else if err == nil {
			return p, nil
		}
		if err.Error() != shown && o.Events != nil {
			shown = err.Error()
			result := event.Result{Dir: dir, Verdict: event.Error, Started: time.Now(), Failures: []event.Failure{fault.From(err).Failure}}
			o.Events(event.Event{Time: result.Started, Body: event.RunFinished{Result: result}})
		}
		select {
		case <-files.Changes(): // closed when ctx ends
		case _, open := <-o.Requests:
			if shown = ""; !open {
				o.Requests = nil
			}
		}
	}
}

// isInFiles reports whether an edit could mend err, unlike a mistake on the command line.
func isInFiles(err error) bool {
	problems, _ := errors.AsType[spec.Problems](err)
	return slices.ContainsFunc(problems, func(p spec.Problem) bool { return p.Pos.Line > 0 })
}

func planFiles(p *plan.Plan) []string {
	files := append([]string{envFile, spec.LockFile}, p.Watch.Files...)
	for _, secret := range p.Secrets {
		if secret.File != "" && !filepath.IsAbs(secret.File) {
			files = append(files, path.Clean(secret.File))
		}
	}
	return files
}

// bearsOnPlan reports whether one of these paths is, holds, or by its name could become a file that the plan is read from.
func (w *watch) bearsOnPlan(paths []string) bool {
	read := planFiles(w.plan)
	return slices.ContainsFunc(paths, func(changed string) bool {
		name := path.Base(changed)
		return name == "." || path.Ext(name) == ".cue" || strings.HasPrefix(name, "cuebox.") || strings.Contains(name, "compose.") ||
			slices.ContainsFunc(read, func(file string) bool { return file == changed || strings.HasPrefix(file, changed+"/") })
	})
}

// replanIfInDoubt is replan, if there is a reason for it. Any edit may mend a plan that is bad.
func (w *watch) replanIfInDoubt(ctx context.Context) bool {
	cause := w.planDoubt
	if cause == "" && w.badPlan != nil {
		cause = redo.Describe(w.edits)
	}
	w.planDoubt = ""
	return cause != "" && w.successor == nil && w.replan(ctx, cause)
}

// replan plans again, and reports whether that changes anything. If so, no round is in flight afterwards.
func (w *watch) replan(ctx context.Context, cause string) bool {
	next, err := w.settings.plan(ctx)
	var secrets map[string]string
	if err == nil {
		var missing spec.Problems
		if secrets, missing = w.secretsOf(next); len(missing) > 0 {
			err = missing
		}
	}
	sameSecrets := maps.Equal(secrets, w.secrets)
	stillBad := err != nil && w.badPlan != nil && err.Error() == w.badPlan.Error()
	stillGood := err == nil && w.badPlan == nil && !w.afresh && sameSecrets && reflect.DeepEqual(next, w.plan)
	if ctx.Err() != nil || stillBad || stillGood {
		return false
	}
	w.stopRound()
	switch w.badPlan = err; {
	case err != nil:
	case w.afresh:
		w.successor = next
	case !sameSecrets || !w.canAdopt(next):
		w.notef("%s in a way that takes a new sandbox", cause)
		w.successor = next
	default:
		w.badPlan = w.adopt(ctx, next, cause)
	}
	return true
}

// canAdopt reports whether redoing operations can turn this sandbox into what next describes.
func (w *watch) canAdopt(next *plan.Plan) bool {
	// What a provision step has done cannot be taken back.
	dropsStep := slices.ContainsFunc(w.plan.Operations, func(was plan.Operation) bool {
		return was.Step != nil && was.Stage == plan.Provision &&
			!slices.ContainsFunc(next.Operations, func(op plan.Operation) bool { return op.ID == was.ID && op.Stage == was.Stage })
	})
	return !dropsStep && reflect.DeepEqual(foundation(*next), foundation(*w.plan)) && (w.stack.Engine != nil || !needsEngine(next))
}

// foundation leaves of a plan what a sandbox takes from it once, at its beginning.
func foundation(p plan.Plan) plan.Plan {
	p.Digest, p.Runner.Reason, p.Runner.Preferred, p.Runner.Passed = "", "", nil, nil
	p.Operations, p.Env, p.PassEnv, p.Secrets, p.ComposeEnv, p.Addresses, p.Claims, p.Pins = nil, nil, nil, nil, nil, nil, nil, nil
	p.Timeout, p.Cleanup, p.TTL, p.MaxTTL, p.Watch = 0, "", 0, 0, plan.Watch{}
	p.Localhost, p.Shell, p.Holds, p.Variables, p.Notes, p.Warnings = nil, nil, nil, nil, nil, nil
	return p
}

// adopt makes next the plan of this sandbox.
func (w *watch) adopt(ctx context.Context, next *plan.Plan, cause string) error {
	stored, err := json.Marshal(next)
	if err != nil {
		return err
	}
	if err := w.store.WritePlan(w.id, stored); err != nil {
		return err
	}
	outdated := w.tracker.Replan(next, cause)
	w.outdated, w.owed = append(w.outdated, outdated...), w.owed || len(outdated) > 0
	w.warnings = slices.DeleteFunc(slices.Clone(next.Warnings), func(p spec.Problem) bool { return slices.Contains(w.plan.Warnings, p) })
	w.plan, w.badPlan = next, nil
	w.rescope(ctx)
	return w.badPlan
}
