package redo

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"
	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

const shop = `
-- cuebox.yaml --
profiles:
  e2e:
    extends: compose-e2e
    env: {MODE: test}
    watch: {live: [site], reset: []}
    provision:
      parallel: true
      processes: {mock: {run: mock, sources: [mock]}}
      ready: {queue: {log: accepting}}
      steps:
        assets: {run: make, sources: [assets], needs: []}
        migrate: {service: api, run: migrate, sources: [migrations]}
        warm: {service: cache, run: warm}
    validate:
      steps:
        lint: {run: lint, sources: ["**/*.go"]}
        unit: {run: unit, sources: [unit, site/tests]}
        e2e: {run: e2e, sources: [e2e], needs: [lint]}
-- compose.yaml --
services:
  db:
    image: postgres:16
    volumes: ["data:/data", "./db.conf:/db.conf", "./init.sql:/docker-entrypoint-initdb.d/init.sql"]
  api:
    build: api
    depends_on: [db]
    volumes: ["uploads:/uploads"]
    develop:
      watch:
        - {action: sync, path: api/views, target: /views, ignore: ["*.lock"]}
        - {action: sync+restart, path: api/conf, target: /conf}
        - {action: rebuild, path: deps}
  cache: {image: redis, volumes: ["./redis.conf:/redis.conf"]}
  queue: {image: nats, volumes: ["./nats.conf:/nats.conf"]}
  site: {image: nginx, volumes: ["./site:/site"]}
volumes: {data: {}, uploads: {}}
-- api/Dockerfile --
FROM busybox
`

func planOf(t *testing.T, archive string) *plan.Plan {
	t.Helper()
	dir := t.TempDir()
	assert.NilError(t, txtar.Write(txtar.Parse([]byte(archive)), dir))
	loaded, err := spec.Load(t.Context(), dir, spec.Options{})
	assert.NilError(t, err)
	profile, err := loaded.Profile(t.Context(), "")
	assert.NilError(t, err)
	docker := plan.RunnerFacts{Name: "docker", Host: runners.HostInfo{OS: "linux", Sh: "/bin/sh", Bash: "/bin/bash"}, Engine: &runners.EngineInfo{Name: "docker"}}
	p, err := plan.New(profile, plan.Request{Runner: "docker"}, plan.Facts{Runners: []plan.RunnerFacts{docker}})
	assert.NilError(t, err)
	return p
}

// play records a round in which all that is due passes, but for the given operations.
func play(tracker *Tracker, verdict event.Verdict, statuses map[string]event.Status) {
	result := event.Result{Verdict: verdict}
	for _, op := range tracker.Due() {
		outcome := event.Outcome{Operation: event.Operation{ID: op.ID, Stage: string(op.Stage)}, Status: event.StatusPassed}
		if status, ok := statuses[op.ID]; ok {
			outcome.Status = status
		}
		if outcome.Status != event.StatusSkipped {
			outcome.Started = time.Unix(1, 0)
		}
		result.Outcomes = append(result.Outcomes, outcome)
	}
	tracker.Record(result)
}

func warm(p *plan.Plan) *Tracker {
	tracker := New(p)
	play(tracker, event.Passed, nil)
	return tracker
}

func change(tracker *Tracker, files ...string) []Sync {
	return tracker.Changed(files, func(_, file string) bool { return strings.HasPrefix(file, "api/") })
}

// due leaves out the waits for readiness, and says "all" for the three validate steps.
func due(tracker *Tracker) string {
	var ids []string
	for _, op := range tracker.Due() {
		if op.Ready == nil {
			ids = append(ids, strings.TrimPrefix(op.ID, "step:"))
		}
	}
	return strings.Replace(strings.Join(ids, " "), "lint unit e2e", "all", 1)
}

// These are what it takes for migrate to run on empty data, with and without a new image.
const (
	migrated = "volume:uploads volume:data create:api create:db start:db start:api migrate all"
	rebuilt  = "volume:uploads volume:data build:api create:api create:db start:db start:api migrate all"
)

