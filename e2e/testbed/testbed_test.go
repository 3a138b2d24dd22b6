package testbed_test

import (
	"fmt"
	"runtime"
	"sync"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/e2e/testbed"
)

// ending records how a test would have ended.
type ending struct {
	testing.TB
	text string
}

func (e *ending) Skip(args ...any)                  { e.end("skip: " + fmt.Sprint(args...)) }
func (e *ending) Fatalf(format string, args ...any) { e.end("fail: " + fmt.Sprintf(format, args...)) }

func (e *ending) end(text string) {
	e.text = text
	runtime.Goexit()
}

func TestEnginesEndsATestThatHasNone(t *testing.T) {
	for _, c := range []struct{ name, engines, strict, want string }{
		{"unset", "", "", "skip: CUEBOX_TEST_ENGINES is not set; see docs/contributing.md"},
		{"strict", ",", "1", "fail: CUEBOX_TEST_ENGINES names no engine (CUEBOX_TEST_STRICT=1 forbids a skip)"},
		{"misspelt", "podman", "", `fail: CUEBOX_TEST_ENGINES: unknown engine "podman": use docker, docker28, podman4, podman5 or rootless`},
		{"no socket", "docker", "", "fail: CUEBOX_TEST_ENGINES: docker needs CUEBOX_TEST_DOCKER_SOCKET, the path of its socket"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Setenv("CUEBOX_TEST_ENGINES", c.engines)
			t.Setenv("CUEBOX_TEST_STRICT", c.strict)
			t.Setenv("CUEBOX_TEST_DOCKER_SOCKET", "")

			got := &ending{TB: t}
			var wg sync.WaitGroup
			wg.Go(func() { testbed.Engines(got) })
			wg.Wait()
			assert.Equal(t, got.text, c.want)
		})
	}
}

func TestEnginesReturnsOnlyThoseNamed(t *testing.T) {
	t.Setenv("CUEBOX_TEST_ENGINES", "rootless, docker")
	t.Setenv("CUEBOX_TEST_DOCKER_SOCKET", "/d.sock")
	t.Setenv("CUEBOX_TEST_PODMAN4_SOCKET", "/p.sock")
	t.Setenv("CUEBOX_TEST_ROOTLESS_SOCKET", "/r.sock")
	t.Setenv("CUEBOX_TEST_ROOTLESS_OWNER", "7:8")

	assert.DeepEqual(t, testbed.Engines(t), []testbed.Engine{
		{Name: "rootless", Kind: "podman", Socket: "/r.sock", Rootless: true, UID: 7, GID: 8},
		{Name: "docker", Kind: "docker", Socket: "/d.sock"},
	})
}
