package engine

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	watcher "github.com/cuebox/cuebox/engine/internal/filewatch"
	"github.com/cuebox/cuebox/engine/internal/redo"
)

// notice brings a batch of changes into the workspace, and decides when to start over.
func (w *watch) notice(ctx context.Context, batch watcher.Batch) {
	if w.running != nil && w.running.isDone() {
		w.stopRound()
		defer w.afterRound(ctx)
	}
	paths := slices.DeleteFunc(w.files.pathsOf(batch), w.isTranscript)
	if len(paths) == 0 {
		return
	}
	wasStuck := w.files.failure != nil
	edits, urgent := w.bringIn(ctx, paths)
	// The spec may be left out of the workspace, so the paths count and not the edits.
	if w.bearsOnPlan(paths) {
		w.planDoubt = redo.Describe(paths)
	}
	switch {
	case wasStuck != (w.files.failure != nil), len(edits) == 0 && w.authors == nil && w.replanIfInDoubt(ctx):
		w.startOver(ctx)
	case len(edits) == 0, len(urgent) == 0 && w.running != nil:
	case len(urgent) == 0:
		w.rested = time.After(echoPause)
	case w.running == nil || w.pace.Rest(urgent) == 0:
		w.startOver(ctx)
	default:
		w.rested = time.After(w.pace.Rest(urgent))
		if !w.running.spared {
			w.running.spared = true
			w.notef("%s keeps changing, so this round goes on until it rests; if it is no source, add it to watch.ignore", urgent[0])
		}
	}
}

// bringIn makes paths current in the workspace, with any that could not be before. It notes and
// returns the files that really differ, and those of them that may cancel a round.
func (w *watch) bringIn(ctx context.Context, paths []string) (edits, urgent []string) {
	edits = slices.DeleteFunc(slices.Clone(paths), func(file string) bool { return !w.files.isUncopied(file) })
	var err error
	if w.files.unsynced = merge(w.files.unsynced, inside(paths)); len(w.files.unsynced) > 0 {
		var changed []string
		changed, err = w.workspace.Sync(ctx, w.files.unsynced)
		w.files.unpushed = merge(w.files.unpushed, changed)
		edits = append(edits, changed...)
	}
	if err == nil && len(w.files.unpushed) > 0 {
		w.files.unsynced = nil
		_, err = w.stack.Host.Push(ctx, w.id, w.workspace.Dir(), w.files.unpushed...)
	}
	if err != nil {
		w.files.failure = fmt.Errorf("bring the workspace up to date: %w", err)
	} else {
		w.files.unsynced, w.files.unpushed, w.files.failure = nil, nil, nil
	}
	// A folder is synced with all that is in it.
	edits = slices.DeleteFunc(edits, func(file string) bool {
		return redo.Matches(w.files.options.Ignore, file) || w.isTranscript(file) || watcher.IsScratch(file) && !slices.Contains(paths, file)
	})
	edits, urgent = w.authors.sift(merge(edits, nil))
	w.edits = merge(w.edits, edits)
	return edits, urgent
}

func (w *watch) isTranscript(file string) bool {
	return slices.ContainsFunc(w.settings.Transcripts, func(transcript os.FileInfo) bool {
		info, err := os.Lstat(filepath.Join(w.plan.Dir, file))
		return err == nil && os.SameFile(info, transcript)
	})
}

// afterRound takes up the edits that have waited for the round's end.
func (w *watch) afterRound(ctx context.Context) {
	if w.running != nil || w.successor != nil {
		return
	}
	switch replanned := w.rescope(ctx); { // only a build shows what it copies
	case replanned:
		w.startOver(ctx)
	case len(w.edits) == 0:
		w.pace = redo.Pace{}
	case w.authors != nil:
		w.rested = time.After(echoPause)
	default:
		w.startOver(ctx)
	}
}

// startOver cancels the round in flight, if any, and begins one that takes in all edits so far.
func (w *watch) startOver(ctx context.Context) {
	if w.running != nil {
		w.pace.Overtook(w.edits)
		w.stopRound()
	}
	w.replanIfInDoubt(ctx)
	edits := slices.Concat(w.edits, w.authors.takeOutputs())
	w.edits, w.rested = nil, nil
	if w.successor != nil {
		return
	}
	for _, sync := range w.tracker.Changed(edits, w.isBuiltFrom) {
		service, cause := sync.Rule.Service, redo.Describe(sync.Files)
		if err := w.sync(ctx, sync); err == nil {
			w.notef("%s, and went into %s (%s)", cause, service, sync.Rule.Action)
		} else if ctx.Err() == nil {
			w.warnf("%s is replaced, since %s failed: %v", service, sync.Rule.Action, err)
			w.tracker.Died(service, cause)
		}
	}
	w.startRound(ctx)
}

// isBuiltFrom looks in both places, since a context outside the repository is read where it lies.
func (w *watch) isBuiltFrom(build, file string) bool {
	files := w.builds[build]
	return files != nil && (files.Uses(filepath.Join(w.workspace.Dir(), file)) || files.Uses(filepath.Join(w.plan.Dir, file)))
}

// inside returns the paths that do not leave the repository.
func inside(paths []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(file string) bool { return !filepath.IsLocal(file) })
}

func merge(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}
