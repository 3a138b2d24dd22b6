package coretest

import (
	"context"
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

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/memrunner"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// reuse is `cuebox run --reuse`.
func (w *world) reuse() event.Result {
	w.t.Helper()
	return w.reusePlan(w.t.Context(), w.keptPlan())
}

func (w *world) keptPlan() *plan.Plan {
	request := w.request
	request.Keep = true
	return w.plan(request)
}

func (w *world) reusePlan(ctx context.Context, p *plan.Plan) event.Result {
	w.t.Helper()
	result, err := w.engine().Reuse(ctx, p, w.options)
	assert.Check(w.t, err)
	return result
}

func (w *world) downAll() {
	for _, id := range w.live() {
		assert.Check(w.t, w.down(id))
	}
}

// redone names the operations of a run's provision stage.
func redone(result event.Result) string {
	var ids []string
	for _, outcome := range result.Outcomes {
		if outcome.Stage == "provision" {
			ids = append(ids, outcome.ID)
		}
	}
	return strings.Join(ids, " ")
}

// observed returns a run's verdict and, unless that is an error, how each validate step ended and what it printed.
func (w *world) observed(result event.Result) string {
	seen := []string{string(result.Verdict)}
	for _, outcome := range result.Outcomes {
		if outcome.Stage == "validate" && result.Verdict != event.Error {
			seen = append(seen, fmt.Sprintf("\n%s %s", outcome.Name, outcome.Status))
			if outcome.Log != "" && outcome.Status == event.StatusPassed {
				seen = append(seen, ": ", strings.ReplaceAll(w.read(outcome.Log), result.SandboxID, "ID"))
			}
		}
	}
	return strings.Join(seen, "")
}

// Every input ends up in what some step prints. The migration fails on data that it has met before, and litter on its own file.
const (
	reusedProfile = `
extends: compose-e2e
env: {WORD: %s}
provision:
	steps:
		generate: {run: "cat template > generated", sources: [template], needs: []}
		migrate: {service: db, run: "cat /data/schema && exit 9; cat /m/1.sql > /data/schema", sources: [migrations]}
	ready: {app: {tcp: "app:80"}}
validate:
	steps:
		litter: {run: "cat litter && exit 9; echo x > litter"}
		unit: {run: "echo $WORD; cat generated; cat src/a && cat src/deep/b", sources: [src], needs: []}
		state: {service: app, run: "cat /base; cat /state; cat /flavour", needs: []}
		schema: {service: db, run: "cat /data/schema", needs: []}`
	reusedCompose = `
services:
  db: {image: busybox, volumes: ["data:/data", "./migrations:/m:ro"]}
  app: {build: image, environment: [FLAVOUR=%s], volumes: ["./mounted:/mounted:ro"], depends_on: [db]}
volumes: {data: {}}
`
)

var reusedFiles = []string{"cuebox.yaml", "compose.yaml", "image/Dockerfile", "template", "mounted/conf", "migrations/1.sql", "src/a", "src/deep/b"}

func (w *world) writeReused(file, word string) {
	switch file {
	case "cuebox.yaml":
		w.setProfile(fmt.Sprintf(reusedProfile, word))
	case "compose.yaml":
		w.write(file, fmt.Sprintf(reusedCompose, word))
	case "image/Dockerfile":
		script := "echo " + word + " > /base; echo $FLAVOUR > /flavour; cat /mounted/conf > /state && httpd -p 80"
		w.place.AddImage("base-"+word, runners.Image{}, "sh", "-c", script)
		w.write(file, "FROM base-"+word+"\n")
	default:
		w.write(file, word+"\n")
	}
}

func simulateReused(t *testing.T, test func(t *testing.T, w *world)) {
	t.Helper()
	simulate(t, "", func(t *testing.T, w *world) {
		defer w.downAll()
		for _, file := range reusedFiles {
			w.writeReused(file, "first")
		}
		test(t, w)
	})
}

func TestAReusedSandboxAgreesWithAColdRun(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			simulateReused(t, func(t *testing.T, w *world) {
				random, id := rand.New(rand.NewPCG(seed, 18)), w.reuse().SandboxID
				var history, removed []string
				for round := range 10 {
					for _, file := range removed { // or most verdicts would be errors
						w.writeReused(file, fmt.Sprint("back", round))
					}
					removed = nil
					for edit := range random.IntN(3) {
						file := reusedFiles[random.IntN(len(reusedFiles))]
						if random.IntN(4) == 0 && !strings.HasSuffix(file, ".yaml") {
							assert.NilError(t, os.RemoveAll(filepath.Join(w.dir, file)))
							removed, history = append(removed, file), append(history, "remove "+file)
						} else {
							w.writeReused(file, fmt.Sprintf("v%d-%d", round, edit))
							history = append(history, "write "+file)
						}
					}
					history = append(history, "run")
					warm := w.reuse()
					assert.Equal(t, w.observed(warm), w.observed(w.run()), "after %q\nredone: %s\n%v", history, redone(warm), warm.Failures)
					assert.Equal(t, warm.SandboxID, id, w.noticed())
				}
			})
		})
	}
}

