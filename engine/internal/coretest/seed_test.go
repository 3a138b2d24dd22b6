package coretest

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/memrunner"
	"github.com/cuebox/cuebox/runners"
)

// seedProfile has a store whose image has a volume, and a step that fills it from a file.
const seedProfile = `
env: {FLAVOUR: plain}
provision:
	compose:
		services:
			db: {image: store, command: [sh, -c, "trap 'exit 0' TERM; sleep inf & wait"], volumes: ["./db:/db:ro"], environment: {MODE: a}}
			app: {image: busybox, depends_on: [db], environment: {COLOUR: red}}
	steps:
		load: {service: db, run: "sleep 1; cat /db/rows > /data/rows; echo loaded"}
	seeded: {services: [db], by: [load]}
validate:
	steps:
		test: {service: db, run: "cat /data/rows; echo spoilt > /data/rows"}`

func seeding(t *testing.T, profile string, test func(t *testing.T, w *world)) {
	t.Helper()
	simulate(t, profile, func(t *testing.T, w *world) {
		w.place.AddImage("store", runners.Image{Volumes: []string{"/data"}}, "sleep", "inf")
		w.write("db/rows", "rows\n")
		test(t, w)
	})
}

func (w *world) seedings() int { return strings.Count(w.output("step:load"), "loaded") }

func (w *world) expectSeed(outcome, reason string) event.Result {
	w.t.Helper()
	result := w.run()
	expect(w.t, result, event.Passed)
	assert.Check(w.t, is.Equal(result.Seeded, outcome), w.noticed())
	assert.Check(w.t, is.Contains(result.SeededReason, reason))
	return result
}

func TestAHitSkipsTheSeedingAndSeesNoTestsData(t *testing.T) {
	seeding(t, seedProfile, func(t *testing.T, w *world) {
		w.expectSeed("miss", "nothing is saved yet")
		hit := w.expectSeed("hit", "")
		assert.Check(t, is.Equal(outcome(t, hit, "step:load").Status, event.StatusSkipped))
		assert.Check(t, is.Equal(w.output("step:test"), "rows\nrows\n"))
		assert.Check(t, is.Equal(w.seedings(), 1))

		time.Sleep(time.Second)
		w.options.Reseed = true
		w.expectSeed("miss", "--reseed")
		assert.Check(t, is.Len(w.engine().Seeds(), 1))
	})
}

// Whatever the edits, a run hits if and only if it has met the same inputs before, and its data is that of a cold run.
func TestTheKeyFollowsTheInputsAndNothingElse(t *testing.T) {
	seeding(t, seedProfile, func(t *testing.T, w *world) {
		random := rand.New(rand.NewPCG(16, 1))
		inputs, seen := [5]int{}, map[[5]int]bool{}
		for round := range 30 {
			edited := random.IntN(2 * len(inputs))
			if edited < len(inputs) {
				inputs[edited] ^= 1
			} else if edited == len(inputs) {
				w.dir = filepath.Join(filepath.Dir(w.dir), fmt.Sprint("checkout", round))
			}
			rows := fmt.Sprintln("rows", inputs[0])
			w.write("db/rows", rows)
			if w.write("db/extra", ""); inputs[1] == 0 {
				assert.NilError(t, os.Remove(filepath.Join(w.dir, "db/extra")))
			}
			w.write("README", fmt.Sprint(round))
			w.setProfile(strings.NewReplacer(
				"MODE: a", fmt.Sprint("MODE: a", inputs[2]), "echo loaded", fmt.Sprint("echo loaded ", inputs[3]), "plain", fmt.Sprint("plain", inputs[4]),
				"red", fmt.Sprint("red", round), "spoilt", fmt.Sprint("spoilt", round),
			).Replace(seedProfile))
			w.config.Environ = []string{fmt.Sprint("UNRELATED=", round)}

			result := w.run()
			expect(t, result, event.Passed)
			assert.Assert(t, is.Equal(result.Seeded == "hit", seen[inputs]), "round %d: %s", round, result.SeededReason)
			assert.Assert(t, strings.HasSuffix(w.output("step:test"), rows), "round %d", round)
			seen[inputs] = true
		}
		assert.Check(t, len(seen) > 5 && len(seen) < 25, "%d sets of inputs", len(seen))
	})
}

