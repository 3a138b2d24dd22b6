//go:build unix

package workspace

import (
	"os"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/engine/internal/pathutil"
)

func TestWorktreeHoldsUncommittedWork(t *testing.T) {
	t.Parallel()
	p := newRepository(t, files{".gitignore": ".env\n", "a": "1", "b": "1", "c": "1"})
	runGit(t, p.source, "tag", "v1")
	runGit(t, p.source, "branch", "cuebox/box") // As if a crash had left it.
	files{"a": "staged"}.write(t, p.source)
	runGit(t, p.source, "add", "a")
	files{"b": "edited", "c": gone, "new": "untracked", ".env": "ignored"}.write(t, p.source)

	w := p.create("box", Options{Strategy: GitWorktree})
	holds(t, w.Dir(), files{".gitignore": ".env\n", "a": "staged", "b": "edited", "new": "untracked"})
	assert.Equal(t, runGit(t, w.Dir(), "status", "--short", "--branch"), "## cuebox/box\nM  a\n M b\n D c\n?? new")
	assert.Equal(t, runGit(t, w.Dir(), "describe", "--tags"), "v1")
}

func TestGitInTheSandboxLeavesTheRepositoryAlone(t *testing.T) {
	p := newRepository(t, files{"a": "1"})
	files{"a": "stashed"}.write(t, p.source)
	runGit(t, p.source, "stash")
	runGit(t, p.source, "branch", "cuebox")
	fired := tempDir(t)
	for _, hook := range []string{"post-checkout", "pre-commit", "reference-transaction", "post-index-change"} {
		files{".git/hooks/" + hook: "#!#!/bin/sh\ntouch " + fired + "/" + hook}.write(t, p.source)
	}
	before := attributes(t, p.source)

	for _, ref := range []string{"", "main"} {
		t.Setenv("GIT_INDEX_FILE", p.source+"/.git/index") // As when cuebox runs from a hook.
		w := p.create("box", Options{Strategy: GitWorktree, Ref: ref, Track: true})
		assert.NilError(t, os.Unsetenv("GIT_INDEX_FILE"))
		files{"a": "box"}.write(t, w.Dir())
		commitAll(t, w.Dir())
		runGit(t, w.Dir(), "config", "core.editor", "ed")
		runGit(t, w.Dir(), "branch", "--delete", "--force", "main")
		for _, args := range [][]string{{"stash", "pop"}, {"push", "origin", "HEAD:other"}} {
			_, err := tryGit(t, w.Dir(), args...)
			assert.Assert(t, err != nil, args)
		}
		assert.Equal(t, summary(t, w.Diff), "modified a")
		assert.NilError(t, w.Rollback(t.Context()))
		assert.Equal(t, runGit(t, w.Dir(), "rev-list", "--count", "HEAD", "main"), "1")
		p.release("box")
	}
	assert.DeepEqual(t, attributes(t, p.source), before)
	holds(t, fired, files{})
}

func TestWorktreeOfARef(t *testing.T) {
	t.Parallel()
	p := newRepository(t, files{"a": poem(), "out": "-> ../sibling", "skip/link": "-> /"})
	runGit(t, p.source, "tag", "--annotate", "--message=old", "old")
	files{"a": poem("one", "1"), "b": "2", "out": gone}.write(t, p.source)
	commitAll(t, p.source)
	options := Options{Strategy: GitWorktree, Source: p.source, Ref: "old", Track: true, Exclude: []string{"skip"}}

	w := p.create("box", options)
	sibling := pathutil.Resolve(p.source + "/../sibling")
	holds(t, w.Dir(), files{"a": poem(), "out": "-> " + sibling})
	planned, err := OutsideLinks(t.Context(), options)
	assert.NilError(t, err)
	assert.DeepEqual(t, planned, []Link{{"out", sibling, true}})
	assert.ErrorIs(t, Validate(t.Context(), Options{Strategy: GitWorktree, Source: p.source, Ref: "old", Watch: true}), ErrPinned)

	files{"a": poem("ten", "10")}.write(t, w.Dir())
	p.apply(w, ApplyOptions{})
	holds(t, p.source, files{"a": poem("one", "1", "ten", "10"), "b": "2", "skip/link": "-> /"})

	for _, options.Ref = range []string{"nope", "--all"} {
		assert.ErrorContains(t, Validate(t.Context(), options), "names no commit")
	}
}

