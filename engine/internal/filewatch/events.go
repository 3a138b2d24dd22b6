package filewatch

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"

	"github.com/fsnotify/fsnotify"
)

// maxHints bounds the events that wait to be looked at.
const maxHints = 1 << 17

// watches is the set of folders that the system sends events for.
type watches interface {
	Add(folder string) error
	Remove(folder string) error
	WatchList() []string
	Close() error
}

// events queues the system's events. It takes them at once, whatever else goes on:
// the kernel's queue is short, and fsnotify's Add can block until its channels are read.
type events struct {
	watches watches
	arrived chan struct{}
	pump    sync.WaitGroup

	mu    sync.Mutex
	hints []fsnotify.Event
	lost  bool
}

func openEvents() (*events, error) {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, err
	}
	e := &events{watches: localWatches{watcher}, arrived: make(chan struct{}, 1)}
	e.pump.Go(func() {
		for hint := range watcher.Events {
			e.put(hint)
		}
	})
	e.pump.Go(func() {
		for err := range watcher.Errors {
			e.fail(err)
		}
	})
	return e, nil
}

func (e *events) put(hint fsnotify.Event) {
	e.mu.Lock()
	defer e.mu.Unlock()
	hint.Name = filepath.Clean(hint.Name)
	if len(e.hints) < maxHints {
		e.hints = append(e.hints, hint)
	} else {
		e.lost = true
	}
	e.signal()
}

// fail treats an error as lost events, unless it comes from removing a watch that has just ended.
func (e *events) fail(err error) {
	if errors.Is(err, syscall.EINVAL) {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.lost = true
	e.signal()
}

func (e *events) signal() {
	select {
	case e.arrived <- struct{}{}:
	default:
	}
}

func (e *events) take() (hints []fsnotify.Event, lost bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	hints, lost = e.hints, e.lost
	e.hints, e.lost = nil, false
	return hints, lost
}

func (e *events) close() {
	_ = e.watches.Close() // Nothing was written, so nothing can be lost.
	e.pump.Wait()
}

// localWatches refuses folders for which the system accepts a watch and then stays silent.
type localWatches struct{ *fsnotify.Watcher }

func (w localWatches) Add(folder string) error {
	if kind := silentMount(folder); kind != "" {
		return silentMountError{folder, kind}
	}
	return w.Watcher.Add(folder)
}

type silentMountError struct{ folder, kind string }

func (e silentMountError) Error() string {
	return fmt.Sprintf("%s is on %s, where file events do not arrive", e.folder, e.kind)
}

// limitFix returns the command that raises the limit which err is about, if any.
func limitFix(err error) string {
	switch {
	case errors.Is(err, syscall.ENOSPC):
		return "sudo sysctl fs.inotify.max_user_watches=1048576"
	case errors.Is(err, syscall.EMFILE) && runtime.GOOS == "linux":
		return "sudo sysctl fs.inotify.max_user_instances=1024"
	case errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE):
		return "sudo sysctl kern.maxfiles=1048576 kern.maxfilesperproc=524288"
	default:
		return ""
	}
}
