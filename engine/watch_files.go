package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/cuebox/cuebox/engine/internal/redo"
	watcher "github.com/cuebox/cuebox/engine/internal/watch"
	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/spec"
)

// watchedFiles is the watcher, and what is needed to tell a user's edits from a step's.
type watchedFiles struct {
	*watcher.Watcher
	options watcher.Options

	// echoes is nil unless steps write to the checkout itself.
	echoes       *redo.Echoes
	round        int
	began, ended time.Time
	// doubtful holds new files that appeared during the round, and can wait for its end.
	doubtful []string
}

func (w *watch) watchFiles(ctx context.Context) (*watchedFiles, error) {
	files := &watchedFiles{options: w.watcherOptions()}
	if w.plan.Workspace.Strategy == workspace.None {
		files.echoes = &redo.Echoes{Existed: map[string]bool{}}
		if err := walkFiles(w.plan.Dir, ".", func(file string) { files.echoes.Existed[file] = true }); err != nil {
			return nil, err
		}
	}
	var err error
	files.Watcher, err = w.startWatcher(ctx, files.options)
	return files, err
}

func (w *watch) startWatcher(ctx context.Context, options watcher.Options) (*watcher.Watcher, error) {
	options.Notice = func(text string) { w.warnf("%s", text) }
	return watcher.Start(ctx, options)
}

func (w *watch) watcherOptions() watcher.Options {
	settings := w.plan.Watch
	options := watcher.Options{Root: w.plan.Dir, Paths: settings.Paths, Ignore: slices.Clone(settings.Ignore), Poll: w.settings.Poll}
	options.Keep = w.planFiles()
	if state, err := filepath.Rel(w.plan.Dir, w.config.StateDir); err == nil && filepath.IsLocal(state) {
		options.Ignore = append(options.Ignore, filepath.ToSlash(state))
	}
	for _, op := range w.plan.Operations {
		if op.Create == nil || w.plan.Workspace.Strategy == workspace.None {
			continue // services would write to what is watched
		}
		for _, mount := range op.Create.Container.Mounts {
			if bound, ok := redo.Bound(mount); ok && bound != "." && (filepath.IsLocal(bound) || mount.ReadOnly) {
				options.Keep = append(options.Keep, bound)
			}
		}
	}
	return options
}

func (f *watchedFiles) roundBegan() { f.round, f.began, f.ended = f.round+1, time.Now(), time.Time{} }
func (f *watchedFiles) roundEnded() { f.ended = time.Now() }

// edits returns those of the changed files that call for a round now.
func (f *watchedFiles) edits(changed []string) []string {
	if f.echoes == nil {
		return changed
	}
	return slices.DeleteFunc(changed, func(file string) bool {
		// News of a round's last writes arrives just after its end.
		during := f.ended.IsZero() || time.Since(f.ended) < 300*time.Millisecond
		if info, err := os.Lstat(filepath.Join(f.options.Root, file)); err == nil && !f.ended.IsZero() {
			during = info.ModTime().Before(f.ended) && info.ModTime().After(f.began.Add(-20*time.Millisecond))
		}
		switch {
		case !during:
			f.echoes.Between(file)
			return false
		case f.echoes.During(f.round, file):
			return true
		case f.ended.IsZero() && !f.echoes.Existed[file]:
			f.doubtful = append(f.doubtful, file)
			return true
		}
		return false
	})
}

// notice brings a batch of changes into the workspace, and starts over if any of them is real.
func (w *watch) notice(ctx context.Context, batch watcher.Batch) {
	paths, outside := []string{}, []string{}
	for _, file := range batch.Paths {
		if filepath.IsLocal(file) {
			paths = append(paths, file)
		} else {
			outside = append(outside, file)
		}
	}
	if batch.Rescan {
		paths = nil
	}
	changed, err := w.workspace.Sync(ctx, paths)
	if err != nil && ctx.Err() == nil {
		w.mishap = fmt.Errorf("bring the workspace up to date: %w", err)
	}
	changed = w.files.edits(append(changed, outside...))
	if len(changed) > 0 || w.mishap != nil {
		w.startOver(ctx, changed)
	} else if w.bearsOnPlan(batch.Paths) && w.replan(ctx, redo.Describe(batch.Paths)) {
		w.takeOff(ctx) // the spec itself may be left out of the workspace
	}
}

