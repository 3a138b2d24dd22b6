package report

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/engine/event"
)

func lifecycle() []event.Event {
	return append(eventsOf(passedRun(), "output"),
		event.Event{Sandbox: "m7p1", Body: event.Moved{Profile: "unit", From: "ready", To: "expired"}},
		event.Event{Sandbox: "m7p1", Body: event.Moved{Profile: "unit", From: "expired", To: "destroying"}})
}

// tellHub returns the warnings that a run costs.
func tellHub(url, workstream string, transport http.RoundTripper) (warnings []string) {
	hub := NewHub(url, workstream, func(text string) { warnings = append(warnings, text) })
	hub.client.Transport = transport
	for _, e := range lifecycle() {
		hub.Handle(e)
	}
	hub.Close()
	hub.Handle(event.Event{Body: event.Moved{}})
	hub.Close()
	return warnings
}

func TestHubPosts(t *testing.T) {
	for workstream, field := range map[string]string{"": "", "ws-1": `,"workstream_id":"ws-1"`} {
		var posts sync.Map
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			assert.Check(t, cmp.Equal(r.Method+" "+r.URL.Path+" "+r.Header.Get("Content-Type"), "POST /hub/progress/ application/json"))
			posts.Store(string(body), true)
			w.WriteHeader(http.StatusCreated)
		}))
		assert.Assert(t, cmp.Len(tellHub(server.URL+"/hub/", workstream, nil), 0))
		server.Close()
		for _, want := range []string{
			`{"summary":"shop/unit passed in 250ms: 1 step passed","event_type":"e2e_result","author":"cuebox","detail":{"profile":"unit",` +
				`"sandbox_id":"m7p1","verdict":"passed","dir":"/src/shop","runner":"local","duration_ms":250,` +
				`"steps":[{"stage":"validate","name":"test","status":"passed","exit_code":null,"duration_ms":250,"attempts":1}]}`,
			`{"summary":"sandbox m7p1 (unit): expired","event_type":"milestone","author":"cuebox",` +
				`"detail":{"profile":"unit","sandbox_id":"m7p1","from":"ready","to":"expired"}`,
			`{"summary":"sandbox m7p1 (unit): destroying","event_type":"note","author":"cuebox",` +
				`"detail":{"profile":"unit","sandbox_id":"m7p1","from":"expired","to":"destroying"}`,
		} {
			_, posted := posts.LoadAndDelete(want + field + "}")
			assert.Check(t, posted, want)
		}
		for post := range posts.Range {
			t.Error("unexpected post:", post)
		}
	}
}

func TestHubTroubleCostsOneWarning(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		"422 Unprocessable Entity: no such workstream": func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "no such workstream", http.StatusUnprocessableEntity)
		},
		"302 Found": func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/login", http.StatusFound) },
		"Post ":     func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		server := httptest.NewServer(handler)
		warnings := tellHub(strings.Replace(server.URL, "//", "//user:hunter2@", 1), "", nil)
		server.Close()
		assert.Assert(t, cmp.Len(warnings, 1))
		assert.Assert(t, cmp.Contains(warnings[0], want))
		assert.Assert(t, !strings.Contains(warnings[0], "hunter2"))
	}
}

// slowHub answers after a while, without any network.
type slowHub time.Duration

func (s slowHub) RoundTrip(r *http.Request) (*http.Response, error) {
	select {
	case <-time.After(time.Duration(s)):
		return &http.Response{StatusCode: http.StatusCreated, Body: http.NoBody}, nil
	case <-r.Context().Done():
		return nil, context.Cause(r.Context())
	}
}

func TestSlowHubCostsLessThanTwoSeconds(t *testing.T) {
	for delay, warnings := range map[time.Duration]int{time.Second: 0, time.Hour: 1} {
		synctest.Test(t, func(t *testing.T) {
			assert.Assert(t, cmp.Len(tellHub("http://hub.invalid", "", slowHub(delay)), warnings))
			assert.Assert(t, time.Since(epoch()) < 2*time.Second)
		})
	}
}

func TestSlowHubGetsTheLastOfManyEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hub := NewHub("http://hub.invalid", "", func(text string) { t.Error(text) })
		hub.client.Transport = slowHub(time.Second)
		for range 50 {
			hub.Handle(event.Event{Body: event.Moved{}})
		}
		hub.Close()
	})
}

func TestHubAddress(t *testing.T) {
	assert.Equal(t, hubEndpoint(""), "http://127.0.0.1:8000/progress/")
	assert.Assert(t, NewHub("", "", nil).queue == nil, "there is no hub unless one is asked for")
	assert.Assert(t, cmp.Contains(tellHub("no url", "", slowHub(0))[0], "not of the form"))
}