func TestReuseRedoesOnlyWhatIsStale(t *testing.T) {
	simulateReused(t, func(t *testing.T, w *world) {
		id := w.up()
		for _, c := range []struct{ file, redone string }{
			{"", ""}, {"src/a", ""}, {"mounted/conf", "start:app ready:app"}, {"", ""},
			{"image/Dockerfile", "build:app create:app start:app ready:app"},
		} {
			if c.file != "" {
				w.writeReused(c.file, "second")
			}
			result := w.reuse()
			expect(t, result, event.Passed)
			assert.Check(t, result.Reused && result.SandboxID == id)
			got := slices.DeleteFunc(strings.Fields(redone(result)), func(op string) bool { return !strings.HasSuffix(op, ":app") && c.redone != "" })
			assert.Check(t, is.Equal(strings.Join(got, " "), c.redone), c.file)
		}
		w.request.Only = &plan.Only{Steps: []string{"schema"}}
		partial := w.reuse()
		assert.Check(t, partial.Partial && partial.SandboxID == id && redone(partial) == "", redone(partial))
		changes, err := w.engine().Diff(t.Context(), id, nil)
		assert.NilError(t, err)
		assert.Assert(t, is.Len(changes, 1), "what came from the checkout is no change of the sandbox's")
		assert.Equal(t, changes[0].Path, "generated")
	})
}

func TestReuseMendsWhatDied(t *testing.T) {
	const profile = `
provision:
	compose: {services: {db: {image: busybox, command: [sh, -c, "httpd -p 80 & sleep 100; exit 1"]}}}
	processes: {mock: {run: "echo up; sleep 250", sources: [mock]}, plain: {run: "sleep inf", sources: [plain]}}
	ready: {db: {tcp: "db:80"}, mock: {log: up}}
validate: {steps: {test: {run: "sleep 1"}}}`
	simulate(t, profile, func(t *testing.T, w *world) {
		defer w.downAll()
		id := w.reuse().SandboxID
		assert.Equal(t, redone(w.reuse()), "")
		time.Sleep(200 * time.Second)
		result := w.reuse()
		expect(t, result, event.Passed)
		assert.Check(t, is.Equal(outcome(t, result, "create:db").Cause, "db had died"))
		time.Sleep(60 * time.Second)
		result = w.reuse()
		expect(t, result, event.Passed)
		assert.Check(t, is.Contains(redone(result), "process:mock"))

		w.write("mock", "new")
		assert.Check(t, is.Equal(w.reuse().SandboxID, id))
		processes := slices.DeleteFunc(w.place.Left(), func(left string) bool { return !strings.HasPrefix(left, "process") })
		assert.Check(t, is.Len(processes, 2), "the earlier one was killed")
	})
}

func TestAReusedServiceThatDiesDuringTheStepsIsAnError(t *testing.T) {
	simulate(t, oneService("httpd -p 80 & sleep 90; exit 0", "", "tcp: 'db:80'", "sleep 60"), func(t *testing.T, w *world) {
		defer w.downAll()
		expect(t, w.reuse(), event.Passed)
		expect(t, w.reuse(), event.Error, "service db exited with status 0 during validate")
		expect(t, w.reuse(), event.Passed)
	})
}