// afterRound takes up the files that the round may or may not have written itself.
func (w *watch) afterRound(ctx context.Context) {
	if doubtful := w.files.doubtful; len(doubtful) > 0 {
		w.files.doubtful = nil
		w.startOver(ctx, doubtful)
	}
}

func (w *watch) startOver(ctx context.Context, changed []string) {
	w.land()
	if len(changed) > 0 && (w.badSpec != nil || w.bearsOnPlan(changed)) {
		w.replan(ctx, redo.Describe(changed))
	}
	if inside := slices.DeleteFunc(slices.Clone(changed), func(file string) bool { return !filepath.IsLocal(file) }); len(inside) > 0 {
		if _, err := w.stack.Host.Push(ctx, w.id, w.workspace.Dir(), inside...); err != nil && ctx.Err() == nil {
			w.mishap = err
		}
	}
	for _, sync := range w.tracker.Changed(changed, w.isBuiltFrom) {
		if err := w.sync(ctx, sync); err != nil && ctx.Err() == nil {
			w.warnf("replacing service %s, since files could not be synced into it: %v", sync.Rule.Service, err)
			w.tracker.Died(sync.Rule.Service, redo.Describe(sync.Paths))
		}
	}
	w.takeOff(ctx)
}

func (w *watch) isBuiltFrom(operation, file string) bool {
	files, built := w.builds[operation]
	return built && files.Uses(filepath.Join(w.workspace.Dir(), file))
}

// bearsOnPlan reports whether one of these paths is, holds, or by its name could become a file that the plan is read from.
func (w *watch) bearsOnPlan(paths []string) bool {
	read := w.planFiles()
	return slices.ContainsFunc(paths, func(changed string) bool {
		name := path.Base(changed)
		return path.Ext(name) == ".cue" || strings.HasPrefix(name, "cuebox.") || strings.Contains(name, "compose.") ||
			slices.ContainsFunc(read, func(file string) bool { return file == changed || strings.HasPrefix(file, changed+"/") })
	})
}

func (w *watch) planFiles() []string {
	files := append([]string{".env", spec.LockFile}, w.plan.Watch.Files...)
	for _, secret := range w.plan.Secrets {
		if secret.File != "" && !filepath.IsAbs(secret.File) {
			files = append(files, secret.File)
		}
	}
	return files
}

// replan plans again, and reports whether that changes anything. If so, no round is in flight afterwards.
func (w *watch) replan(ctx context.Context, cause string) bool {
	next, err := w.settings.Replan(ctx)
	var secrets map[string]string
	if err == nil {
		var missing spec.Problems
		if secrets, missing = w.secretsOf(next); len(missing) > 0 {
			err = missing
		}
	}
	if ctx.Err() != nil || err == nil && w.badSpec == nil && reflect.DeepEqual(next, w.plan) && maps.Equal(secrets, w.secrets) {
		return false
	}
	w.land()
	if w.badSpec = err; err != nil {
		return true
	}
	if !reflect.DeepEqual(newRecord("", next, nil), newRecord("", w.plan, nil)) || !reflect.DeepEqual(next.Workspace, w.plan.Workspace) ||
		!maps.Equal(secrets, w.secrets) || needsEngine(next) && w.stack.Engine == nil {
		w.notef("%s in a way that takes a new sandbox", cause)
		w.successor = next
		return true
	}
	w.mishap = w.adopt(ctx, next, cause)
	return true
}

// adopt makes next the plan of this sandbox.
func (w *watch) adopt(ctx context.Context, next *plan.Plan, cause string) error {
	stored, err := json.Marshal(next)
	if err == nil {
		err = w.store.WritePlan(w.id, stored)
	}
	if err != nil {
		return err
	}
	w.outdated = append(w.outdated, w.tracker.Replan(next, cause)...)
	w.warnings = slices.DeleteFunc(slices.Clone(next.Warnings), func(p spec.Problem) bool { return slices.Contains(w.plan.Warnings, p) })
	w.plan = next

	options := w.watcherOptions()
	if reflect.DeepEqual(options, w.files.options) {
		return nil
	}
	replacement, err := w.startWatcher(ctx, options)
	if err != nil {
		return err
	}
	w.files.Close()
	w.files.Watcher, w.files.options = replacement, options
	// What the old watcher had not yet told, or never watched, is found by looking.
	missed, err := w.workspace.Sync(ctx, nil)
	w.files.doubtful = append(w.files.doubtful, missed...)
	return err
}
