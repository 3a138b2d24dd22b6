package watch

import (
	"context"
	"errors"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/filewatch"
	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/engine/internal/redo"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/engine/internal/workspace/ignore"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/spec"
)

// planSource reads the spec, and plans it for watch mode.
type planSource struct {
	env     *session.Env
	options Options
}

func (ps planSource) read(ctx context.Context) (*plan.Plan, error) {
	p, err := ps.options.Plan(ctx)
	if err != nil {
		return nil, err
	}
	if p.Workspace.Ref != "" {
		return nil, spec.Problems{{Field: "workspace.ref", Message: workspace.ErrPinned.Error()}}
	}
	if err := ps.env.Runners.Require(p.Runner); err != nil {
		return nil, err
	}
	return p, nil
}

// first shows the mistakes in the repository's files until they are mended. It returns no plan if ctx ends first.
func (ps planSource) first(ctx context.Context, dir string) (*plan.Plan, error) {
	if p, err := ps.read(ctx); !isInFiles(err) {
		return p, err
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	watcher, err := filewatch.Start(ctx, filewatch.Options{Root: dir, Git: ignore.Of(ctx, dir, ""), Keep: []string{".env"}, Poll: ps.options.Poll})
	if err != nil {
		return nil, err
	}
	defer watcher.Close()
	for shown := ""; ; {
		p, err := ps.read(ctx)
		if ctx.Err() != nil {
			return nil, nil
		} else if err == nil {
			return p, nil
		}
		if err.Error() != shown && ps.options.Events != nil {
			shown = err.Error()
			result := event.Result{Dir: dir, Verdict: event.Error, Cause: event.CauseProject, Started: time.Now(), Failures: []event.Failure{fault.From(err).Failure}}
			ps.options.Events(event.Event{Time: result.Started, Body: event.RunFinished{Result: result}})
		}
		select {
		case <-watcher.Changes(): // closed when ctx ends
		case <-ps.options.Requests:
			shown = ""
		}
	}
}

// isInFiles reports whether an edit could mend err, unlike a mistake on the command line.
func isInFiles(err error) bool {
	problems, _ := errors.AsType[spec.Problems](err)
	return slices.ContainsFunc(problems, func(p spec.Problem) bool { return p.Pos.Line > 0 })
}

// again plans once more, and compares the plan with that of a sandbox.
func (ps planSource) again(ctx context.Context, s *session.Session, cause string) planned {
	p, err := ps.read(ctx)
	if err != nil {
		return planned{err: err}
	}
	secrets, err := ps.env.ReadSecrets(p)
	if err != nil {
		return planned{err: err}
	}
	sameSecrets := secrets.Equal(s.Secrets)
	hasEngine := s.HasEngine() || !index.New(p).NeedsContainers()
	return planned{
		plan: p, cause: cause,
		same: sameSecrets && reflect.DeepEqual(p, s.Plan.Plan),
		fits: sameSecrets && hasEngine && redo.CanBecome(s.Plan.Plan, p),
	}
}

// replanCause describes changed paths if one is, holds, or by its name could become a file that the plan is read from.
func replanCause(p *plan.Plan, paths []string) string {
	read := redo.PlanFiles(p)
	matters := slices.ContainsFunc(paths, func(changed string) bool {
		name := path.Base(changed)
		return name == "." || name == ".." || path.Ext(name) == ".cue" || strings.HasPrefix(name, "cuebox.") || strings.Contains(name, "compose.") ||
			slices.ContainsFunc(read, func(file string) bool { return file == changed || strings.HasPrefix(file, changed+"/") })
	})
	if !matters {
		return ""
	}
	return redo.Describe(paths)
}
