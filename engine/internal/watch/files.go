package watch

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/filewatch"
	"github.com/cuebox/cuebox/engine/internal/redo"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/warm"
)

// files follows the checkout, and keeps a sandbox's workspace current.
type files struct {
	session     *session.Session
	scope       warm.Scope
	rounds      *warm.Rounds
	transcripts []fs.FileInfo

	watcher *filewatch.Watcher
	options filewatch.Options
	// uncopied holds the watched paths that lie outside the repository or lead through a link.
	// The workspace cannot tell whether they really differ.
	uncopied []string
	// failure is why unsynced is not current in the workspace, or unpushed in the sandbox.
	unsynced, unpushed []string
	failure            error
}

func watchFiles(ctx context.Context, s *session.Session, options Options, rounds *warm.Rounds) (*files, error) {
	f := &files{session: s, scope: rounds.Scope(ctx, options.Poll), rounds: rounds, transcripts: options.Transcripts}
	return f, f.startWatcher(ctx, f.scope.Options())
}

func (f *files) startWatcher(ctx context.Context, options filewatch.Options) error {
	noisy := options
	noisy.Notice = func(text string) { f.session.Events.Warnf("%s", text) }
	started, err := filewatch.Start(ctx, noisy)
	if err != nil {
		return err
	}
	f.watcher, f.options = started, options
	f.uncopied = slices.DeleteFunc(slices.Clone(options.Keep), f.scope.IsCopied)
	return nil
}

func (f *files) changes() <-chan filewatch.Batch { return f.watcher.Changes() }

func (f *files) close() { f.watcher.Close() }

// take brings a batch into the workspace, and reports whether anything in it counts.
func (f *files) take(ctx context.Context, batch filewatch.Batch) (filesChanged, bool) {
	paths := slices.DeleteFunc(f.pathsOf(batch), f.isTranscript)
	if len(paths) == 0 {
		return filesChanged{}, false
	}
	changed := f.sync(ctx, paths)
	// The spec may be left out of the workspace, so the paths count and not the edits.
	changed.replanCause = replanCause(f.session.Plan.Plan, paths)
	return changed, true
}

func (f *files) pathsOf(batch filewatch.Batch) []string {
	if batch.Rescan {
		return append(slices.Clone(f.uncopied), path.Clean(f.options.Above))
	}
	return batch.Paths
}

// sync makes paths current in the workspace, with any that could not be before, and returns the files that really differ.
func (f *files) sync(ctx context.Context, paths []string) filesChanged {
	edits := slices.DeleteFunc(slices.Clone(paths), func(file string) bool { return !f.isUncopied(file) })
	copied, err := f.copyIn(ctx, slices.DeleteFunc(slices.Clone(paths), func(file string) bool { return !f.session.Plan.InWorkspace(file) }))
	f.failure = nil
	if err != nil {
		f.failure = fmt.Errorf("bring the workspace up to date: %w", err)
	}
	// A folder is synced with all that is in it.
	edits = slices.DeleteFunc(redo.Merge(edits, copied), func(file string) bool {
		return redo.Matches(f.options.Ignore, file) || f.isTranscript(file) || filewatch.IsScratch(file) && !slices.Contains(paths, file)
	})
	edits, urgent := f.rounds.Sift(edits)
	return filesChanged{synced{edits: edits, err: f.failure}, urgent}
}

func (f *files) copyIn(ctx context.Context, paths []string) (changed []string, err error) {
	f.unsynced = redo.Merge(f.unsynced, paths)
	if len(f.unsynced) > 0 {
		changed, err = f.session.Files.Local().Refresher().Sync(ctx, f.unsynced)
		f.unpushed = redo.Merge(f.unpushed, changed)
		if err != nil {
			return changed, err
		}
		f.unsynced = nil
	}
	if len(f.unpushed) > 0 {
		if err := f.session.Files.Push(ctx, f.unpushed...); err != nil {
			return changed, err
		}
		f.unpushed = nil
	}
	return changed, nil
}

// rescope makes the watcher follow what the plan and its builds now read. No round may be in flight.
func (f *files) rescope(ctx context.Context) synced {
	options, old := f.scope.Options(), f.watcher
	if reflect.DeepEqual(options, f.options) {
		return synced{err: f.failure}
	}
	if err := f.startWatcher(ctx, options); err != nil {
		f.session.Events.Warnf("%v", err)
		return synced{err: f.failure}
	}
	// The old watcher ends only now that the new one runs. What it never watched is found by looking.
	untold := f.pathsOf(old.Close())
	found := f.sync(ctx, append(untold, path.Clean(options.Above))).synced
	found.replanCause = replanCause(f.session.Plan.Plan, redo.Merge(found.edits, untold))
	return found
}

func (f *files) isUncopied(file string) bool {
	return slices.ContainsFunc(f.uncopied, func(kept string) bool { return strings.HasPrefix(file+"/", kept+"/") })
}

func (f *files) isTranscript(file string) bool {
	return slices.ContainsFunc(f.transcripts, func(transcript fs.FileInfo) bool {
		info, err := os.Lstat(filepath.Join(f.session.Plan.Dir, file))
		return err == nil && os.SameFile(info, transcript)
	})
}
