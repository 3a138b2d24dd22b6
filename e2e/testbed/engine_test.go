package testbed_test

import (
	"crypto/rand"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/icmd"
	"gotest.tools/v3/poll"

	"github.com/cuebox/cuebox/e2e/testbed"
)

// The engines share one firewall, so their servers run at the same time.
func TestPublishedPortsReachTheRightEngine(t *testing.T) {
	testbed.Each(t, func(t *testing.T, engine testbed.Engine) {
		t.Parallel()
		name := "testbed-" + rand.Text()
		t.Cleanup(func() { cli(t, engine, "rm", "--force", name) })
		cli(t, engine, "run", "--detach", "--init", "--name", name, "--publish", "127.0.0.1::80", testbed.Busybox,
			"sh", "-c", `printf %s "$0" >/tmp/index.html && exec httpd -f -h /tmp`, name)

		url := "http://" + cli(t, engine, "port", name, "80")
		poll.WaitOn(t, func(poll.LogT) poll.Result {
			response, err := (&http.Client{Timeout: 10 * time.Second}).Get(url)
			if err != nil {
				return poll.Continue("%v", err)
			}
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			assert.NilError(t, err)
			assert.Equal(t, string(body), name)
			return poll.Success()
		}, poll.WithTimeout(time.Minute))
	})
}

func TestEveryEngineHoldsTheImages(t *testing.T) {
	images := []string{testbed.Busybox, testbed.Debian, testbed.Nginx, testbed.Postgres, testbed.Python, testbed.Redis}
	testbed.Each(t, func(t *testing.T, engine testbed.Engine) {
		ids := cli(t, engine, append([]string{"image", "inspect", "--format", "{{.Id}}"}, images...)...)
		assert.Equal(t, len(strings.Fields(ids)), len(images))
	})
}

func TestDistantEngineSharesNeitherFilesNorLoopback(t *testing.T) {
	distant, dir := testbed.Distant(t), t.TempDir()
	assert.NilError(t, os.WriteFile(dir+"/ours", nil, 0o644))
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	_, port, _ := strings.Cut(server.Listener.Addr().String(), ":")
	const script = `ls /mounted; if nc 127.0.0.1 "$0" </dev/null 2>/dev/null; then echo reached; fi`
	look := []string{"run", "--rm", "--network", "host", "--volume", dir + ":/mounted", testbed.Busybox, "sh", "-c", script, port}

	assert.Equal(t, cli(t, distant, look...), "")
	for _, near := range testbed.Engines(t) {
		if near.Kind == "docker" {
			assert.Equal(t, cli(t, near, look...), "ours\nreached")
		}
	}
}

func cli(t *testing.T, engine testbed.Engine, args ...string) string {
	t.Helper()
	result := icmd.RunCmd(icmd.Command(testbed.Tool(t, engine.Kind), args...),
		icmd.WithEnv(append(os.Environ(), engine.Env()...)...), icmd.WithTimeout(2*time.Minute))
	return strings.TrimSpace(result.Assert(t, icmd.Success).Stdout())
}
