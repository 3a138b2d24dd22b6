package filewatch

import (
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"
	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/engine/internal/pathutil"
)

// refusing stands for a system that will not watch one folder. The real limits are shared with every program on the machine.
type refusing struct {
	watches
	name string
	err  error
}

func (r refusing) Add(folder string) error {
	if filepath.Base(folder) == r.name {
		return r.err
	}
	return r.watches.Add(folder)
}

func openRefusing(name string, refusal error) func() (*events, error) {
	return func() (*events, error) {
		e, err := openEvents()
		if err == nil {
			e.watches = refusing{e.watches, name, refusal}
		}
		return e, err
	}
}

func TestPollsWhereEventsWillNotDo(t *testing.T) {
	t.Parallel()
	for want, open := range map[string]func() (*events, error){
		"fs.inotify.max_user_watches":        openRefusing("sub", syscall.ENOSPC),
		"sub is on a FUSE mount":             openRefusing("sub", silentMountError{"sub", "a FUSE mount"}),
		"limit on watched files is reached,": func() (*events, error) { return nil, syscall.EMFILE },
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, "sub/file")
			f.startWith(Options{}, open)
			assert.Assert(t, cmp.Contains(f.notice(), want))
			f.write("sub/file")
			f.expect("sub/file")
			assert.Equal(t, len(f.notices), 0)
		})
	}
}

func TestLimitReachedLater(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.startWith(Options{}, openRefusing("sub", syscall.ENOSPC))
	f.write("sub/file")
	assert.Assert(t, cmp.Contains(f.notice(), "polling"))
	assert.Assert(t, f.drain().Rescan)
	f.write("sub/file")
	f.expect("sub/file")
}

func TestOverflowRescans(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "sub/file")
	e, err := openEvents()
	assert.NilError(t, err)
	f.startWith(Options{}, func() (*events, error) { return e, nil })
	assert.NilError(t, e.watches.Remove(pathutil.Resolve(f.path("sub")))) // So that events are really lost.
	f.write("sub/unseen/file")
	e.fail(fsnotify.ErrEventOverflow)
	assert.Assert(t, f.next().Rescan)
	f.write("sub/unseen/file")
	f.expect("sub/unseen/file")
}

func TestRootReplaced(t *testing.T) {
	if runtime.GOOS == "windows" {
		testbed.Missing(t, "a system that sends events for the watched folder itself")
	}
	t.Parallel()
	f := newFixture(t, "file")
	f.start(Options{})
	f.move(".", "../away")
	assert.Assert(t, cmp.Contains(f.notice(), "was moved or removed"))
	assert.Assert(t, f.drain().Rescan)
	f.write("file")
	f.expect("file")
}

func TestPollingSeesAnEditThatKeepsSizeAndTime(t *testing.T) {
	f := newFixture(t)
	moment := time.Now().Add(coarsestClock * 9 / 10) // Fresh for as long as can be.
	save := func(text string) {
		f.put("file", text)
		assert.NilError(t, os.Chtimes(f.path("file"), moment, moment))
	}
	save("one")
	first, _ := restamp(f.path("file"), stamp{})
	_, changed := restamp(f.path("file"), first)
	assert.Assert(t, !changed)
	save("two")
	_, changed = restamp(f.path("file"), first)
	assert.Assert(t, changed)
}

func TestRestBetweenScans(t *testing.T) {
	const scan = 400 * time.Millisecond
	assert.Assert(t, restAfter(scan, 7*time.Minute, 50_000) > 100*scan, "a large tree takes over 1 % of an idle processor")
	assert.Equal(t, restAfter(scan, time.Second, 50_000), 4*time.Second, "somebody who is at work waits too long")
	assert.Equal(t, restAfter(5*time.Second, time.Hour, 2000), longRest, "a slow mount is left alone for too long")
	assert.Equal(t, restAfter(time.Millisecond, time.Hour, 100), 150*time.Millisecond)
}
