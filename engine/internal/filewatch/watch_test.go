package filewatch

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"
	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/engine/internal/workspace/ignore"
)

func TestWritesAtAnyDepthButNotReads(t *testing.T) {
	bothWays(t, func(t *testing.T, options Options) {
		f := newFixture(t, "a", "deep/er/b", "read", "script")
		f.start(options)
		f.write("a", "deep/er/b", "deep/new é")
		_, err := os.ReadFile(f.path("read"))
		assert.NilError(t, err)
		assert.NilError(t, os.Chmod(f.path("script"), 0o555))
		f.expect("a", "deep/er/b", "deep/new é", "script")
	})
}

func TestAtomicSavesAgainAndAgain(t *testing.T) {
	bothWays(t, func(t *testing.T, options Options) {
		f := newFixture(t, "src/main.go")
		f.start(options)
		for range 3 {
			f.write("src/main.go___jb_tmp___")
			f.move("src/main.go___jb_tmp___", "src/main.go")
			f.expect("src/main.go")
		}
	})
}

func TestNestedFoldersMadeWithTheirFiles(t *testing.T) {
	bothWays(t, func(t *testing.T, options Options) {
		f := newFixture(t)
		f.start(options)
		f.write("a/b/c/d/file")
		f.expect("a")
		f.write("a/b/c/d/file")
		f.expect("a/b/c/d/file")
	})
}

func TestRenamesAndDeletes(t *testing.T) {
	bothWays(t, func(t *testing.T, options Options) {
		f := newFixture(t, "old/sub/file", "older/file", "from", "gone", "tree/sub/file", "swap/file")
		f.start(options)
		f.move("old", "new")
		f.move("from", "to")
		f.remove("gone")
		f.remove("tree")
		f.remove("swap")
		f.write("swap")
		f.expect("from", "gone", "new", "old", "swap", "to", "tree")
		f.write("new/sub/file", "older/file", "tree/sub/file")
		f.expect("new/sub/file", "older/file", "tree")
	})
}

func TestFolderMovedIntoANewOneStaysWatched(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "0/sub/file")
	f.start(Options{})
	top, inner := "0", "/sub/file"
	for i := 1; i <= 5; i++ {
		next := fmt.Sprint(i)
		assert.NilError(t, os.Mkdir(f.path(next), 0o755))
		f.move(top, next+"/in")
		f.expect(top, next)
		top, inner = next, "/in"+inner
		f.write(top + inner)
		f.expect(top + inner)
	}
}

func TestBranchSwitchIsOneBatch(t *testing.T) {
	t.Parallel()
	const files = 2000
	f := newFixture(t)
	f.git("init", "-q")
	for _, branch := range []string{"one", "two"} {
		f.git("checkout", "-q", "-b", branch)
		for i := range files {
			f.put(fmt.Sprintf("pkg%d/file%d", i%40, i), branch)
		}
		f.git("add", ".")
		f.git("commit", "-q", "-m", branch)
	}
	f.start(Options{})
	f.git("checkout", "-q", "one")
	batch := f.next()
	for i := range files {
		folder := fmt.Sprint("pkg", i%40)
		assert.Assert(t, slices.Contains(batch.Paths, folder) || slices.Contains(batch.Paths, fmt.Sprint(folder, "/file", i)), i)
	}
	f.expect()
}

func TestRestlessFileCannotStarveTheRest(t *testing.T) {
	bothWays(t, func(t *testing.T, options Options) {
		f := newFixture(t)
		f.start(options)
		ctx, stop := context.WithCancel(t.Context())
		var writer sync.WaitGroup
		defer writer.Wait()
		defer stop()
		writer.Go(func() {
			for ctx.Err() == nil {
				assert.Check(t, os.WriteFile(f.path("restless"), []byte(time.Now().String()), 0o644))
				time.Sleep(2 * time.Millisecond)
			}
		})
		assert.DeepEqual(t, f.next().Paths, []string{"restless"})
		f.write("saved")
		f.expect("restless", "saved")
	})
}

func TestNothingIsLostWhileTheReceiverIsBusy(t *testing.T) {
	bothWays(t, func(t *testing.T, options Options) {
		f := newFixture(t)
		f.start(options)
		for _, name := range []string{"a", "b", "c"} {
			f.write(name)
			time.Sleep(pollEvery + 4*saveQuiet)
		}
		f.expect("a", "b", "c")
	})
}

func TestPruning(t *testing.T) {
	bothWays(t, func(t *testing.T, options Options) {
		f := newFixture(t, ".git/HEAD", "node_modules/x/index.js", "tmp/old", "build/config", "build/out")
		f.put(".gitignore", "node_modules/\n*.log\n.env\n/build\n__pycache__/\n")
		f.put("web/.gitignore", "dist\n!keep.log\n")
		f.put(".git/info/exclude", "mine\n")
		options.Ignore, options.Keep = []string{"tmp", "**/*.md"}, []string{".env", "build/config"}
		options.Git = ignore.Of(t.Context(), f.root, "")
		f.start(options)
		f.write(".git/HEAD", "node_modules/x/index.js", "tmp/old", "build/out", "a.log", "web/b.log", "web/dist/app.js", "web/a.md",
			"mine", "__pycache__/a.pyc", ".a.swp", "a~", "4913", ".#a", "#a#", "web/keep.log", "dist", ".env", "build/config")
		f.remove("node_modules")
		f.expect(".env", "build/config", "dist", "web/keep.log")
	})
}