func TestUseExtendsALifeUpToItsLimit(t *testing.T) {
	simulate(t, "constraints: {ttl: 1h, max_ttl: 3h}\nvalidate: {steps: {test: {run: 'true'}}}", func(t *testing.T, w *world) {
		defer w.downAll()
		first := w.reuse()
		for _, left := range []time.Duration{time.Hour, 20 * time.Minute} {
			time.Sleep(80 * time.Minute) // it has expired by then
			again := w.reuse()
			assert.Equal(t, again.SandboxID, first.SandboxID)
			assert.Equal(t, time.Until(again.KeptUntil).Round(time.Minute), left)
		}
		time.Sleep(time.Hour)
		last := w.reuse()
		assert.DeepEqual(t, w.live(), []string{last.SandboxID})
		assert.Check(t, is.Contains(w.noticed(), "sandbox "+first.SandboxID+" is replaced: it has reached the end of its life"))
	})
}

func TestTwoRunsThatReuseTakeTurns(t *testing.T) {
	simulate(t, oneService("sleep inf", "", "", "sleep 10"), func(t *testing.T, w *world) {
		defer w.downAll()
		p, began := w.keptPlan(), time.Now()
		var runs sync.WaitGroup
		for range 2 {
			runs.Go(func() { expect(t, w.reusePlan(t.Context(), p), event.Passed) })
		}
		runs.Wait()
		assert.Check(t, is.Len(w.live(), 1))
		assert.Check(t, time.Since(began) >= 20*time.Second)
		assert.Check(t, is.Contains(w.noticed(), "waiting for its turn"))
	})
}

func TestAnUpdateThatWasInterruptedIsFinished(t *testing.T) {
	for _, method := range []string{"Build", "Create", "Start", "Exec"} {
		t.Run(method, func(t *testing.T) {
			t.Parallel()
			simulateReused(t, func(t *testing.T, w *world) {
				id := w.reuse().SandboxID
				w.writeReused("image/Dockerfile", "second")
				w.writeReused("migrations/1.sql", "second")
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				mend := w.place.Inject(memrunner.Fault{Call: memrunner.Call{Method: method}, Effect: memrunner.Hang, Struck: func(memrunner.Call) { cancel() }})
				expect(t, w.reusePlan(ctx, w.keptPlan()), event.Cancelled)
				mend()
				warm := w.reuse()
				expect(t, warm, event.Passed)
				assert.Equal(t, warm.SandboxID, id)
				assert.Equal(t, w.observed(warm), w.observed(w.run()))
			})
		})
	}
}

func TestEditsInsideAReusedSandboxAreSavedAndNamed(t *testing.T) {
	simulateReused(t, func(t *testing.T, w *world) {
		id := w.reuse().SandboxID
		expect(t, w.reuse(), event.Passed)
		assert.Equal(t, w.noticed(), "", "what the steps left is no edit")

		_, _, err := w.exec(id, "", "echo mine > src/a; echo notes > notes; echo spoilt > generated")
		assert.NilError(t, err)
		assert.Equal(t, w.observed(w.reuse()), w.observed(w.run()))
		assert.Check(t, is.Contains(w.noticed(), "generated and 2 more had been changed inside the sandbox"))
		_, patch, _ := strings.Cut(w.noticed(), "git apply ")
		for _, line := range []string{"+mine", "+notes", "+spoilt"} {
			assert.Check(t, is.Contains(w.read(patch), line))
		}
	})
}