func TestWorktreeOfUnusualRepositories(t *testing.T) {
	t.Parallel()
	tree := files{"app/a": "1"}
	for name, prepare := range map[string]func(p project) (source string){
		"no commits": func(p project) string {
			files{".git": gone}.write(p.t, p.source)
			runGit(p.t, p.source, "init")
			return p.source
		},
		"detached": func(p project) string { runGit(p.t, p.source, "switch", "--detach"); return p.source },
		"worktree": func(p project) string {
			runGit(p.t, p.source, "worktree", "add", "../linked")
			return p.source + "/../linked"
		},
		"shallow": func(p project) string {
			commitAll(p.t, p.source)
			runGit(p.t, p.source, "clone", "--depth=1", "file://"+p.source, "../shallow")
			return p.source + "/../shallow"
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newRepository(t, tree)
			source := prepare(p) + "/app"
			w := p.create("box", Options{Strategy: GitWorktree, Source: source, Track: true, Watch: true})
			holds(t, w.Dir(), files{"a": "1"})
			files{"b": "user"}.write(t, source)
			assert.Equal(t, synced(t, w, "b"), "b")
			files{"b": gone}.write(t, w.Dir())

			files{"a": "2", "../above": "3"}.write(t, w.Dir())
			commitAll(t, w.Dir())
			runGit(t, w.Dir(), "log", "--stat")
			assert.Equal(t, runGit(t, w.Dir(), "config", "--local", "user.name"), "cuebox")
			p.apply(w, ApplyOptions{Branch: "fix"})
			assert.Equal(t, runGit(t, source, "show", "--format=", "--name-status", "fix"), "A\tabove\nM\tapp/a")
			p.apply(w, ApplyOptions{})
			holds(t, source+"/..", files{"app/a": "2", "app/b": "user", "above": "3"})
		})
	}
}

func TestSubmodules(t *testing.T) {
	t.Parallel()
	p := newRepository(t, files{"a": "1"})
	runGit(t, p.source, "submodule", "add", newRepository(t, files{"code": "committed"}).source, "lib")
	commitAll(t, p.source)
	files{"lib/code": "edited"}.write(t, p.source)

	clean := p.create("clean", Options{Strategy: GitWorktree, Ref: "HEAD"})
	holds(t, clean.Dir()+"/lib", files{"code": "committed"})
	assert.Equal(t, runGit(t, clean.Dir(), "status", "--short"), "")

	w := p.create("box", Options{Strategy: GitWorktree, Track: true})
	assert.Equal(t, runGit(t, w.Dir()+"/lib", "status", "--short", "--branch"), "## cuebox/box\n M code")
	files{"lib/code": "box"}.write(t, w.Dir())
	_, err := w.Apply(t.Context(), ApplyOptions{Branch: "fix"})
	assert.ErrorContains(t, err, "changed the submodule lib")
	p.apply(w, ApplyOptions{})
	holds(t, p.source+"/lib", files{"code": "box"})
}

func TestApplyToBranch(t *testing.T) {
	t.Parallel()
	p := newRepository(t, files{"a": poem(), "b": "1", "c": "1", "private": "1"})
	files{"a": poem("one", "1"), "private": "2"}.write(t, p.source)
	w := p.sandbox(files{"a": poem("one", "1", "ten", "10"), "b": gone, "b/tool": "#!x", "c": "-> a"})
	before, index := read(t, p.source), stampOf(t, p.source, ".git/index")

	for branch, want := range map[string]string{"main": "already exists", "a..b": "not a valid branch name", "@{-1}": "not a valid branch name"} {
		_, err := w.Apply(t.Context(), ApplyOptions{Branch: branch})
		assert.ErrorContains(t, err, want)
	}
	p.apply(w, ApplyOptions{Branch: "fix", DryRun: true})
	p.apply(w, ApplyOptions{Branch: "fix"})
	holds(t, p.source, before)
	assert.Equal(t, stampOf(t, p.source, ".git/index"), index)
	assert.Equal(t, summary(t, w.Unapplied), "")
	assert.Equal(t, runGit(t, p.source, "show", "--format=", "--numstat", "fix~"), "1\t1\ta")

	linked := tempDir(t)
	runGit(t, p.source, "worktree", "add", linked, "fix")
	holds(t, linked, files{"a": poem("one", "1", "ten", "10"), "b/tool": "#!x", "c": "-> a", "private": "1"})
	assert.ErrorContains(t, w.Rollback(t.Context()), "is checked out")
	commitAll(t, linked)
	runGit(t, p.source, "worktree", "remove", linked)
	assert.ErrorContains(t, w.Rollback(t.Context()), "has moved")
	runGit(t, p.source, "branch", "--force", "fix", "fix~")
	assert.NilError(t, w.Rollback(t.Context()))
	assert.Equal(t, runGit(t, p.source, "branch"), "* main")

	_, err := newProject(t, nil).sandbox(nil).Apply(t.Context(), ApplyOptions{Branch: "fix"})
	assert.ErrorContains(t, err, "needs a git repository")
}
