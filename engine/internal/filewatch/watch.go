// Package filewatch reports which paths of a tree have changed.
//
// It keeps an index of the tree and corrects it wherever the system's events
// point, or everywhere when it has to poll. It does not compare contents, and
// cannot tell who wrote a file: both are left to the caller.
package filewatch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/cuebox/cuebox/engine/internal/workspace/ignore"
)

// Options says what to watch. Paths are slash-separated and relative to Root.
type Options struct {
	Root string
	// Above, as in "../..", leads to a folder that is watched in the place of Root. Paths stay relative to Root.
	Above string
	// Paths, if any, limits watching to these globs and what is under them.
	Paths []string
	// Ignore holds globs that are never watched, nor what is under them.
	Ignore []string
	// Git says what git ignores, which is not watched. Without it, the .gitignore files do. It is for the watched folder.
	Git *ignore.Rules
	// Keep holds files and folders that are watched, with all under them, even if git
	// ignores them or Paths leaves them out. They may be missing, links, or outside Root.
	Keep []string
	// Poll looks at the files instead of waiting for events.
	Poll bool
	// Notice is told why watching has become slower or incomplete. It may be nil.
	Notice func(string)
}

// Batch is what changed since the last one was received.
type Batch struct {
	// Paths is sorted. A folder stands for all under it.
	Paths []string
	// Rescan says that events were lost, so anything may have changed.
	Rescan bool
}

// Watcher watches a tree until it is closed or its context ends.
type Watcher struct {
	changes chan Batch
	cancel  context.CancelFunc
	notice  func(string)
	done    chan struct{}

	// The rest belongs to the goroutine that runs the loop.
	tree     *tree
	events   *events // nil when polling
	poller   poller
	debounce debounce
	gitLock  string
	unsent   Batch
}

// Start returns once watching has begun: any later change will be reported.
func Start(ctx context.Context, options Options) (*Watcher, error) {
	return start(ctx, options, openEvents)
}

func start(ctx context.Context, options Options, open func() (*events, error)) (*Watcher, error) {
	scope, err := newScope(options)
	if err != nil {
		return nil, err
	}
	w := &Watcher{changes: make(chan Batch), done: make(chan struct{}), notice: options.Notice, gitLock: gitLock(scope.root)}
	if w.notice == nil {
		w.notice = func(string) {}
	}
	w.tree = &tree{scope: scope, changed: func(path string, existed bool) { w.debounce.add(path, existed, time.Now()) }}
	if !options.Poll {
		if w.events, err = open(); err != nil {
			w.notice(whyPolling(err))
		}
	}
	w.rebuild()
	ctx, w.cancel = context.WithCancel(ctx)
	go w.loop(ctx)
	return w, nil
}

// Changes delivers batches. Those that are not received in time are merged, never dropped.
// The channel is closed when watching ends.
func (w *Watcher) Changes() <-chan Batch { return w.changes }

// Close ends watching, waits until all is released, and returns the changes that were not yet delivered.
func (w *Watcher) Close() Batch {
	w.cancel()
	<-w.done
	w.endBatch()
	return w.unsent
}

func (w *Watcher) loop(ctx context.Context) {
	defer close(w.done)
	defer close(w.changes)
	defer w.stopEvents()
	for {
		var (
			arrived <-chan struct{}
			alarm   <-chan time.Time
			out     chan<- Batch
		)
		if w.events != nil {
			arrived = w.events.arrived
		}
		if at, ok := w.nextAlarm(); ok {
			alarm = time.After(time.Until(at))
		}
		if w.unsent.Rescan || len(w.unsent.Paths) > 0 {
			out = w.changes
		}
		select {
		case <-ctx.Done():
			if w.events != nil { // A last scan could take long.
				w.look()
			}
			return
		case out <- w.unsent:
			w.unsent = Batch{}
		case <-arrived:
			w.look()
		case <-alarm:
			w.look()
			w.endBatchIfQuiet()
		}
	}
}

func (w *Watcher) nextAlarm() (time.Time, bool) {
	if w.debounce.active() {
		return w.debounce.due(), true
	}
	return w.poller.due, w.events == nil
}

// look brings the index of the tree up to date.
func (w *Watcher) look() {
	if w.events == nil {
		w.poller.poll(w.tree, w.debounce.active())
		return
	}
	hints, lost := w.events.take()
	if !lost {
		w.tree.follow(hints)
	}
	if lost || w.tree.failure != nil {
		w.startOver()
	}
}

// endBatchIfQuiet ends a batch if the tree has been quiet for long enough.
func (w *Watcher) endBatchIfQuiet() {
	now := time.Now()
	if !w.debounce.active() || now.Before(w.debounce.due()) {
		return
	}
	if gitIsWriting(w.gitLock, now) && w.debounce.postpone(now) {
		return
	}
	w.tree.repairWatches()
	if w.tree.scope.resolveLinks() || w.tree.failure != nil {
		w.startOver()
	}
	w.endBatch()
}

func (w *Watcher) endBatch() {
	names := w.unsent.Paths
	for path, existed := range w.debounce.paths {
		if existed || w.tree.has(path) { // The temporary file of an atomic save is neither.
			names = append(names, w.tree.scope.names(path)...)
			w.poller.markRecent(path)
		}
	}
	w.unsent = Batch{Paths: outermost(names), Rescan: w.unsent.Rescan || w.debounce.lost}
	w.debounce = debounce{}
}

// startOver is for when changes may have been missed.
func (w *Watcher) startOver() {
	w.rebuild()
	w.debounce.addUnknown(time.Now())
}

// rebuild builds a new index of the tree, and turns to polling if events will not do.
func (w *Watcher) rebuild() {
	if w.events != nil && w.tree.failure == nil {
		w.tree.rebuild(w.events.watches)
	}
	if w.tree.failure != nil {
		w.notice(whyPolling(w.tree.failure))
		w.stopEvents()
	}
	if w.events == nil {
		w.poller.time(w.tree, func() { w.tree.rebuild(nil) })
	}
}

func (w *Watcher) stopEvents() {
	if w.events != nil {
		w.events.close()
		w.events = nil
	}
}

func whyPolling(err error) string {
	if fix := limitFix(err); fix != "" {
		return "the system's limit on watched files is reached, so changes are found by polling, which is slower; to raise it: " + fix
	}
	if _, ok := errors.AsType[silentMountError](err); ok {
		return fmt.Sprintf("%v, so changes are found by polling", err)
	}
	return fmt.Sprintf("cannot wait for file events (%v), so changes are found by polling", err)
}

// outermost sorts names, without repeats and without those that lie under another.
func outermost(names []string) []string {
	set := map[string]bool{}
	for _, name := range names {
		set[name] = true
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(set)), func(name string) bool {
		for dir := path.Dir(name); dir != "." && dir != "/"; dir = path.Dir(dir) {
			if set[dir] {
				return true
			}
		}
		return false
	})
}