func TestAFolderOfARepositoryTakesItsRules(t *testing.T) {
	bothWays(t, func(t *testing.T, options Options) {
		f := newFixture(t, "out/tracked")
		f.put("../.gitignore", "*.log\n/repo/out\n")
		f.git("init", "-q", "..")
		f.git("add", "-f", "out/tracked")
		options.Git = ignore.Of(t.Context(), f.root, "")
		f.start(options)
		f.write("a.log", "out/made", "out/tracked", "source")
		f.expect("out/tracked", "source")
	})
}

func TestCloseReturnsWhatWasNotDelivered(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	e, err := openEvents()
	assert.NilError(t, err)
	f.startWith(Options{}, func() (*events, error) { return e, nil })
	f.write("late")
	e.put(fsnotify.Event{Name: pathutil.Resolve(f.path("late")), Op: fsnotify.Create}) // The real one may still be on its way.
	assert.DeepEqual(t, f.watcher.Close(), Batch{Paths: []string{"late"}})
}

func TestGitignoreIsReloaded(t *testing.T) {
	bothWays(t, func(t *testing.T, options Options) {
		f := newFixture(t, "web/one/file", "web/two/file")
		f.put("web/.gitignore", "one\n")
		f.start(options)
		f.put("web/.gitignore~", "two\n")
		f.move("web/.gitignore~", "web/.gitignore")
		f.expect("web/.gitignore", "web/one", "web/two")
		f.write("web/one/file", "web/two/file")
		f.expect("web/one/file")
	})
}

func TestPathsNarrowWatching(t *testing.T) {
	bothWays(t, func(t *testing.T, options Options) {
		f := newFixture(t, "src/a", "docs/a", "tests/unit/a.py")
		options.Paths, options.Keep = []string{"./src/", "tests/**/*.py"}, []string{"cuebox.cue"}
		f.start(options)
		f.write("src/a", "docs/a", "tests/unit/a.py", "tests/unit/a.txt", "tests/new/b.py", "cuebox.cue", "other")
		f.expect("cuebox.cue", "src/a", "tests/new/b.py", "tests/unit/a.py")
	})
}

func TestKeptPathsOutsideTheRoot(t *testing.T) {
	bothWays(t, func(t *testing.T, options Options) {
		f := newFixture(t, "../shared/lib/a", "../base.yaml", "../repo2/a", "inside")
		options.Keep = []string{"../shared", "../base.yaml", "../not/yet/there"}
		f.start(options)
		f.write("../shared/lib/a", "../base.yaml", "../not/yet/there", "../not/this", "../repo2/a", "../stranger", "inside")
		f.expect("../base.yaml", "../not/yet/there", "../shared/lib/a", "inside")
	})
}

func TestOnlyKeptLinksAreFollowed(t *testing.T) {
	bothWays(t, func(t *testing.T, options Options) {
		f := newFixture(t, "../one/env", "../two/env", "../other/file")
		if err := os.Symlink("../one/env", f.path(".env")); err != nil {
			testbed.Missing(t, "the right to make links")
		}
		for link, target := range map[string]string{"other": "../other", "loop": ".", "broken": "nowhere"} {
			assert.NilError(t, os.Symlink(target, f.path(link)))
		}
		options.Keep = []string{".env"}
		f.start(options)
		f.write("../one/env", "../other/file")
		f.expect(".env")

		f.remove(".env")
		assert.NilError(t, os.Symlink("../two/env", f.path(".env")))
		assert.Assert(t, f.drain().Rescan)
		f.write("../two/env")
		f.expect(".env")
	})
}

func TestBadOptions(t *testing.T) {
	f := newFixture(t)
	_, err := Start(t.Context(), Options{Root: f.path("missing")})
	assert.ErrorIs(t, err, os.ErrNotExist)
	_, err = Start(t.Context(), Options{Root: f.root, Ignore: []string{"[a"}})
	assert.ErrorContains(t, err, `"[a" is not a valid pattern`)
}

func TestEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	w, err := Start(ctx, Options{Root: t.TempDir()})
	assert.NilError(t, err)
	cancel()
	_, open := <-w.Changes()
	assert.Assert(t, !open)
	w.Close()
}

func BenchmarkSaveToBatch(b *testing.B) {
	f := newFixture(b)
	for i := range 50_000 {
		f.put(fmt.Sprintf("pkg%d/sub%d/file%d", i%50, i%2500, i), "")
	}
	began := time.Now()
	f.start(Options{})
	startup := time.Since(began)
	for b.Loop() {
		f.write("pkg0/sub0/file0")
		f.next()
	}
	b.ReportMetric(float64(startup.Milliseconds()), "start-ms")
}
