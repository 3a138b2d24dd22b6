//go:build unix

package workspace

import (
	"bytes"
	"cmp"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/golden"
)

// poem returns ten lines, with each given word replaced by the one that follows it.
func poem(swaps ...string) string {
	text := "one\ntwo\nthree\nfour\nfive\nsix\nseven\neight\nnine\nten\n"
	return strings.NewReplacer(swaps...).Replace(text)
}

func patchOf(t testingT, w *Workspace) string {
	t.Helper()
	changes, err := w.Diff(t.Context())
	assert.NilError(t, err)
	var patch bytes.Buffer
	assert.NilError(t, changes.WritePatch(&patch))
	return patch.String()
}

func gitApply(t testingT, dir, patch string) {
	t.Helper()
	file := tempDir(t) + "/patch"
	assert.NilError(t, os.WriteFile(file, []byte(patch), 0o644))
	runGit(t, dir, "apply", "--allow-empty", "--whitespace=nowarn", file)
}

func TestDiff(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"edit": poem(), "old": poem("e", "é"), "delete": "bye\n", "tool": "x", "type": "file\n", "touch": "1"})
	w := p.sandbox(files{
		"edit": poem("one", "1", "ten\n", "10"), "old": gone, "new name": poem("e", "é") + "more\n", "delete": gone,
		"tool": "#!x", "type": "-> edit", "empty": "", "tab\t\"é\"": "crlf\r\n", "touch": "1",
	})
	golden.Assert(t, patchOf(t, w), "changes.patch")

	files{"image": "\x00\x01" + strings.Repeat(poem(), 9)}.write(t, w.Dir())
	changes, err := w.Diff(t.Context())
	assert.NilError(t, err)
	listed, err := json.MarshalIndent(changes, "", "  ")
	assert.NilError(t, err)
	golden.AssertBytes(t, append(listed, '\n'), "changes.json")
	gitApply(t, p.source, patchOf(t, w))
	holds(t, p.source, read(t, w.Dir()))
}

func TestDiffLeavesOut(t *testing.T) {
	t.Parallel()
	p := newRepository(t, files{".gitignore": "*.log\nbuild/\n", "sub/.gitignore": ".env\n", "sub/.env": "1", "tmp/x": "1", "code.go": "1"})
	files{"build/forced": "1", ".git/info/exclude": "private\n"}.write(t, p.source)
	runGit(t, p.source, "add", "--force", "build/forced")
	w := p.create("box", Options{Track: true, Exclude: []string{"tmp/**"}})
	files{
		"a.log": "", "build/out": "", "build/forced": "2", "private": "", "tmp/y": "", ".git/hooks/pre-commit": "", "sub/.GIT/x": "",
		"sub/.gitignore": gone, "sub/.env": "2", ".gitignore": "*.log\nbuild/\n*.go\n", "code.go": "2", "new.go": "",
	}.write(t, w.Dir())
	assert.Equal(t, summary(t, w.Diff), "modified .gitignore, modified build/forced, modified code.go, deleted sub/.gitignore")
}

func TestSourceBelowTheTopOfARepository(t *testing.T) {
	t.Parallel()
	p := newRepository(t, files{".gitignore": "/app/*.log\n/scratch\n", "app/a": "1\n", "scratch/a": "1\n"})
	w := p.create("app", Options{Source: p.source + "/app", Track: true})
	files{"a": "2\n", "x.log": ""}.write(t, w.Dir())
	assert.Equal(t, summary(t, w.Diff), "modified a")
	p.apply(w, ApplyOptions{Branch: "fix"})
	assert.Equal(t, runGit(t, p.source, "show", "fix:app/a"), "2")
	gitApply(t, p.source+"/app", patchOf(t, w))
	holds(t, p.source+"/app", files{"a": "2\n"})

	w = p.create("ignored", Options{Source: p.source + "/scratch", Track: true})
	files{"a": "2\n"}.write(t, w.Dir())
	assert.Equal(t, summary(t, w.Diff), "modified a")
}

