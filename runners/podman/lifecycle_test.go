package podman

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/runners/internal/endpoint"
)

func TestAContainerThatExitsDuringItsInspectionIsInspectedAgain(t *testing.T) {
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1) == 1 {
			http.Error(w, `{"message": "read /proc/7/cgroup: no such process"}`, http.StatusInternalServerError)
			return
		}
		_, _ = io.WriteString(w, `{"State": {"Status": "exited", "ExitCode": 4}}`)
	}))
	defer server.Close()
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
	}}
	podman := &engine{api: newAPI(&endpoint.Link{Transport: transport})}
	state, err := podman.Inspect(t.Context(), "job")
	assert.NilError(t, err)
	assert.Equal(t, state.ExitCode, 4)
}
