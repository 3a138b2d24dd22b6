// Package coretest tests the engine's decisions through its public face, on the runner in memory and with a fake clock.
// A test gives [simulate] a profile, and an hour in it takes milliseconds. Each subject has a file of its own.
package coretest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/memrunner"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// world is a checkout, a state folder and a place for sandboxes. A test may change its fields between commands.
type world struct {
	t   *testing.T
	dir string
	// place has the image busybox, a small sh and a few programs. It takes more of them, and faults.
	place   *memrunner.Place
	config  engine.Config
	request plan.Request
	options engine.Options
	// onEvent, if set, hears each event as it is sent.
	onEvent func(event.Body)

	mu      sync.Mutex
	outputs map[string]string
	notices []string
}

// simulate runs test in a new world whose spec has one profile, given as YAML that may be indented with tabs.
// Afterwards nothing may be left: no container, process, lock, live record or goroutine.
func simulate(t *testing.T, profile string, test func(t *testing.T, w *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		root, err := filepath.EvalSymlinks(t.TempDir())
		assert.NilError(t, err)
		w := &world{t: t, dir: filepath.Join(root, "checkout"), place: memrunner.New(), outputs: map[string]string{}}
		defer w.place.Close()
		w.config = engine.Config{StateDir: filepath.Join(root, "state"), Runners: []runners.Runner{w.place.Runner()}}
		w.options.Events = w.hear
		w.setProfile(profile)
		test(t, w)
		assert.Check(t, is.Len(w.place.Left(), 0))
		assert.Check(t, is.Len(w.live(), 0))
	})
}

func (w *world) setProfile(profile string) {
	w.write("cuebox.yaml", "profiles:\n test:\n  "+strings.NewReplacer("\t", "  ", "\n", "\n  ").Replace(profile)+"\n")
}

// write writes a file of the checkout.
func (w *world) write(name, content string) {
	w.t.Helper()
	path := filepath.Join(w.dir, name)
	assert.NilError(w.t, os.MkdirAll(filepath.Dir(path), 0o700))
	assert.NilError(w.t, os.WriteFile(path, []byte(content), 0o600))
}

// read returns a file's content, such as a log's.
func (w *world) read(path ...string) string {
	w.t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	assert.NilError(w.t, err)
	return string(content)
}

// engine returns a new one, as each command has.
func (w *world) engine() *engine.Engine { return engine.New(w.config) }

func (w *world) plan(request plan.Request) *plan.Plan {
	w.t.Helper()
	options := spec.Options{Environ: w.config.Environ, ProvisionOnly: request.ProvisionOnly, Runners: []string{memrunner.Name}}
	loaded, err := spec.Load(w.t.Context(), w.dir, options)
	assert.NilError(w.t, err)
	profile, err := loaded.Profile(w.t.Context(), "")
	assert.NilError(w.t, err)
	request.Runner = memrunner.Name
	p, err := w.engine().Plan(w.t.Context(), profile, request)
	assert.NilError(w.t, err)
	return p
}

// run is `cuebox run`.
func (w *world) run() event.Result {
	w.t.Helper()
	return w.runPlan(w.t.Context(), w.plan(w.request))
}

func (w *world) runPlan(ctx context.Context, p *plan.Plan) event.Result {
	w.t.Helper()
	result, err := w.engine().Run(ctx, p, w.options)
	assert.Check(w.t, err)
	return result
}

// up is a `cuebox up` that must succeed. It returns the sandbox's id.
func (w *world) up() string {
	w.t.Helper()
	request := w.request
	request.ProvisionOnly = true
	result, err := w.engine().Up(w.t.Context(), w.plan(request), w.options)
	assert.NilError(w.t, err)
	expect(w.t, result, event.Passed)
	return result.SandboxID
}

// down is `cuebox down`.
func (w *world) down(id string) error { return w.engine().Down(w.t.Context(), id, w.options) }

// exec is `cuebox exec`. It returns the exit status and both outputs.
func (w *world) exec(id, service, script string) (int, string, error) {
	var output strings.Builder
	exit, err := w.engine().Exec(w.t.Context(), id, engine.Exec{
		Run: spec.Run{Shell: "sh", Script: script}, Service: service, Streams: runners.Streams{Stdout: &output, Stderr: &output},
	})
	return exit, output.String(), err
}

// live returns the ids of the sandboxes that are not destroyed.
func (w *world) live() (ids []string) {
	sandboxes, err := w.engine().Sandboxes(false)
	assert.Check(w.t, err)
	for _, sandbox := range sandboxes {
		ids = append(ids, sandbox.ID)
	}
	return ids
}

// fail makes every call of a method fail whose subject contains this one, until mend is called.
func (w *world) fail(method, subject string) (mend func()) {
	return w.place.Inject(memrunner.Fault{Call: memrunner.Call{Method: method, Subject: subject}})
}

// before calls do just before each such call, which then goes ahead.
func (w *world) before(method, subject string, do func()) (remove func()) {
	return w.place.Inject(memrunner.Fault{
		Call: memrunner.Call{Method: method, Subject: subject}, Effect: memrunner.Proceed, Struck: func(memrunner.Call) { do() },
	})
}

// calls returns the subjects of a method's calls so far, in order.
func (w *world) calls(method string) (subjects []string) {
	for _, call := range w.place.Calls() {
		if call.Method == method {
			subjects = append(subjects, call.Subject)
		}
	}
	return subjects
}

func (w *world) hear(e event.Event) {
	w.mu.Lock()
	switch body := e.Body.(type) {
	case event.Output:
		w.outputs[body.ID] += string(body.Data)
	case event.Notice:
		w.notices = append(w.notices, body.Text)
	}
	w.mu.Unlock()
	if w.onEvent != nil {
		w.onEvent(e.Body)
	}
}

// output returns all that an operation, such as "step:test", has printed in this world.
func (w *world) output(operation string) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.outputs[operation]
}

// noticed returns all notes and warnings so far, one to a line.
func (w *world) noticed() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.Join(w.notices, "\n")
}

// expect checks a verdict, and that the failures' messages, evidence or fixes contain each of texts.
func expect(t *testing.T, result event.Result, verdict event.Verdict, texts ...string) {
	t.Helper()
	failures := fmt.Sprint(result.Failures)
	assert.Check(t, is.Equal(result.Verdict, verdict), failures)
	for _, text := range texts {
		assert.Check(t, is.Contains(failures, text))
	}
}

// outcome returns how an operation, such as "ready:db", ended.
func outcome(t *testing.T, result event.Result, operation string) event.Outcome {
	t.Helper()
	for _, outcome := range result.Outcomes {
		if outcome.ID == operation {
			return outcome
		}
	}
	t.Fatalf("the run has no operation %s", operation)
	return event.Outcome{}
}
