package filewatch

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/e2e/testbed"
)

const patience = time.Minute

// fixture is a folder and its watcher. Markers, not sleeps, tell when all was reported.
type fixture struct {
	t       testing.TB
	root    string
	watcher *Watcher
	notices chan string
	markers int
}

func newFixture(t testing.TB, files ...string) *fixture {
	f := &fixture{t: t, root: filepath.Join(t.TempDir(), "repo"), notices: make(chan string, 10)}
	assert.NilError(t, os.Mkdir(f.root, 0o755))
	f.write(files...)
	return f
}

// bothWays runs a test with events and with polling.
func bothWays(t *testing.T, test func(t *testing.T, options Options)) {
	t.Parallel()
	for name, poll := range map[string]bool{"events": false, "polling": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, Options{Poll: poll})
		})
	}
}

func (f *fixture) start(options Options) { f.startWith(options, openEvents) }

func (f *fixture) startWith(options Options, open func() (*events, error)) {
	options.Root = f.root
	options.Notice = func(text string) { f.notices <- text }
	if options.Paths != nil {
		options.Paths = append(options.Paths, "marker*")
	}
	var err error
	f.watcher, err = start(f.t.Context(), options, open)
	assert.NilError(f.t, err)
	f.t.Cleanup(func() { f.watcher.Close() })
}

func (f *fixture) path(name string) string { return filepath.Join(f.root, name) }

// write gives each file new contents.
func (f *fixture) write(names ...string) {
	for _, name := range names {
		f.put(name, time.Now().Format(time.RFC3339Nano))
	}
}

func (f *fixture) put(name, text string) {
	assert.NilError(f.t, os.MkdirAll(filepath.Dir(f.path(name)), 0o755))
	assert.NilError(f.t, os.WriteFile(f.path(name), []byte(text), 0o644))
}

func (f *fixture) move(from, to string) { assert.NilError(f.t, os.Rename(f.path(from), f.path(to))) }
func (f *fixture) remove(name string)   { assert.NilError(f.t, os.RemoveAll(f.path(name))) }

// git runs git, away from the user's own settings.
func (f *fixture) git(arguments ...string) {
	cmd := exec.Command(testbed.Tool(f.t, "git"), append([]string{"-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "gc.auto=0"}, arguments...)...)
	cmd.Dir = f.root
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + filepath.Dir(f.root), "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.CombinedOutput()
	assert.NilError(f.t, err, string(out))
}

func (f *fixture) next() Batch {
	f.t.Helper()
	select {
	case batch := <-f.watcher.Changes():
		return batch
	case <-time.After(patience):
		f.t.Fatal("no change was reported")
		return Batch{}
	}
}

// drain returns all that was reported so far as one batch. A scan may see a marker
// yet miss what came before it, so the second marker waits for a later scan.
func (f *fixture) drain() Batch {
	f.t.Helper()
	var all Batch
	for range 2 {
		f.markers++
		marker := fmt.Sprint("marker", f.markers)
		for f.write(marker); !slices.Contains(all.Paths, marker); {
			batch := f.next()
			all = Batch{append(all.Paths, batch.Paths...), all.Rescan || batch.Rescan}
			if batch.Rescan {
				f.write(marker)
			}
		}
	}
	all.Paths = slices.DeleteFunc(outermost(all.Paths), func(name string) bool { return strings.HasPrefix(name, "marker") })
	return all
}

func (f *fixture) expect(paths ...string) {
	f.t.Helper()
	batch := f.drain()
	assert.Equal(f.t, strings.Join(batch.Paths, " "), strings.Join(paths, " "))
	assert.Assert(f.t, !batch.Rescan)
}

func (f *fixture) notice() string {
	f.t.Helper()
	select {
	case text := <-f.notices:
		return text
	case <-time.After(patience):
		f.t.Fatal("no notice was given")
		return ""
	}
}