func TestChanged(t *testing.T) {
	p := planOf(t, shop)
	for file, want := range map[string]string{
		"README.md":        "",
		"unit/a":           "unit",
		"cmd/main.go":      "lint e2e",
		"site/index.html":  "all",
		"site/tests/a":     "unit",
		"mock/main":        "process:mock all",
		"assets/a.css":     "assets all",
		"migrations/1.sql": migrated,
		"db.conf":          "start:db start:api all",
		"init.sql":         migrated,
		"redis.conf":       "create:cache start:cache warm all",
		"nats.conf":        "create:queue start:queue all",
		"api/main.c":       rebuilt,
		"api/views/a":      "all",
		"api/views/a.lock": rebuilt,
		"api/conf/a":       "start:api all",
		"deps":             rebuilt,
	} {
		tracker := warm(p)
		change(tracker, file)
		assert.Check(t, due(tracker) == want, "%s: got %q, want %q", file, due(tracker), want)
		for _, op := range tracker.Due() {
			cause, _, _ := strings.Cut(op.Cause, ", ")
			assert.Equal(t, cause, file+" changed")
		}
	}
}

func TestAVolumeThatStandsForAFolderCountsAsAMount(t *testing.T) {
	tracker := warm(planOf(t, strings.Replace(shop, "uploads: {}", "uploads: {driver_opts: {type: none, o: bind, device: ./uploads}}", 1)))
	change(tracker, "uploads/logo")
	assert.Equal(t, due(tracker), "start:api all")
}

func TestAnEarlyStepWithoutSourcesFollowsEveryFile(t *testing.T) {
	tracker := warm(planOf(t, strings.Replace(shop, ", sources: [assets], needs: []", "", 1)))
	change(tracker, "README.md")
	assert.Equal(t, due(tracker), "volume:uploads volume:data assets build:api create:api create:cache create:db create:queue start:db start:api start:cache start:queue start:site process:mock migrate warm all")
	at := func(id string) plan.Operation {
		return tracker.Due()[slices.IndexFunc(tracker.Due(), func(op plan.Operation) bool { return op.ID == id })]
	}
	assert.Equal(t, at("step:assets").Cause, "README.md changed, and assets declares no sources")
	// The container of site stays, and still it may not start before the step is through.
	assert.DeepEqual(t, at("start:site").Needs, []string{"step:assets"})
}

func TestAJobRunsAgainOnlyOnEmptyData(t *testing.T) {
	tracker := warm(planOf(t, `
-- cuebox.yaml --
profiles: {e2e: {extends: compose-e2e, validate: {steps: {test: {run: test}}}}}
-- compose.yaml --
services:
  db: {image: postgres, volumes: ["data:/data", "theirs:/theirs"]}
  migrate: {image: migrate, volumes: ["./migrations:/m"], depends_on: [db]}
  api: {image: api, volumes: ["./api:/api"], depends_on: {migrate: {condition: service_completed_successfully}}}
  aside: {image: aside}
volumes: {data: {}, theirs: {external: true}}
`))
	change(tracker, "api/main.py")
	assert.Equal(t, due(tracker), "start:api test")
	play(tracker, event.Passed, nil)
	change(tracker, "migrations/1.sql")
	assert.Equal(t, due(tracker), "volume:data create:db create:migrate start:db start:migrate start:api test")
	assert.Equal(t, tracker.Due()[0].Cause, "migrations/1.sql changed, so migrate starts on empty data")
}

func TestStepsKeepTheirOrderAcrossOneThatIsNotRedone(t *testing.T) {
	tracker := warm(planOf(t, strings.Replace(shop, ", needs: [lint]", "", 1)))
	change(tracker, "main.go", "e2e/a")
	assert.Equal(t, due(tracker), "lint e2e")
	assert.DeepEqual(t, tracker.Due()[1].After, []string{"step:lint"})
	assert.Equal(t, len(tracker.Due()[1].Needs), 0)
}

func TestAnImageCatchesUpWithWhatWasSynced(t *testing.T) {
	tracker := warm(planOf(t, shop))
	syncs := change(tracker, "api/views/a", "unit/a")
	assert.Equal(t, len(syncs), 1)
	assert.DeepEqual(t, syncs[0].Files, []string{"api/views/a"})
	play(tracker, event.Passed, nil)

	tracker.Died("api", "it died")
	assert.Equal(t, due(tracker), rebuilt)
	assert.Equal(t, len(change(tracker, "api/views/a")), 0, "there is no container to sync into")
}