func TestApplyMerges(t *testing.T) {
	t.Setenv("PATH", "") // None of this needs git.
	for name, c := range map[string]struct {
		base, user, sandbox files
		conflict            string
		ours, theirs        files // the same unless there is a conflict
	}{
		"edits apart": {
			base: files{"a": poem()}, user: files{"a": poem("one", "1"), "b": ""}, sandbox: files{"a": "#!" + poem("ten", "10")},
			theirs: files{"a": "#!" + poem("one", "1", "ten", "10"), "b": ""},
		},
		"sandbox renames": {
			base: files{"d/a": poem()}, user: files{"d/a": poem("one", "1")}, sandbox: files{"d": gone, "e/b": poem("ten", "10")},
			theirs: files{"e/b": poem("one", "1", "ten", "10")},
		},
		"user renames": {
			base: files{"a": poem()}, user: files{"a": gone, "b": poem("one", "1")}, sandbox: files{"a": poem("ten", "10")},
			theirs: files{"b": poem("one", "1", "ten", "10")},
		},
		"file and folder trade places": {
			base: files{"a": "1", "b/c/d": "2", "b/e/": ""}, sandbox: files{"a": gone, "a/x": "3", "b": "4"},
			theirs: files{"a/x": "3", "b": "4"},
		},
		"deleted folder keeps the user's file": {
			base: files{"d/a": "1"}, user: files{"d/b": "2"}, sandbox: files{"d": gone}, theirs: files{"d/b": "2"},
		},
		"same line": {
			base: files{"a": poem()}, user: files{"a": poem("one", "user", "five", "5")}, sandbox: files{"a": poem("one", "box", "ten", "10"), "b": ""},
			conflict: "a",
			ours:     files{"a": poem("one", "user", "five", "5", "ten", "10"), "b": ""},
			theirs:   files{"a": poem("one", "box", "five", "5", "ten", "10"), "b": ""},
		},
		"binary": {
			base: files{"a": poem("five", "\x00")}, user: files{"a": poem("five", "\x00", "one", "1")}, sandbox: files{"a": poem("five", "\x00", "ten", "10")},
			conflict: "a", ours: files{"a": poem("five", "\x00", "one", "1")}, theirs: files{"a": poem("five", "\x00", "ten", "10")},
		},
		"renamed and deleted": {
			base: files{"a": poem()}, user: files{"a": gone}, sandbox: files{"a": gone, "b": poem()},
			conflict: "a", ours: files{}, theirs: files{"b": poem()},
		},
		"deleted and renamed": {
			base: files{"a": poem()}, user: files{"a": gone, "b": poem()}, sandbox: files{"a": gone},
			conflict: "b", ours: files{"b": poem()}, theirs: files{},
		},
		"renamed to below the user's file": {
			base: files{"a": poem()}, user: files{"d": "1"}, sandbox: files{"a": gone, "d/b": poem()},
			conflict: "d", ours: files{"a": poem(), "d": "1"}, theirs: files{"d/b": poem()},
		},
		"ignored file in a folder that became a file": {
			base: files{".gitignore": "*.o", "d/a.o": "1"}, sandbox: files{"d": "2"},
			conflict: "d/a.o", ours: files{".gitignore": "*.o", "d/a.o": "1"}, theirs: files{".gitignore": "*.o", "d": "2"},
		},
	} {
		for prefer, want := range map[string]files{"": c.theirs, "theirs": c.theirs, "ours": c.ours} {
			t.Run(name+"/"+cmp.Or(prefer, "plain"), func(t *testing.T) {
				p := newProject(t, c.base)
				w := p.sandbox(c.sandbox)
				c.user.write(t, p.source)
				before, untouched := read(t, p.source), attributes(t, p.source)
				_, err := w.Apply(t.Context(), ApplyOptions{Prefer: prefer, DryRun: true})
				if prefer == "" && c.conflict != "" {
					assert.DeepEqual(t, conflicts(t, err), []string{c.conflict})
					_, err = w.Apply(t.Context(), ApplyOptions{})
					assert.DeepEqual(t, conflicts(t, err), []string{c.conflict})
					assert.DeepEqual(t, attributes(t, p.source), untouched)
					return
				}
				assert.NilError(t, err)
				assert.DeepEqual(t, attributes(t, p.source), untouched)
				if c.conflict == "" {
					want = c.theirs
				}
				p.apply(w, ApplyOptions{Prefer: prefer})
				holds(t, p.source, want)
				assert.NilError(t, w.Rollback(t.Context()))
				holds(t, p.source, before)
			})
		}
	}
}

func TestApplyStaysInTheRepository(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"link": "-> ../outside", "dir/a": "1", "../outside/a": "safe"})
	outside := p.source + "/../outside"
	w := p.sandbox(files{"link": gone, "link/a": "box", "dir": "-> " + outside, "later/a": "box"})
	files{"later": "-> ../outside"}.write(t, p.source)

	_, err := w.Apply(t.Context(), ApplyOptions{})
	assert.DeepEqual(t, conflicts(t, err), []string{"later"})
	p.apply(w, ApplyOptions{Prefer: "theirs"})
	holds(t, p.source, files{"link/a": "box", "dir": "-> " + outside, "later/a": "box"})
	assert.NilError(t, w.Rollback(t.Context()))
	holds(t, outside, files{"a": "safe"})
}