func TestAMissNamesTheInput(t *testing.T) {
	seeding(t, seedProfile, func(_ *testing.T, w *world) {
		w.expectSeed("miss", "")
		for _, step := range []struct {
			reason string
			edit   func()
		}{
			{"the file db/rows changed", func() { w.write("db/rows", "more\n") }},
			{"the file db/new is new", func() { w.write("db/new", "") }},
			{"the service db changed", func() { w.setProfile(strings.Replace(seedProfile, "MODE: a", "MODE: b", 1)) }},
			{"the variable FLAVOUR changed", func() { w.setProfile(strings.NewReplacer("MODE: a", "MODE: b", "plain", "rich").Replace(seedProfile)) }},
			{"the saved data is damaged", w.place.DamageBases},
			{"has expired", func() { time.Sleep(8 * 24 * time.Hour) }},
		} {
			time.Sleep(time.Second)
			step.edit()
			w.expectSeed("miss", step.reason)
			w.expectSeed("hit", "")
		}
	})
}

// The other tests have no secret, since its hash is slow on purpose.
const withSecret = "\nsecrets: {TOKEN: {env: TOKEN}}"

func TestAnotherSecretIsAMiss(t *testing.T) {
	seeding(t, seedProfile+withSecret, func(_ *testing.T, w *world) {
		w.config.Environ = []string{"TOKEN=first-token"}
		w.expectSeed("miss", "")
		w.expectSeed("hit", "")
		w.config.Environ = []string{"TOKEN=second-token"}
		w.expectSeed("miss", "a secret changed")
	})
}

func TestSourcesNarrowWhatCounts(t *testing.T) {
	seeding(t, strings.Replace(seedProfile, "by: [load]", `by: [load], sources: ["db/rows", "schema/*.sql"]`, 1), func(t *testing.T, w *world) {
		w.expectSeed("miss", "")
		assert.Check(t, is.Contains(w.noticed(), "schema/*.sql matches no file"))
		w.write("db/README", "")
		w.expectSeed("hit", "")
		w.write("schema/1.sql", "")
		w.expectSeed("miss", "schema/1.sql is new")
	})
}

func TestRunsThatMissTogetherSeedOnce(t *testing.T) {
	seeding(t, strings.Replace(seedProfile, "echo loaded", "sleep 60; echo loaded", 1), func(t *testing.T, w *world) {
		p := w.plan(w.request)
		var runs sync.WaitGroup
		for range 8 {
			runs.Go(func() { expect(t, w.runPlan(t.Context(), p), event.Passed) })
		}
		runs.Wait()
		assert.Check(t, is.Equal(w.seedings(), 1))
		assert.Check(t, is.Equal(w.output("step:test"), strings.Repeat("rows\n", 8)))
	})
}

func TestOnlyASeedingThatEndedWellIsSaved(t *testing.T) {
	for name, c := range map[string]struct {
		old, new string
		verdict  event.Verdict
		warning  string
	}{
		"the step fails":        {"echo loaded", "false", event.Error, ""},
		"the store is killed":   {"trap 'exit 0' TERM; ", "", event.Passed, "did not stop within"},
		"the store is unstored": {"image: store", "image: busybox", event.Passed, "db has no volume"},
	} {
		t.Run(name, func(t *testing.T) {
			seeding(t, strings.Replace(seedProfile, c.old, c.new, 1), func(t *testing.T, w *world) {
				expect(t, w.run(), c.verdict)
				assert.Check(t, is.Contains(w.noticed(), c.warning))
				assert.Check(t, is.Len(w.engine().Seeds(), 0))
			})
		})
	}
}