func TestReplan(t *testing.T) {
	before := planOf(t, shop)
	for _, c := range []struct{ old, with, want, outdated string }{
		{"services:", "# a comment\nservices:", "", ""},
		{"run: unit", "run: units", "unit", "step:unit"},
		{"image: nginx", "image: nginx, user: web", "create:site start:site all", "create:site"},
		{"postgres:16", "postgres:17", "pull:postgres:17 " + migrated, "pull:postgres:16 create:db"},
		{"MODE: test", "MODE: prod", "volume:uploads volume:data create:api create:cache create:db start:db start:api start:cache process:mock assets migrate warm all", "process:mock step:assets step:migrate step:warm step:lint step:unit step:e2e"},
		{"e2e: {run: e2e,", "# {", "lint unit", "step:e2e"},
		{"ready: {queue: {log: accepting}}", "", "all", "ready:queue"},
		{"image: nats,", "image: nats, depends_on: [site],", "create:queue start:queue all", ""},
	} {
		tracker := warm(before)
		var outdated []string
		for _, op := range tracker.Replan(planOf(t, strings.Replace(shop, c.old, c.with, 1)), "edited") {
			outdated = append(outdated, op.ID)
		}
		assert.Check(t, due(tracker) == c.want, "%q: got %q, want %q", c.with, due(tracker), c.want)
		assert.Check(t, strings.Join(outdated, " ") == c.outdated, "%q: outdated %q, want %q", c.with, outdated, c.outdated)
	}
}

func TestReset(t *testing.T) {
	tracker := warm(planOf(t, strings.Replace(shop, "reset: []", "reset: [db]", 1)))
	assert.Equal(t, due(tracker), "")
	change(tracker, "unit/a")
	assert.Equal(t, due(tracker), migrated)
}

func TestRecord(t *testing.T) {
	p := planOf(t, shop)
	for _, c := range []struct {
		verdict event.Verdict
		id      string
		status  event.Status
		want    string
	}{
		{event.Failed, "step:unit", event.StatusFailed, "unit"},
		{event.Cancelled, "step:e2e", event.StatusSkipped, "e2e"},
		{event.Error, "", "", "all"},
		{event.Error, "ready:site", event.StatusFailed, "create:site start:site all"},
		{event.Cancelled, "ready:site", event.StatusCancelled, "all"},
		{event.Cancelled, "start:site", event.StatusCancelled, "create:site start:site all"},
		{event.Error, "step:warm", event.StatusFailed, "create:cache start:cache warm all"},
	} {
		tracker := New(p)
		play(tracker, c.verdict, map[string]event.Status{c.id: c.status})
		assert.Check(t, due(tracker) == c.want, "%v: got %q", c, due(tracker))
	}
}

// There are 2^40 paths through these steps, so that following each would never end.
func TestDiamonds(t *testing.T) {
	const layers = 40
	steps := []string{"l0a: {run: x, sources: [a]}", "l0b: {run: x, sources: [b]}"}
	for n := range 2 * layers {
		steps = append(steps, fmt.Sprintf("l%d%c: {run: x, sources: [none], needs: [l%[3]da, l%[3]db]}", n/2+1, "ab"[n%2], n/2))
	}
	tracker := warm(planOf(t, "-- cuebox.yaml --\nprofiles: {e2e: {validate: {parallel: true, steps: {"+strings.Join(steps, ", ")+"}}}}\n"))
	change(tracker, "a", "b")
	assert.Equal(t, len(tracker.Due()), len(steps))
}

func TestPace(t *testing.T) {
	var pace Pace
	var rests []time.Duration
	for n := range 6 {
		files := []string{fmt.Sprintf("log/%d.txt", n)}
		rests = append(rests, pace.Rest(files))
		pace.NoteCancel(files)
	}
	assert.DeepEqual(t, rests, []time.Duration{0, 0, 0, time.Second, 2 * time.Second, 4 * time.Second})
	assert.Equal(t, pace.Rest([]string{"log/7.txt", "main.go"}), time.Duration(0))
}

func TestEchoes(t *testing.T) {
	// rounds counts those that a file sets off if each of them changes it.
	rounds := func(e *OutputFilter, finish bool, name func(int) string) (n int) {
		for ; n < 100 && !e.IsOutput(name(n)); n++ {
			e.During(name(n))
			e.NextRound(finish)
		}
		return n
	}
	always := func(name string) func(int) string { return func(int) string { return name } }
	e := NewOutputFilter(map[string]bool{"history": true, "main.go": true})
	assert.Equal(t, rounds(e, true, func(n int) string { return fmt.Sprintf("run-%d/out", n) }), 2)
	assert.Equal(t, rounds(e, true, always("history")), 2)
	assert.Equal(t, rounds(e, false, always("main.go")), 100, "cancelled rounds prove nothing")
	e.Between("history")
	assert.Assert(t, !e.IsOutput("history"))
	assert.Equal(t, rounds(e, true, always("late")), 2)
	e.Between("main.go")
	assert.Equal(t, rounds(e, true, func(n int) string { return strings.Repeat("x", n+1) }), longestChain)
	assert.Assert(t, !e.IsOutput("main.go"))
}