func TestApplySparesWhatItCouldNotBringBack(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"vendor/.git/HEAD": "1", "secret": "1"})
	assert.NilError(t, os.Chmod(p.source+"/secret", 0o600))
	w := p.sandbox(files{"vendor": "file", "secret": "#!2"})
	_, err := w.Apply(t.Context(), ApplyOptions{Prefer: "theirs"})
	assert.DeepEqual(t, conflicts(t, err), []string{"vendor/.git/HEAD"})
	p.apply(w, ApplyOptions{Prefer: "ours"})
	assert.Assert(t, strings.HasPrefix(attributes(t, p.source)["secret"], "-rwx------"))
}

func TestApplyTwiceAndRollBack(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": poem(), "other": "1"})
	w := p.sandbox(files{"a": poem("one", "1"), "new/b": "b", "c": "c"})
	p.apply(w, ApplyOptions{})
	assert.Assert(t, w.Applied())
	assert.Equal(t, summary(t, w.Unapplied), "")
	_, err := w.Apply(t.Context(), ApplyOptions{})
	assert.ErrorIs(t, err, ErrApplied)

	files{"a": poem("one", "first"), "c": gone}.write(t, w.Dir())
	assert.Equal(t, summary(t, w.Unapplied), "modified a, deleted c")
	assert.Equal(t, summary(t, w.Diff), "modified a, added new/b")
	p.apply(w, ApplyOptions{})

	files{"a": "edited since", "other": "2", "new/mine": "2"}.write(t, p.source)
	assert.DeepEqual(t, conflicts(t, w.Rollback(t.Context())), []string{"a"})
	holds(t, p.source, files{"a": "edited since", "other": "2", "new/mine": "2", "new/b": "b"})

	files{"a": poem("one", "first")}.write(t, p.source)
	assert.NilError(t, w.Rollback(t.Context()))
	holds(t, p.source, files{"a": poem("one", "1"), "other": "2", "new/mine": "2", "new/b": "b", "c": "c"})
	assert.NilError(t, w.Rollback(t.Context()))
	holds(t, p.source, files{"a": poem(), "other": "2", "new/mine": "2"})
	assert.Equal(t, summary(t, w.Unapplied), "modified a, added new/b")
}

func TestRollbackBeforeApply(t *testing.T) {
	t.Parallel()
	tree := files{".gitignore": ".env", ".env": "1", "dir/a": "1", "empty/": "", "link": "-> dir"}
	p := newProject(t, tree)
	w := p.sandbox(nil)
	before, dir, file := attributes(t, w.Dir()), stampOf(t, w.Dir(), "dir"), stampOf(t, w.Dir(), ".env")
	files{"dir/a": "user"}.write(t, p.source)
	for range 2 {
		files{"dir/a": gone, "dir/b/c": "", "empty": "file", "link": "-> elsewhere"}.write(t, w.Dir())
		assert.NilError(t, os.WriteFile(w.Dir()+"/.env", []byte("2"), 0))
		assert.NilError(t, os.Chmod(w.Dir()+"/dir", 0o500))
		assert.NilError(t, w.Rollback(t.Context()))
		holds(t, w.Dir(), tree)
		assert.DeepEqual(t, attributes(t, w.Dir()), before)
	}
	assert.Equal(t, stampOf(t, w.Dir(), "dir").Inode, dir.Inode)
	assert.Equal(t, stampOf(t, w.Dir(), ".env").Inode, file.Inode)
}

func TestIllegalMoves(t *testing.T) {
	t.Parallel()
	p := newProject(t, nil)
	released := p.sandbox(nil)
	p.release("box")
	for reason, w := range map[error]*Workspace{
		ErrNoCopy:    p.create("none", Options{Strategy: None, Track: true}),
		ErrUntracked: p.create("untracked", Options{}),
		ErrNotFound:  released,
	} {
		_, diff := w.Diff(t.Context())
		_, unapplied := w.Unapplied(t.Context())
		_, apply := w.Apply(t.Context(), ApplyOptions{})
		for _, err := range []error{diff, unapplied, apply, w.Rollback(t.Context())} {
			assert.ErrorIs(t, err, reason)
			assert.ErrorType(t, err, &MoveError{})
		}
	}
	_, err := p.sandbox(nil).Apply(t.Context(), ApplyOptions{Prefer: "mine"})
	assert.ErrorContains(t, err, `unknown strategy "mine"`)
}
