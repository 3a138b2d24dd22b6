package stack_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/engine/internal/mask"
	"github.com/cuebox/cuebox/engine/internal/memrunner"
	"github.com/cuebox/cuebox/engine/internal/stack"
	"github.com/cuebox/cuebox/engine/internal/supervise"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// withServices starts an idle service of each name, which has the file /config.
func withServices(t *testing.T, names []string, test func(*testing.T, *memrunner.Place, *stack.Stack)) {
	synctest.Test(t, func(t *testing.T) {
		place := memrunner.New()
		defer place.Close()
		sandbox, err := place.Runner().Open(t.Context(), runners.Connection{Containers: true}, runners.Identity{ID: "one"})
		assert.NilError(t, err)
		s := stack.New(t.Context(), sandbox, t.TempDir(), mask.New(nil))
		defer s.Close()
		for _, name := range names {
			create := plan.Create{Container: runners.Container{Name: name, Image: "busybox"}, Files: []plan.File{{Target: "/config", Content: name}}}
			assert.NilError(t, s.Create(t.Context(), stack.Container{Create: create}))
			assert.NilError(t, s.Start(t.Context(), name, plan.Start{Container: name}, nil, io.Discard))
			check := supervise.Check{Name: name, Ready: plan.Ready{Containers: []string{name}}, Images: sandbox}
			assert.NilError(t, s.Supervisor.AwaitReady(t.Context(), check))
		}
		test(t, place, s)
	})
}

func cat(t *testing.T, s *stack.Stack, container, file string) (string, error) {
	var output strings.Builder
	_, err := s.Exec(t.Context(), container, runners.Exec{Args: []string{"cat", file}, Streams: runners.Streams{Stdout: &output}})
	return output.String(), err
}

func TestWhatIsClearedDoesNotCountAsDead(t *testing.T) {
	withServices(t, []string{"stays", "stops", "goes"}, func(t *testing.T, place *memrunner.Place, s *stack.Stack) {
		assert.NilError(t, s.Clear(t.Context(), stack.Clearance{Keep: []string{"stays", "stops"}, Stop: []string{"stops"}}))
		time.Sleep(time.Minute)
		assert.Check(t, is.Len(s.Supervisor.Deaths(), 0))
		assert.Check(t, is.Len(s.Supervisor.Unhealthy(), 0))
		assert.Check(t, is.DeepEqual(place.Left(), []string{"container stays", "container stops"}))
		_, err := cat(t, s, "stops", "/config")
		assert.Check(t, is.ErrorIs(err, runners.ErrNotRunning))
		content, err := cat(t, s, "stays", "/config")
		assert.NilError(t, err)
		assert.Equal(t, content, "stays")
	})
}

func TestSyncCopiesWhatIsThereAndRemovesWhatIsNot(t *testing.T) {
	withServices(t, []string{"app"}, func(t *testing.T, place *memrunner.Place, s *stack.Stack) {
		var removal []string
		place.Define("rm", func(p *memrunner.Process) int {
			removal = p.Args
			return 0
		})
		source := filepath.Join(t.TempDir(), "page")
		assert.NilError(t, os.WriteFile(source, []byte("edited"), 0o600))
		assert.NilError(t, s.Sync(t.Context(), "app", []stack.Transfer{{Source: source, Target: "/site/page"}, {Source: source + "2", Target: "/site/old"}}))
		assert.Check(t, is.DeepEqual(removal, []string{"rm", "-rf", "--", "/site/old"}))
		content, err := cat(t, s, "app", "/site/page")
		assert.NilError(t, err)
		assert.Equal(t, content, "edited")
	})
}
