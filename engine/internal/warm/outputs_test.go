package warm

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/engine/internal/redo"
)

// sharedCheckout is a folder with one file, "old", to which both the user and steps write.
type sharedCheckout struct {
	*outputs
	t     *testing.T
	notes []string
}

func newSharedCheckout(t *testing.T) *sharedCheckout {
	c := &sharedCheckout{t: t}
	notef := func(format string, args ...any) { c.notes = append(c.notes, fmt.Sprintf(format, args...)) }
	c.outputs = &outputs{dir: t.TempDir(), filter: redo.NewOutputFilter(map[string]bool{"old": true}), notef: notef}
	c.write("old")
	return c
}

func (c *sharedCheckout) write(name string) {
	assert.NilError(c.t, os.WriteFile(filepath.Join(c.dir, name), nil, 0o644))
}

func (c *sharedCheckout) remove(name string) {
	assert.NilError(c.t, os.Remove(filepath.Join(c.dir, name)))
}

// startsRound plays a round whose change to a file is heard of only after its end.
func (c *sharedCheckout) startsRound(file string, step func()) bool {
	c.take()
	c.roundBegan()
	step()
	c.roundEnded(c.stamp(), true)
	edits, _ := c.sift([]string{file})
	return len(edits) > 0
}

func TestWhatStepsWriteStartsTwoRoundsAtMost(t *testing.T) {
	t.Parallel()
	for name, step := range map[string]func(*sharedCheckout){
		"written": func(c *sharedCheckout) { c.write("old") },
		"removed": func(c *sharedCheckout) { c.write("old"); c.remove("old") },
		"backdated": func(c *sharedCheckout) {
			assert.NilError(t, os.Chtimes(filepath.Join(c.dir, "old"), time.Time{}, time.Unix(1, 0)))
		},
	} {
		c := newSharedCheckout(t)
		var started []bool
		for range 3 {
			started = append(started, c.startsRound("old", func() { step(c) }))
		}
		assert.Equal(t, fmt.Sprint(started), "[true true false]", name)
	}
}

func TestNoChangeToAnOutputIsLost(t *testing.T) {
	t.Parallel()
	c := newSharedCheckout(t)
	for range 4 {
		c.startsRound("new", func() { c.write("new") })
	}
	assert.Equal(t, strings.Count(strings.Join(c.notes, "\n"), "new changed, which looks like a step's output"), 2)
	assert.DeepEqual(t, c.take(), []string{"new"})

	c.remove("new")
	_, urgent := c.sift([]string{"new"})
	assert.DeepEqual(t, urgent, []string{"new"})
}

// If new names could cancel a round, they would do so without end, as the pace knows none of them.
func TestOnlyFamiliarFilesCancelARound(t *testing.T) {
	t.Parallel()
	c := newSharedCheckout(t)
	c.roundBegan()
	edits, urgent := c.sift([]string{"old", "tmp.kqz"})
	assert.DeepEqual(t, edits, []string{"old", "tmp.kqz"})
	assert.DeepEqual(t, urgent, []string{"old"})
}
