package docker_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/enginetest"
)

// startBehindDesktop starts a container with a published port, on an engine whose first three answers lack the binding.
// It returns the ports that are known then, and how often the start asked.
func startBehindDesktop(t *testing.T, e testbed.Engine, internal bool) ([]runners.Port, int32) {
	name, binding := enginetest.Name(), regexp.MustCompile(`\{"HostIp":"[^"]*","HostPort":"\d+"\}`)
	var asked atomic.Int32
	engine := open(t, enginetest.Relay(t, e, func(w http.ResponseWriter, r *http.Request, engine http.Handler) {
		if !strings.HasSuffix(r.URL.Path, name+"/json") || asked.Add(1) > 3 {
			engine.ServeHTTP(w, r)
			return
		}
		answer := httptest.NewRecorder()
		engine.ServeHTTP(answer, r)
		enginetest.Answering("", answer.Code, binding.ReplaceAllString(answer.Body.String(), ""))(w, r, engine)
	}))
	t.Cleanup(func() {
		for _, kind := range []runners.Kind{runners.KindContainer, runners.KindNetwork} {
			assert.Check(t, engine.Remove(context.Background(), runners.Resource{Kind: kind, ID: name, Name: name}))
		}
	})
	assert.NilError(t, engine.CreateNetwork(t.Context(), runners.Network{Name: name, Internal: internal}))
	_, err := engine.CreateContainer(t.Context(), runners.Container{
		Name: name, Image: testbed.Busybox, Command: []string{"sleep", "600"},
		Networking: runners.Networking{Networks: []runners.Attachment{{Network: name}}, Ports: []runners.Port{{Container: 80, HostIP: "127.0.0.1"}}},
	})
	assert.NilError(t, err)
	assert.NilError(t, engine.Start(t.Context(), name))
	byStart := asked.Load()
	state, err := engine.Inspect(t.Context(), name)
	assert.NilError(t, err)
	return state.Ports, byStart
}

func TestStartWaitsForLateBindings(t *testing.T) {
	enginetest.Each(t, "docker", func(t *testing.T, e testbed.Engine) {
		ports, _ := startBehindDesktop(t, e, false)
		assert.Check(t, is.Len(ports, 1))
		_, asked := startBehindDesktop(t, e, true)
		assert.Check(t, is.Equal(asked, int32(1)), "an internal network never publishes")
	})
}
