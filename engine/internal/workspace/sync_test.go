//go:build unix

package workspace

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/engine/internal/mask"
)

func synced(t testingT, w *Workspace, paths ...string) string {
	t.Helper()
	changed, err := w.Refresher().Sync(t.Context(), paths)
	assert.NilError(t, err)
	return strings.Join(changed, " ")
}

func TestSyncReportsRealChanges(t *testing.T) {
	t.Parallel()
	for _, strategy := range []string{CopyOnWrite, GitWorktree, None} {
		t.Run(strategy, func(t *testing.T) {
			p := newRepository(t, files{"a": "1", "same": "1", "mode": "1", "dir/b": "1", "dir/c": "1", "swap": "1"})
			w := p.create("box", Options{Strategy: strategy, Watch: true, Exclude: []string{"*.tmp"}})
			inodes := func() [2]uint64 { return [2]uint64{stampOf(t, w.Dir(), "a").Inode, stampOf(t, w.Dir(), "dir").Inode} }
			before := inodes()
			assert.NilError(t, os.WriteFile(p.source+"/a", []byte("2"), 0o644))
			files{"same": "1", "mode": "#!1", "dir/b": gone, "dir/new/d": "2", "swap": gone, "swap/e": "2", "x.tmp": ""}.write(t, p.source)

			assert.Equal(t, synced(t, w, "same", "x.tmp", "never/there"), "")
			assert.Equal(t, synced(t, w, "dir/new/d", "a", "a"), "a dir/new/d")
			assert.Equal(t, synced(t, w, "dir"), "dir/b")
			assert.Equal(t, synced(t, w, "."), "mode swap swap/e")
			assert.Equal(t, synced(t, w, "."), "")
			files{"empty/folder/": ""}.write(t, p.source)
			assert.Equal(t, synced(t, w, "empty"), "empty/folder")
			files{"empty": gone}.write(t, p.source)
			assert.Equal(t, synced(t, w, "empty"), "empty/folder")
			assert.Equal(t, inodes(), before)
			if strategy != None {
				holds(t, w.Dir(), files{"a": "2", "same": "1", "mode": "#!1", "dir/c": "1", "dir/new/d": "2", "swap/e": "2"})
			}
		})
	}
}

func TestSyncAmongWhatStepsWrote(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"dir/a": "1", "formatted": "1", "linked/b": "1", "hard": "1", "../outside/b": "safe", "../outside/hard": "safe"})
	outside := p.source + "/../outside"
	w := p.create("box", Options{Watch: true})
	files{"dir/output": "step", "formatted": "step", "linked": "-> " + outside, "hard": gone}.write(t, w.Dir())
	assert.NilError(t, os.Link(outside+"/hard", w.Dir()+"/hard"))
	files{"dir": gone, "formatted": "1", "linked/b": "2", "hard": "2"}.write(t, p.source)

	assert.Equal(t, synced(t, w, "."), "dir/a hard linked/b")
	holds(t, w.Dir(), files{"dir/output": "step", "formatted": "step", "linked/b": "2", "hard": "2"})
	holds(t, outside, files{"b": "safe", "hard": "safe"})
	_, err := w.Refresher().Sync(t.Context(), []string{"../outside"})
	assert.ErrorContains(t, err, "not inside the repository")
}

func TestCollect(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"../outside/secret.xml": "no"})
	outside := p.source + "/../outside"
	w := p.create("box", Options{})
	files{
		"reports/a.txt": "a", "reports/deep/b": "b", "reports/loop": "-> .", "reports/alias": "-> ../other", "other": "c",
		"reports/out": "-> " + outside, "reports/leak": "-> " + outside + "/secret.xml", "reports/up": "-> ../../workspace.json",
		"src/x/junit.xml": "d", "src/main.go": "no", "escape": "-> " + outside, "latest": "-> " + w.Dir() + "/src/x",
	}.write(t, w.Dir())
	assert.NilError(t, syscall.Mkfifo(w.Dir()+"/reports/fifo", 0o644))

	dest := tempDir(t)
	collected, err := w.Collect([]string{"reports", "**/*.xml", "escape/*", "latest/*.xml", "absent/**"}, dest, mask.New(nil).Writer)
	assert.NilError(t, err)
	assert.DeepEqual(t, collected, Collected{Files: 5, Unmatched: []string{"escape/*", "absent/**"}})
	holds(t, dest, files{"reports/a.txt": "a", "reports/deep/b": "b", "reports/alias": "c", "src/x/junit.xml": "d", "latest/junit.xml": "d"})

	_, err = w.Collect([]string{"../*"}, dest, nil)
	assert.ErrorContains(t, err, "not inside the repository")
}

func TestCollectMasksNamesAndLosesNoFile(t *testing.T) {
	t.Parallel()
	w := newProject(t, files{
		"first.txt": "1 first", "second.txt": "2", "MASKED.txt": "3", "MASKED": "4", "first/a": "5", "second/a": "6", "x/with/slash": "7",
	}).create("box", Options{})
	dest := tempDir(t)
	collected, err := w.Collect([]string{"."}, dest, mask.New([]string{"first", "second", "with/slash"}).Writer)
	assert.NilError(t, err)
	assert.Equal(t, collected.Files, 7)
	holds(t, dest, files{
		"MASKED-2.txt": "1 ***", "MASKED-3.txt": "2", "MASKED.txt": "3", "MASKED": "4", "MASKED-2/a": "5", "MASKED-2/a-2": "6", "x/MASKED": "7",
	})
}