func TestEachAttemptOfAStepWithResetStartsFromTheSeed(t *testing.T) {
	profile := strings.Replace(seedProfile, `spoilt > /data/rows"`, `spoilt > /data/rows; false", reset: true, retries: 2`, 1)
	for seedings, profile := range map[int]string{1: profile, 3: strings.Replace(profile, "\tseeded: {services: [db], by: [load]}\n", "", 1)} {
		seeding(t, profile, func(t *testing.T, w *world) {
			expect(t, w.run(), event.Failed)
			assert.Check(t, is.Equal(strings.Count(w.output("step:test"), "rows\n"), 3))
			assert.Check(t, !strings.Contains(w.output("step:test"), "spoilt"))
			assert.Check(t, is.Equal(w.seedings()+strings.Count(w.output("step:test"), "loaded"), seedings))
			apps := slices.DeleteFunc(w.calls("Start"), func(name string) bool { return !strings.Contains(name, "-app-") })
			assert.Check(t, is.Len(apps, 3), "what depends on the store is restarted")
		})
	}
}

func TestASeedStaysUnderItsClones(t *testing.T) {
	seeding(t, seedProfile, func(t *testing.T, w *world) {
		id := w.up()
		_, _, err := w.exec(id, "db", "echo spoilt > /data/rows")
		assert.NilError(t, err)
		time.Sleep(time.Minute)
		_, err = w.engine().GC(t.Context(), engine.GCOptions{})
		assert.NilError(t, err)
		assert.NilError(t, w.engine().Reset(t.Context(), id))
		_, rows, err := w.exec(id, "db", "cat /data/rows")
		assert.NilError(t, err)
		assert.Check(t, is.Equal(rows, "rows\n"))
		assert.Check(t, is.Len(w.engine().Seeds(), 1))

		assert.NilError(t, w.down(id))
		_, err = w.engine().GC(t.Context(), engine.GCOptions{})
		assert.NilError(t, err)
		assert.Check(t, is.Len(w.engine().Seeds(), 0))
	})
}

func TestACacheFolderCarriesASeedToAnEmptyEngine(t *testing.T) {
	seeding(t, seedProfile, func(t *testing.T, w *world) {
		w.config.CacheDir = t.TempDir()
		moveOn := func() {
			other := memrunner.New()
			t.Cleanup(other.Close)
			other.AddImage("store", runners.Image{Volumes: []string{"/data"}}, "sleep", "inf")
			w.config.StateDir, w.config.Runners = t.TempDir(), []runners.Runner{other.Runner()}
		}
		w.expectSeed("miss", "")
		moveOn()
		w.expectSeed("hit", "")
		assert.Check(t, is.Equal(w.output("step:test"), "rows\nrows\n"))

		archives, err := filepath.Glob(filepath.Join(w.config.CacheDir, "seeds", "*", "place-*"))
		assert.NilError(t, err)
		assert.Assert(t, is.Len(archives, 1))
		assert.NilError(t, os.Truncate(archives[0], 20))
		moveOn()
		w.expectSeed("miss", "damaged")
		moveOn()
		w.expectSeed("hit", "")
	})
}

func TestAStepOnTheHostReadsAndWritesAllOfAWiderWorkspace(t *testing.T) {
	profile := strings.NewReplacer(
		`{service: db, run: "sleep 1; cat /db/rows > /data/rows;`, `{needs: [db], run: "sleep 1; cat ../shared/rows > ../shared/key;`,
		`{service: db, run: "cat /data/rows; echo spoilt > /data/rows"}`, `{run: "cat ../shared/key"}`,
	).Replace(seedProfile) + "\nworkspace: {root: ..}"
	seeding(t, profile, func(t *testing.T, w *world) {
		w.dir = filepath.Join(w.dir, "project")
		w.setProfile(profile)
		w.write("db/rows", "")
		w.write("../shared/rows", "one\n")
		w.expectSeed("miss", "")
		w.expectSeed("hit", "")
		w.write("../shared/rows", "two\n")
		w.expectSeed("miss", "../shared/rows changed")
		assert.Check(t, is.Equal(w.output("step:test"), "one\none\ntwo\n"))
	})
}
