//go:build unix

package workspace

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
)

// interrupt carries an apply through that many steps and stops dead. It returns how many steps there are.
func interrupt(t *testing.T, w *Workspace, steps int) int {
	t.Helper()
	c, err := w.compare(t.Context())
	assert.NilError(t, err)
	defer c.close()
	changes, err := c.changesSince(t.Context(), nil)
	assert.NilError(t, err)
	edits, err := c.planApply(t.Context(), w.record.Root, changes, "")
	assert.NilError(t, err)
	assert.NilError(t, applyLog{w.home}.remember(0, c, application{Edits: edits}))
	tx := w.transaction(edits, 1)
	tx.root, err = os.OpenRoot(w.record.Root)
	assert.NilError(t, err)
	defer tx.root.Close()
	all := tx.steps()
	if steps < 0 {
		steps += len(all)
	}
	for _, step := range all[:steps] {
		assert.NilError(t, step())
	}
	return len(all)
}

func (p project) recover() string {
	p.t.Helper()
	notes, err := NewStore(p.store.dir).Recover(p.t.Context())
	assert.NilError(p.t, err)
	return strings.Join(notes, "\n")
}

func TestRecoveryAfterEveryStep(t *testing.T) {
	t.Parallel()
	before := files{"edit": "1", "delete/me": "2", "file": "3", "folder/in/x": "4", "link": "-> edit"}
	p := newProject(t, before)
	w := p.sandbox(files{"edit": "5", "delete": gone, "file": gone, "file/y": "6", "folder": "7", "link": "-> file", "new/z": "8"})
	total := interrupt(t, w, 0)
	for steps := 1; steps < total; steps++ {
		interrupt(t, w, steps)
		assert.Assert(t, strings.HasPrefix(p.recover(), "undid"), steps)
		holds(t, p.source, before)
		assert.Assert(t, !w.Applied())
	}
	interrupt(t, w, total)
	assert.Assert(t, strings.HasPrefix(p.recover(), "finished"))
	holds(t, p.source, read(t, w.Dir()))
	assert.Equal(t, p.recover(), "")
	assert.NilError(t, w.Rollback(t.Context()))
	holds(t, p.source, before)
}

func TestRecoveryKeepsEditsMadeSinceTheKill(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": "old", "b": "old"})
	interrupt(t, p.sandbox(files{"a": "box", "b": "box", "new/c": "box"}), -1)
	files{"a": "user", "new/mine": "user"}.write(t, p.source)
	assert.Assert(t, strings.HasSuffix(p.recover(), `their originals are "a.cuebox-orig"`))
	holds(t, p.source, files{"a": "user", "a.cuebox-orig": "old", "b": "old", "new/mine": "user"})
}

func TestReleaseUndoesAKilledApply(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": "old"})
	interrupt(t, p.sandbox(files{"a": "box"}), -2)
	p.release("box")
	holds(t, p.source, files{"a": "old"})
}

func TestKilledApply(t *testing.T) {
	t.Parallel()
	before, after := files{}, files{}
	for i := range 30 {
		before[fmt.Sprintf("%03d", i)], after[fmt.Sprintf("%03d", i)] = "old", "new"
	}
	for _, cue := range []string{"new-0", "moving", "old-15", "old-0"} {
		p := newProject(t, before)
		w := p.sandbox(after)
		cmd := exec.CommandContext(t.Context(), os.Args[0])
		cmd.Env = append(os.Environ(), applyVariable+"="+p.store.dir)
		assert.NilError(t, cmd.Start())
		for deadline := time.Now().Add(time.Minute); !w.Applied(); time.Sleep(50 * time.Microsecond) {
			if seen, _ := filepath.Glob(filepath.Join(p.source, stagePrefix+"*", cue)); len(seen) > 0 {
				break
			}
			assert.Assert(t, time.Now().Before(deadline), "the apply never reached %s", cue)
		}
		assert.NilError(t, cmd.Process.Kill())
		t.Log(cue, cmd.Wait(), p.recover())

		if !w.Applied() {
			holds(t, p.source, before)
			p.apply(w, ApplyOptions{})
		}
		holds(t, p.source, after)
	}
}
