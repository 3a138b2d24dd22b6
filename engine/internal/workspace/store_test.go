//go:build unix

package workspace

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"gotest.tools/v3/assert"
)

func TestCopyHoldsTheCheckout(t *testing.T) {
	t.Parallel()
	tree := files{
		".gitignore": ".env\n", ".env": "A=1", "bin/run": "#!true", "empty/": "", "link": "-> bin/run", "dangling": "-> nowhere",
		"odd/new\nline": "1", "odd/-rf *": "2", "odd/é\\\"": "3", "locked/file": "4",
	}
	p := newProject(t, tree)
	assert.NilError(t, os.Chmod(p.source+"/locked/file", 0o400))
	assert.NilError(t, os.Chmod(p.source+"/locked", 0o555))
	assert.NilError(t, os.Chtimes(p.source+"/bin", time.Time{}, time.Unix(1e9, 5)))
	want := attributes(t, p.source)
	files{".git/HEAD": "", "tmp/a/b": "", "debug.log": ""}.write(t, p.source)
	assert.NilError(t, syscall.Mkfifo(p.source+"/fifo", 0o644))

	w := p.create("box", Options{Exclude: []string{"./tmp/**", "*.log"}})
	holds(t, w.Dir(), tree)
	assert.DeepEqual(t, attributes(t, w.Dir()), want)
	assert.Assert(t, stampOf(t, w.Dir(), ".env").Inode != stampOf(t, p.source, ".env").Inode)
}

func TestReuseCopiesOnlyWhatDiffers(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"steady": "1", "by user": "2", "by step": "3", "dir/file": "4"})
	awaitTrustedStamps(t, p.source)
	w := p.create("first", Options{})
	steady := stampOf(t, w.Dir(), "steady")
	for _, file := range []string{p.source + "/by user", w.Dir() + "/by step"} {
		modified := time.Unix(0, stampOf(t, file).Modified)
		assert.NilError(t, os.WriteFile(file, []byte("X"), 0o644))
		assert.NilError(t, os.Chtimes(file, time.Time{}, modified))
	}
	files{"left/over": "", "dir": "-> " + p.source + "/dir"}.write(t, w.Dir())
	p.release("first")

	w = p.create("second", Options{})
	want := files{"steady": "1", "by user": "X", "by step": "3", "dir/file": "4"}
	holds(t, w.Dir(), want)
	holds(t, p.source, want)
	assert.Equal(t, stampOf(t, w.Dir(), "steady"), steady)
}

func TestCachesCarryOver(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"modules/a": "1", "modules/b": "1"})
	options := Options{Cache: []string{"modules/", "build/cache", "other/cache"}, Track: true}
	awaitTrustedStamps(t, p.source)
	files{"modules/a": "step", "modules/new": "step", "build/cache/x": "step", "build/out": "step", "other/y": ""}.write(t, p.create("first", options).Dir())
	p.release("first")
	files{"modules/b": "user"}.write(t, p.source)

	w := p.create("second", options)
	holds(t, w.Dir(), files{"modules/a": "step", "modules/b": "user", "modules/new": "step", "build/cache/x": "step"})
	files{"modules/more": ""}.write(t, w.Dir())
	assert.Equal(t, summary(t, w.Diff), "")
}

func TestLinks(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"data/file": "1", "../sibling/file": "2", "../alias": "-> repo"})
	outside := filepath.Dir(p.source) + "/sibling"
	files{
		"sub/absolute": "-> " + p.source + "/data", "aliased": "-> " + filepath.Dir(p.source) + "/alias/data/file",
		"round": "-> ../repo/data", "out": "-> ../sibling", "missing": "-> " + outside + "/no/such",
	}.write(t, p.source)
	want := []Link{{"missing", outside + "/no/such", false}, {"out", outside, true}}

	planned, err := OutsideLinks(t.Context(), Options{Source: p.source})
	assert.NilError(t, err)
	assert.DeepEqual(t, planned, want)
	assert.Assert(t, !exists(p.store.dir))

	w := p.sandbox(nil)
	assert.DeepEqual(t, w.Links(), want)
	holds(t, w.Dir(), files{
		"data/file": "1", "sub/absolute": "-> ../data", "aliased": "-> data/file",
		"round": "-> data", "out": "-> " + outside, "missing": "-> " + outside + "/no/such",
	})
	files{"sub/absolute": gone}.write(t, w.Dir())
	assert.Equal(t, summary(t, w.Diff), "deleted sub/absolute")
	p.apply(w, ApplyOptions{})
	assert.Assert(t, !exists(p.source+"/sub/absolute"))
	p.release("box")
	_, err = p.store.Prune(t.Context(), false)
	assert.NilError(t, err)
	holds(t, outside, files{"file": "2"})
}

