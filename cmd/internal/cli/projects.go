package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/cuebox/cuebox/cmd/internal/report"
	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/spec"
)

// cutPattern returns DIR for the operand DIR/..., which stands for every project below it.
func cutPattern(operand string) (dir string, isPattern bool) {
	if filepath.Base(operand) != "..." {
		return operand, false
	}
	return filepath.Dir(operand), true
}

func (in input) hasPattern() bool {
	return slices.ContainsFunc(in.operands, func(operand string) bool {
		_, isPattern := cutPattern(operand)
		return isPattern
	})
}

// folders returns the operands or, if there are none, this folder.
func (in input) folders() []string {
	if len(in.operands) == 0 {
		return []string{"."}
	}
	return in.operands
}

// projectsOf returns the folders that the operands stand for, each once.
func projectsOf(ctx context.Context, in input) (dirs []string, err error) {
	seen := map[string]bool{}
	for _, operand := range in.folders() {
		found := []string{operand}
		if top, isPattern := cutPattern(operand); isPattern {
			if found, err = engine.Projects(ctx, top); err != nil {
				return nil, err
			} else if len(found) == 0 {
				return nil, usagef("%s matches no project: there is no cuebox.cue, cuebox.yaml or cuebox.json below %s that git does not ignore\n    `cuebox init DIR` writes one.", operand, top)
			}
		}
		for _, dir := range found {
			if absolute, _ := filepath.Abs(dir); !seen[absolute] {
				seen[absolute], dirs = true, append(dirs, dir)
			}
		}
	}
	return dirs, nil
}

// withoutAbsentProfiles skips the projects that lack a profile which -p names. A name that none has is a built-in's, or a mistake.
func withoutAbsentProfiles(a *app, choices []choice) []choice {
	has := func(c choice) bool { return c.err == nil && slices.Contains(c.spec.Names(), c.name) }
	known := map[string]bool{}
	for _, c := range choices {
		known[c.name] = known[c.name] || has(c)
	}
	return slices.DeleteFunc(choices, func(c choice) bool {
		absent := known[c.name] && !has(c)
		if absent {
			a.explain("skipped %s: it has no profile %s", c.dir, c.name)
		}
		return absent
	})
}

// explain goes to the standard error, since the output may be JSON.
func (a *app) explain(format string, args ...any) {
	fmt.Fprintln(a.safe(a.Stderr), report.Clean(fmt.Sprintf(format, args...)))
}

// touched keeps the choices that --changed asks for, and says why.
func (s *selection) touched(ctx context.Context, a *app, in input, choices []choice) (kept []choice, err error) {
	var changed []string
	for _, operand := range in.folders() {
		dir, _ := cutPattern(operand)
		files, err := engine.ChangedSince(ctx, dir, s.changed)
		if err != nil {
			return nil, err
		}
		changed = append(changed, files...)
	}
	slices.Sort(changed)
	changed = slices.Compact(changed)
	err = a.withEngine(func(e *engine.Engine) error {
		plans, errs := s.planEach(ctx, choices, e.Check)
		for i, c := range choices {
			name, why := c.dir, "it cannot be planned, so what it reads is not known"
			if c.name != "" {
				name += " (" + c.name + ")"
			}
			if errs[i] == nil {
				why = engine.Touched(ctx, plans[i], changed)
			}
			if why == "" {
				a.explain("skipped %s: nothing that it reads has changed", name)
			} else {
				a.explain("kept %s: %s", name, why)
				kept = append(kept, c)
			}
		}
		return context.Cause(ctx)
	})
	if err == nil && len(kept) == 0 {
		a.explain("nothing to run: no project is touched by the changes since %s", s.changed)
	}
	return kept, err
}

// batch is what a command with any number of runs has planned.
type batch struct {
	choices []choice
	plans   []*plan.Plan
	// broken holds the projects below DIR/... that cannot be planned.
	broken []choice
}

// planAll chooses and plans. Under DIR/... a project's own error is set aside; otherwise all are reported at once.
func (s *selection) planAll(ctx context.Context, a *app, in input, planWith planner) (b batch, err error) {
	choices, err := s.choose(ctx, a, in)
	if err != nil {
		return b, err
	}
	plans, errs := s.planEach(ctx, choices, planWith)
	runaway := slices.ContainsFunc(errs, func(err error) bool {
		problems, _ := errors.AsType[spec.Problems](err)
		return slices.ContainsFunc(problems, func(p spec.Problem) bool { return p.Runaway })
	})
	if !s.wide || runaway || ctx.Err() != nil {
		return batch{choices: choices, plans: plans}, cmp.Or(joinProblems(errs), context.Cause(ctx))
	}
	for i, c := range choices {
		if c.err = errs[i]; c.err != nil {
			b.broken = append(b.broken, c)
		} else {
			b.choices, b.plans = append(b.choices, c), append(b.plans, plans[i])
		}
	}
	return b, nil
}

// report prints the errors of the broken projects, each once, and returns the exit status that they give.
func (b batch) report(a *app) error {
	status, said := exitPassed, map[string]bool{}
	for _, c := range b.broken {
		err := c.err
		if !isMistake(err) {
			err = fmt.Errorf("%s: %w", c.dir, err)
		}
		if !said[err.Error()] {
			said[err.Error()], status = true, max(status, a.conclude(err))
		}
	}
	return exitWith(status)
}

// refuse is report for `run`. It returns a result for each broken project, so that no report passes without it.
func (b batch) refuse(a *app) (results []event.Result) {
	_ = b.report(a) // the results give the status
	for _, c := range b.broken {
		result := event.Result{Profile: cmp.Or(c.name, "spec"), Verdict: event.Error, Cause: event.CauseInfrastructure, Failures: []event.Failure{{Message: c.err.Error()}}}
		result.Dir, _ = filepath.Abs(c.dir)
		if isMistake(c.err) {
			result.Cause, result.Refused = event.CauseProject, true
		}
		results = append(results, result)
	}
	return results
}
