package watch

import (
	"context"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/filewatch"
	"github.com/cuebox/cuebox/engine/internal/redo"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/workspace/ignore"
)

// files follows the checkout, and keeps a sandbox's workspace current.
type files struct {
	session     *session.Session
	scope       scope
	outputs     *outputs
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

func watchFiles(ctx context.Context, s *session.Session, options Options, builds *builds, outputs *outputs) (*files, error) {
	f := &files{
		session: s, outputs: outputs, transcripts: options.Transcripts,
		scope: scope{session: s, builds: builds, git: ignore.Of(ctx, topOf(s.Plan.Plan), ""), poll: options.Poll},
	}
	return f, f.startWatcher(ctx, f.scope.options())
}

func (f *files) startWatcher(ctx context.Context, options filewatch.Options) error {
	noisy := options
	noisy.Notice = func(text string) { f.session.Events.Warnf("%s", text) }
	started, err := filewatch.Start(ctx, noisy)
	if err != nil {
		return err
	}
	f.watcher, f.options = started, options
	f.uncopied = slices.DeleteFunc(slices.Clone(options.Keep), f.scope.isCopied)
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
	copied, err := f.copyIn(ctx, slices.DeleteFunc(slices.Clone(paths), func(file string) bool { return !f.session.Plan.Workspace.Holds(file) }))
	f.failure = nil
	if err != nil {
		f.failure = fmt.Errorf("bring the workspace up to date: %w", err)
	}
	// A folder is synced with all that is in it.
	edits = slices.DeleteFunc(merge(edits, copied), func(file string) bool {
		return redo.Matches(f.options.Ignore, file) || f.isTranscript(file) || filewatch.IsScratch(file) && !slices.Contains(paths, file)
	})
	edits, urgent := f.outputs.sift(edits)
	return filesChanged{synced{edits: edits, err: f.failure}, urgent}
}

func (f *files) copyIn(ctx context.Context, paths []string) (changed []string, err error) {
	f.unsynced = merge(f.unsynced, paths)
	if len(f.unsynced) > 0 {
		changed, err = f.session.Files.Local().Sync(ctx, f.unsynced)
		f.unpushed = merge(f.unpushed, changed)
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
	options, old := f.scope.options(), f.watcher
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
	found.replanCause = replanCause(f.session.Plan.Plan, merge(found.edits, untold))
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

// filesUnder yields the files under one path of a repository, by their slash-separated paths in it.
func filesUnder(root, under string) iter.Seq[string] {
	return func(yield func(string) bool) {
		_ = filepath.WalkDir(filepath.Join(root, under), func(file string, entry fs.DirEntry, err error) error {
			file, _ = filepath.Rel(root, file) // both are absolute
			switch file = filepath.ToSlash(file); {
			case err != nil: // what cannot be read cannot be watched either
			case entry.IsDir() && entry.Name() == ".git":
				return fs.SkipDir
			case !entry.IsDir() && !yield(file):
				return fs.SkipAll
			}
			return nil
		})
	}
}
