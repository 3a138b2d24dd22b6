package filewatch

import (
	"fmt"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fsnotify/fsnotify"
	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/engine/internal/pathutil"
)

func TestDebounce(t *testing.T) {
	const ms = time.Millisecond
	for name, test := range map[string]struct {
		changes, paths int
		apart, want    time.Duration
	}{
		"a lone save":           {1, 1, 0, 15 * ms},
		"an atomic save":        {4, 2, ms, 18 * ms},
		"a storm":               {3001, 3001, ms, 3300 * ms},
		"a restless file":       {1e6, 1, 5 * ms, 500 * ms},
		"new files without end": {1e6, 1e6, 5 * ms, 10 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			var d debounce
			began := time.Unix(1, 0)
			for i, now := 0, began; i < test.changes && (!d.active() || now.Before(d.due())); i, now = i+1, now.Add(test.apart) {
				d.add(fmt.Sprint(i%test.paths), true, now)
			}
			assert.Equal(t, d.due().Sub(began), test.want)
		})
	}
}

// silence is a system that sends no events of its own, so that a test can, on its own clock.
type silence struct{}

func (silence) Add(string) error    { return nil }
func (silence) Remove(string) error { return nil }
func (silence) WatchList() []string { return nil }
func (silence) Close() error        { return nil }

func startSilent(f *fixture) (hint func(name string)) {
	e := &events{watches: silence{}, arrived: make(chan struct{}, 1)}
	f.startWith(Options{}, func() (*events, error) { return e, nil })
	return func(name string) {
		e.put(fsnotify.Event{Name: pathutil.Resolve(f.path(name)), Op: fsnotify.Write})
		synctest.Wait()
	}
}

func TestSaveIsReportedSoonAndWithoutItsTemporaryFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "file")
		hint, began := startSilent(f), time.Now()
		f.write("sedX1b2")
		hint("sedX1b2")
		f.move("sedX1b2", "file")
		hint("sedX1b2")
		hint("file")
		assert.DeepEqual(t, f.next(), Batch{Paths: []string{"file"}})
		assert.Equal(t, time.Since(began), saveQuiet)
	})
}

func TestWaitsForGit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, ".git/index.lock", "a", "b")
		hint := startSilent(f)
		assert.NilError(t, os.Chtimes(f.path(".git/index.lock"), time.Now(), time.Now()))
		hint("a")
		var batch Batch
		go func() { batch = f.next() }()
		time.Sleep(2 * time.Second)
		hint("b")
		time.Sleep(maxWait)
		synctest.Wait()
		assert.DeepEqual(t, batch.Paths, []string{"a", "b"})

		began := time.Now() // The lock is stale by now.
		hint("a")
		f.next()
		assert.Equal(t, time.Since(began), saveQuiet)
	})
}
