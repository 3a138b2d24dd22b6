package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/e2e/testbed"
)

const hubRepository = `
-- cuebox.cue --
profiles: good: validate: steps: test: run: "true"
profiles: bad: validate: steps: test: run: "exit 1"
`

type hubPost struct {
	Summary    string  `json:"summary"`
	Type       string  `json:"event_type"`
	Author     string  `json:"author"`
	Workstream *string `json:"workstream_id"`
	Detail     struct {
		Profile, Verdict, To string
		Failures             []string
	} `json:"detail"`
}

// stateHub is a State Hub that remembers what it is told.
type stateHub struct {
	mu    sync.Mutex
	posts []hubPost
}

func (f *fixture) serveHub(handler http.HandlerFunc) {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /progress/{$}", handler)
	server := httptest.NewServer(mux)
	f.t.Cleanup(server.Close)
	f.env = append(f.env, "STATE_HUB_URL="+server.URL)
}

func (f *fixture) startHub() *stateHub {
	hub := &stateHub{}
	f.serveHub(func(_ http.ResponseWriter, r *http.Request) {
		var post hubPost
		assert.Check(f.t, json.NewDecoder(r.Body).Decode(&post))
		assert.Check(f.t, cmp.Equal(r.Header.Get("Content-Type"), "application/json"))
		hub.mu.Lock()
		defer hub.mu.Unlock()
		hub.posts = append(hub.posts, post)
	})
	return hub
}

// take waits for n posts, and returns them and any others that have come.
func (h *stateHub) take(t *testing.T, n int) (posts []hubPost) {
	t.Helper()
	eventually(t, func() error {
		h.mu.Lock()
		defer h.mu.Unlock()
		if posts, h.posts = append(posts, h.posts...), nil; len(posts) < n {
			return fmt.Errorf("the hub has only %v", inBrief(posts))
		}
		return nil
	})
	return posts
}

// inBrief sorts, since a hub that is slow to answer may get posts out of order.
func inBrief(posts []hubPost) []string {
	var brief []string
	for _, post := range posts {
		brief = append(brief, strings.Join([]string{post.Detail.Profile, post.Type, post.Detail.To + post.Detail.Verdict}, " "))
	}
	slices.Sort(brief)
	return brief
}

func TestHubHearsOfEveryRunAndMove(t *testing.T) {
	t.Parallel()
	f := newFixture(t, noEngine, hubRepository)
	hub := f.startHub()
	f.run(1, "run", "--all")

	var want []string
	for profile, verdict := range map[string]string{"good": "passed", "bad": "failed"} {
		want = append(want, profile+" e2e_result "+verdict)
		for _, state := range []string{"requested", "provisioning", "ready", "active", "ready", "destroying", "destroyed"} {
			want = append(want, profile+" note "+state)
		}
	}
	slices.Sort(want)
	posts := hub.take(t, len(want))
	assert.DeepEqual(t, inBrief(posts), want)
	for _, post := range posts {
		assert.Assert(t, post.Summary != "" && post.Author == "cuebox" && post.Workstream == nil, "%+v", post)
	}
}

func TestHubHearsOfARefusedRun(t *testing.T) {
	t.Parallel()
	f := newFixture(t, noEngine, hubRepository)
	hub := f.startHub()
	f.run(2, "run", "-p", "missing")
	assert.DeepEqual(t, inBrief(hub.take(t, 1)), []string{" e2e_result error"})
}

func TestHubGetsAMilestoneOnExpiry(t *testing.T) {
	t.Parallel()
	f := newFixture(t, noEngine, hubRepository)
	id := strings.TrimSpace(f.run(0, "up", "-p", "good", "--set", "constraints.ttl=1s").stdout())
	eventually(t, func() error {
		if shown := f.run(0, "show", id).stdout(); !strings.Contains(shown, "expired") {
			return fmt.Errorf("it has not expired:\n%s", shown)
		}
		return nil
	})
	hub := f.startHub()
	f.run(0, "gc")
	assert.DeepEqual(t, inBrief(hub.take(t, 3)), []string{"good milestone expired", "good note destroyed", "good note destroying"})
}

func TestHubGetsTheWorkstreamFromMakeAndNoSecret(t *testing.T) {
	t.Parallel()
	f := newFixture(t, noEngine, `
-- cuebox.cue --
profiles: e2e: {
	secrets: TOKEN: env: "TOKEN"
	validate: steps: "log-in-as-hunter2": run: "echo $TOKEN; exit 1"
}`)
	f.env = append(f.env, "TOKEN=hunter2")
	hub := f.startHub()
	f.write("Makefile", f.run(0, "shim").stdout())
	const workstream = "it's $(x); y"
	f.exec(testbed.Tool(t, "make"), "e2e", "REPO=.", "WORKSTREAM_ID="+workstream).exits(2)
	var failures []string
	for _, post := range hub.take(t, 8) {
		assert.DeepEqual(t, post.Workstream, new(workstream))
		failures = append(failures, post.Detail.Failures...)
	}
	assert.Assert(t, cmp.Contains(strings.Join(failures, "\n"), "log-in-as-*** "))
}

func TestHubInTroubleCostsOneWarning(t *testing.T) {
	t.Parallel()
	for name, handler := range map[string]http.HandlerFunc{
		"refuses":  func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "no", http.StatusInternalServerError) },
		"hangs up": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"never answers": func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, noEngine, hubRepository)
			f.serveHub(handler)
			run := f.run(0, "run", "-p", "good")
			assert.Equal(t, strings.Count(run.stderr(), "warning: the State Hub missed an event"), 1, run.output())
		})
	}
}