func TestReuseNoticesTheCallersVariables(t *testing.T) {
	const profile = `
pass_env: [MODE]
secrets: {TOKEN: {env: TOKEN}}
provision: {steps: {note: {run: "echo $MODE > mode", sources: [nothing]}}}
validate: {steps: {test: {run: "cat mode"}}}`
	simulate(t, profile, func(t *testing.T, w *world) {
		defer w.downAll()
		w.config.Environ = []string{"MODE=one", "TOKEN=first-token"}
		id := w.reuse().SandboxID
		w.config.Environ[0] = "MODE=two"
		result := w.reuse()
		assert.Equal(t, result.SandboxID, id)
		assert.Equal(t, w.observed(result), "passed\ntest passed: two\n")
		w.config.Environ[1] = "TOKEN=second-token"
		assert.Check(t, !w.reuse().Reused)
		assert.Check(t, is.Contains(w.noticed(), "a secret has changed"))
	})
}

// The test fails on the data that it leaves.
const dirtyingProfile = `
extends: compose-e2e
provision:
	steps: {load: {service: db, run: "cat /m/seed > /data/rows", sources: [m]}}
	%s
validate: {steps: {test: {service: db, run: "cat /data/dirt && exit 1; touch /data/dirt; cat /data/rows", reset: %t}}}`

func TestAResetTakesAwayWhatTestsLeftInAReusedSandbox(t *testing.T) {
	for name, seeded := range map[string]string{"provisioned anew": "", "seeded": "seeded: {services: [db], by: [load], sources: [m/**]}"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			simulate(t, fmt.Sprintf(dirtyingProfile, seeded, false), func(t *testing.T, w *world) {
				defer w.downAll()
				w.write("compose.yaml", `
services: {db: {image: busybox, command: [sh, -c, "trap 'exit 0'; sleep inf"], volumes: ["data:/data", "./m:/m:ro"]}}
volumes: {data: {}}`)
				w.write("m/seed", "one")
				expect(t, w.run(), event.Passed) // so that the sandbox starts from saved data
				id := w.reuse().SandboxID
				expect(t, w.reuse(), event.Failed)
				assert.NilError(t, w.engine().Reset(t.Context(), id))
				result := w.reuse()
				expect(t, result, event.Passed)
				assert.Check(t, is.Equal(redone(result), ""))

				w.setProfile(fmt.Sprintf(dirtyingProfile, seeded, true))
				for _, rows := range []string{"one", "one", "two"} {
					w.write("m/seed", rows)
					result = w.reuse()
					expect(t, result, event.Passed)
					assert.Check(t, strings.HasSuffix(w.observed(result), rows), w.observed(result))
					assert.Check(t, is.Equal(redone(result) != "", rows == "two"), redone(result))
					assert.Check(t, is.Equal(result.SandboxID, id), w.noticed())
				}
			})
		})
	}
}

func TestReuseFollowsFilesAboveTheSpec(t *testing.T) {
	for name, workspace := range map[string]string{"in the workspace": "workspace: {root: ..}", "outside it": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			simulate(t, "", func(t *testing.T, w *world) {
				defer w.downAll()
				w.dir = filepath.Join(w.dir, "project")
				w.setProfile(workspace + oneService("cat /libs/a > /state; sleep inf", `volumes: ["../libs:/libs:ro"]`, "run: cat /state", "true") +
					"\nteardown: {steps: {show: {service: db, run: cat /state}}}")
				for _, word := range []string{"one", "two"} {
					w.write("../libs/a", word)
					expect(t, w.reuse(), event.Passed)
				}
				w.downAll()
				assert.Equal(t, w.output("step:show"), "two")
			})
		})
	}
}

func TestAReplacedServiceKeepsTheFilesOfAFolderThatIsNotForItsData(t *testing.T) {
	simulate(t, "", func(t *testing.T, w *world) {
		defer w.downAll()
		w.write("home/.gitconfig", "the user's")
		for _, word := range []string{"one", "two"} {
			w.setProfile(`
extends: compose-e2e
validate: {steps: {read: {run: "cat home/.gitconfig"}}}`)
			w.write("compose.yaml", `services: {app: {image: busybox, command: [sleep, inf], environment: [WORD=`+word+`], volumes: ["./home:/root"]}}`)
			result := w.reuse()
			expect(t, result, event.Passed)
			assert.Check(t, is.Contains(redone(result), "create:app"))
		}
	})
}