func TestStateFolderInsideTheSource(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"file": "1", ".state/records/x": ""})
	p.store = NewStore(p.source + "/.state/workspaces")
	holds(t, p.create("box", Options{Track: true}).Dir(), files{"file": "1"})
}

func TestBadOptions(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"file": ""})
	for want, options := range map[string]Options{
		`unknown workspace strategy "cow"`:     {Strategy: "cow"},
		"needs the strategy git_worktree":      {Ref: "main"},
		"run `git init`":                       {Strategy: GitWorktree},
		`"a[" is not a valid pattern`:          {Exclude: []string{"a["}},
		`"../x" is not inside the repository`:  {Cache: []string{"../x"}},
		`"/tmp" is not inside the repository;`: {Exclude: []string{"/tmp"}},
	} {
		options.Source = p.source
		assert.ErrorContains(t, Validate(t.Context(), options), want)
		_, err := p.store.Create(t.Context(), "box", options)
		assert.ErrorContains(t, err, want)
	}
	assert.ErrorContains(t, p.store.Release(t.Context(), "../../repo"), "not a sandbox id")
	assert.Assert(t, !exists(p.store.dir))
}

func TestReleaseInAnyState(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"file": "1"})
	p.release("never")

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := p.store.Create(cancelled, "cancelled", Options{Source: p.source})
	assert.ErrorIs(t, err, context.Canceled)

	files{"live/no record/tree/file": "", "live/half/tree/file": "", "live/half/workspace.json": `{"format": 1}`}.write(t, p.store.dir)
	p.create("none", Options{Strategy: None})
	for _, id := range []string{"no record", "half", "none"} {
		p.release(id)
		p.release(id)
		_, err := p.store.Open(id)
		assert.ErrorIs(t, err, ErrNotFound)
	}
	holds(t, p.store.dir, files{"live/": "", "trash/": ""})
	holds(t, p.source, files{"file": "1"})
}

func TestPoolIsBounded(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"file": "1"})
	p.store.bounds = bounds{copies: 3, bytes: 50_000}
	for i := range 5 {
		p.create(fmt.Sprint(i), Options{})
	}
	big := p.create("big", Options{})
	files{"output": string(make([]byte, 60_000))}.write(t, big.Dir())
	for i := range 4 {
		p.release(fmt.Sprint(i))
	}
	assert.Equal(t, len(p.store.pooled()), 3)
	p.release("big")

	would, err := p.store.Prune(t.Context(), true)
	assert.NilError(t, err)
	assert.Assert(t, would > 60_000)
	p.release("4")
	assert.Equal(t, len(p.store.pooled()), 1)

	live := p.create("live", Options{Cache: []string{"unlike the pooled one"}})
	freed, err := p.store.Prune(t.Context(), false)
	assert.NilError(t, err)
	assert.Assert(t, freed > 0 && freed < 50_000, freed)
	assert.Equal(t, len(p.store.pooled())+len(p.store.list(trashDir)), 0)
	holds(t, live.Dir(), files{"file": "1"})
}

func TestEightRunsAtOnce(t *testing.T) {
	t.Parallel()
	p := newRepository(t, files{"dir/file": "1"})
	for _, strategy := range []string{CopyOnWrite, GitWorktree} {
		var group errgroup.Group
		for i := range 8 {
			group.Go(func() error {
				store, id := NewStore(p.store.dir), fmt.Sprint(i)
				for range 2 {
					w, err := store.Create(t.Context(), id, Options{Strategy: strategy, Source: p.source})
					if err != nil {
						return err
					}
					// This fails in a copy that another run has, or had and left as it was.
					if err := os.Mkdir(w.Dir()+"/dir/mine", 0o755); err != nil {
						return err
					}
					if err := store.Release(t.Context(), id); err != nil {
						return err
					}
				}
				return nil
			})
		}
		assert.NilError(t, group.Wait())
	}
}
