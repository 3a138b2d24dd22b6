package enginetest

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/runners"
)

// Opener opens an engine of the testbed with more variables, and closes it when the test ends.
type Opener func(t *testing.T, engine testbed.Engine, environ ...string) runners.Containers

// Each runs test on the testbed's engines of a kind, side by side. There must be one.
func Each(t *testing.T, kind string, test func(*testing.T, testbed.Engine)) {
	t.Parallel()
	First(t, kind)
	for _, engine := range testbed.Engines(t) {
		if engine.Kind == kind {
			t.Run(engine.Name, func(t *testing.T) {
				t.Parallel()
				test(t, engine)
			})
		}
	}
}

// Meddler answers a request in an engine's place, or passes it on.
type Meddler func(w http.ResponseWriter, r *http.Request, engine http.Handler)

// Relay returns a real engine behind a socket at which it behaves like one that cannot run here.
func Relay(t *testing.T, engine testbed.Engine, meddle Meddler) testbed.Engine {
	return testbed.Relay(t, engine, meddle)
}

// Answering answers the requests whose path ends in suffix with the given status and body.
func Answering(suffix string, status int, body string) Meddler {
	return func(w http.ResponseWriter, r *http.Request, engine http.Handler) {
		if !strings.HasSuffix(r.URL.Path, suffix) {
			engine.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// Creating hands the body of each container's create to seen, creates nothing, and leaves other requests to next.
func Creating[T any](t *testing.T, seen chan<- T, next Meddler) Meddler {
	return func(w http.ResponseWriter, r *http.Request, engine http.Handler) {
		if !strings.HasSuffix(r.URL.Path, "/containers/create") {
			next(w, r, engine)
			return
		}
		var request T
		assert.Check(t, json.NewDecoder(r.Body).Decode(&request))
		seen <- request
		Answering("", http.StatusCreated, `{"Id": "none"}`)(w, r, engine)
	}
}
