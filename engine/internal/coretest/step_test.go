package coretest

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/memrunner"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// places holds the fields that put a step in each place where one can run.
var places = map[string]string{"host": "dir: .", "service": "service: db", "fresh": "service: db, fresh: true", "image": "image: busybox"}

const idleDB = "provision: {compose: {services: {db: {image: busybox}}}}\n"

// fetch is a program that passes if something serves the address in its argument.
func fetch(w *world) memrunner.Program {
	return func(p *memrunner.Process) int {
		sandbox, err := w.place.Runner().Open(w.t.Context(), runners.Connection{}, runners.Identity{})
		assert.Check(w.t, err)
		conn, err := sandbox.Machine().Dial(w.t.Context(), "tcp", p.Args[1])
		if err != nil {
			return 1
		}
		defer conn.Close()
		fmt.Fprint(conn, "GET / HTTP/1.0\r\n\r\n")
		if answer, _ := io.ReadAll(conn); len(answer) == 0 {
			return 1
		}
		return 0
	}
}

func TestAStepEndsAlikeInEveryPlace(t *testing.T) {
	for place, where := range places {
		for name, c := range map[string]struct {
			fields, output, failure string
			verdict                 event.Verdict
			attempts                int
			took                    time.Duration
		}{
			"passes":  {`run: echo $GREETING, env: {GREETING: hello}`, "hello", "", event.Passed, 1, 0},
			"fails":   {`run: "echo oops >&2; exit 3", retries: 2`, "oops", "step test failed: exit status 3", event.Failed, 3, 0},
			"is slow": {`run: sleep 60, timeout: 5s, retries: 1`, "", "timed out after 5s (validate.steps.test.timeout)", event.Failed, 2, 10 * time.Second},
		} {
			t.Run(place+" "+name, func(t *testing.T) {
				simulate(t, idleDB+"validate: {steps: {test: {"+where+", "+c.fields+"}}}", func(t *testing.T, w *world) {
					result := w.run()
					expect(t, result, c.verdict, c.failure)
					step := outcome(t, result, "step:test")
					assert.Check(t, is.Equal(step.Attempts, c.attempts))
					assert.Check(t, is.Equal(step.Duration, c.took))
					assert.Check(t, is.Contains(w.output("step:test"), c.output))
				})
			})
		}
	}
}

func TestARetryThatPassesCounts(t *testing.T) {
	simulate(t, `validate: {steps: {test: {run: "cat tried && exit 0; touch tried; false", retries: 5}}}`, func(t *testing.T, w *world) {
		result := w.run()
		expect(t, result, event.Passed)
		assert.Equal(t, outcome(t, result, "step:test").Attempts, 2)
	})
}

func TestTheRunsTimeLimitFailsATestAndBreaksProvisioning(t *testing.T) {
	for profile, verdict := range map[string]event.Verdict{
		`validate: {steps: {slow: {run: sleep inf, retries: 3}, next: {run: "true"}}}`:                event.Failed,
		"provision: {steps: {slow: {run: sleep inf}}}\n" + `validate: {steps: {next: {run: "true"}}}`: event.Error,
	} {
		simulate(t, "constraints: {timeout: 1h}\n"+profile, func(t *testing.T, w *world) {
			result := w.run()
			expect(t, result, verdict, "step slow timed out after 1h0m0s (constraints.timeout)")
			assert.Check(t, is.Equal(result.Duration, time.Hour))
			assert.Check(t, is.Equal(outcome(t, result, "step:next").Status, event.StatusSkipped))
		})
	}
}

func TestAFailedTestSkipsOnlyWhatNeedsIt(t *testing.T) {
	simulate(t, `
validate:
	parallel: true
	steps: {bad: {run: "false"}, after: {run: "true", needs: [bad]}, beside: {run: sleep 5}}`, func(t *testing.T, w *world) {
		result := w.run()
		expect(t, result, event.Failed)
		assert.Check(t, is.Equal(outcome(t, result, "step:after").Reason, "it needs bad, which did not pass"))
		assert.Check(t, is.Equal(outcome(t, result, "step:beside").Status, event.StatusPassed))
	})
}

func TestJobsLimitsTheStepsThatRunAtATime(t *testing.T) {
	simulate(t, "validate: {parallel: true, steps: {a: {run: sleep 5}, b: {run: sleep 5}, c: {run: sleep 5}}}", func(t *testing.T, w *world) {
		assert.Check(t, is.Equal(w.run().Duration, 5*time.Second))
		w.options.Jobs = 2
		assert.Check(t, is.Equal(w.run().Duration, 10*time.Second))
	})
}

func TestAStepThatPrintsTooMuchFails(t *testing.T) {
	simulate(t, `
constraints: {max_output: 4B}
validate: {steps: {test: {run: "echo too much; sleep inf"}}}`, func(t *testing.T, w *world) {
		expect(t, w.run(), event.Failed, "constraints.max_output")
		assert.Equal(t, w.output("step:test"), "too ")
	})
}

func TestAForbiddenCommandIsRefusedBeforeItStarts(t *testing.T) {
	simulate(t, idleDB+"constraints: {command_denylist: [touch]}", func(t *testing.T, w *world) {
		id := w.up()
		_, _, err := w.exec(id, "db", "touch /file")
		assert.Check(t, is.ErrorContains(err, "touch"))
		assert.Check(t, is.Len(w.calls("Exec"), 0))
		assert.NilError(t, w.down(id))
	})
}

func TestStepsThatAreMovedOffTheHostShareAContainerUntilOneFails(t *testing.T) {
	simulate(t, `
image: busybox
constraints: {force_docker: true}
provision: {steps: {first: {run: touch /mark}, second: {run: cat /mark}}}
validate: {steps: {test: {run: "cat /mark && exit 1; true", retries: 1}}}`, func(t *testing.T, w *world) {
		result := w.run()
		expect(t, result, event.Passed)
		assert.Check(t, is.Equal(outcome(t, result, "step:test").Attempts, 2))
		assert.Check(t, is.Len(w.calls("Machine.Start"), 0))
	})
}

func TestALinkCannotLeadAContainerOutOfTheAllowedPaths(t *testing.T) {
	simulate(t, `
constraints: {read_only_root: true}
provision: {compose: {services: {db: {image: busybox, volumes: ["./data:/data"]}}}}
validate: {steps: {link: {service: db, run: link}, test: {service: db, fresh: true, run: "true"}}}`, func(t *testing.T, w *world) {
		w.write("data/file", "")
		w.place.Define("link", func(*memrunner.Process) int {
			sandbox, err := w.engine().Sandbox(w.live()[0])
			assert.Check(t, err)
			data := filepath.Join(sandbox.Workspace, "data")
			assert.Check(t, errors.Join(os.RemoveAll(data), os.Symlink(t.TempDir(), data)))
			return 0
		})
		result := w.run()
		expect(t, result, event.Error, "outside the allowed paths")
		assert.Check(t, result.Refused)
	})
}

func TestABuildAndAStepOfLikeNamesEachKeepTheirLog(t *testing.T) {
	simulate(t, `
provision: {compose: {services: {app: {build: .}}}}
validate: {steps: {build-app: {run: echo from the step}, Build-App: {run: echo from its twin}}}`, func(t *testing.T, w *world) {
		w.write("Dockerfile", "FROM busybox\n")
		result := w.run()
		expect(t, result, event.Passed)
		var logs []string
		for operation, want := range map[string]string{"build:app": "built from", "step:build-app": "from the step", "step:Build-App": "from its twin"} {
			log := outcome(t, result, operation).Log
			assert.Check(t, is.Contains(w.read(log), want))
			assert.Check(t, !slices.Contains(logs, strings.ToLower(log)), "%s is taken where case does not count", log)
			logs = append(logs, strings.ToLower(log))
		}
	})
}

func TestASecretOfAnyBytesArrivesWholeAndIsNeverShown(t *testing.T) {
	const secret = "caf\xe9-\xff\xfe-hunter2"
	simulate(t, `
secrets: {TOKEN: {env: TOKEN}}
provision:
	compose: {services: {db: {image: busybox, command: [tell], environment: {TOKEN: "${TOKEN}"}}}}
	ready: {db: {exit: 0}}
validate: {steps: {host: {run: tell}, image: {image: busybox, run: "tell; false"}}}`, func(t *testing.T, w *world) {
		w.config.Environ = []string{"TOKEN=" + secret}
		var seen []string
		w.place.Define("tell", func(p *memrunner.Process) int {
			seen = append(seen, p.Getenv("TOKEN"))
			return p.Run("echo", "it is", p.Getenv("TOKEN"))
		})
		result := w.run()
		expect(t, result, event.Failed, "it is ***")
		assert.DeepEqual(t, seen, []string{secret, secret, secret})
		for _, shown := range []string{w.output("step:host"), w.read(outcome(t, result, "step:image").Log), w.read(result.Services[0].Log)} {
			assert.Check(t, is.Equal(shown, "it is ***\n"))
		}
	})
}

func TestThePlanNamesTheCallersVariablesThatAStepReallyGets(t *testing.T) {
	simulate(t, `
pass_env: [PATH, HOME, CI]
validate: {steps: {test: {run: echo $PATH $HOME $CI}}}`, func(t *testing.T, w *world) {
		w.config.Environ = []string{"PATH=/callers", "HOME=/callers", "CI=yes"}
		var passed []string
		for _, variable := range w.plan(w.request).Variables {
			if variable.Source == "caller" {
				passed = append(passed, variable.Name)
			}
		}
		assert.Check(t, is.DeepEqual(passed, []string{"CI"}))
		expect(t, w.run(), event.Passed)
		assert.Check(t, is.Equal(w.output("step:test"), "/bin  yes\n"))
	})
}

func TestAPanicIsReportedWithItsStackAndCostsNoTeardown(t *testing.T) {
	simulate(t, idleDB+`validate: {steps: {test: {run: "true"}}}`, func(t *testing.T, w *world) {
		w.place.Inject(memrunner.Fault{Call: memrunner.Call{Method: "Start"}, Effect: memrunner.Panic})
		expect(t, w.run(), event.Error, "a bug in cuebox", "memrunner.(*sandbox).Start")
	})
}

func TestHooksRunAroundAServiceAndTheirFailureBreaksIt(t *testing.T) {
	const profile = `
provision:
	compose:
		services:
			db:
				image: busybox
				pre_start: [{command: [sh, -c, %q]}]
				post_start: [{command: [sh, -c, %q]}]
				pre_stop: [{command: [echo, stopping]}]
validate: {steps: {test: {run: "true"}}}`
	simulate(t, fmt.Sprintf(profile, "echo before", "echo after"), func(t *testing.T, w *world) {
		expect(t, w.run(), event.Passed)
		assert.Check(t, is.Equal(w.output("start:db"), "before\nafter\n"))
		assert.Check(t, slices.ContainsFunc(w.calls("Exec"), func(call string) bool { return strings.HasSuffix(call, "echo stopping") }))
		w.setProfile(fmt.Sprintf(profile, "exit 4", "true"))
		expect(t, w.run(), event.Error, "pre_start hook 1 of service db: exit status 4")
		w.setProfile(fmt.Sprintf(profile, "true", "exit 5"))
		expect(t, w.run(), event.Error, "post_start hook 1 of service db: exit status 5")
	})
}

func TestLockWorksWithZeroOptions(t *testing.T) {
	simulate(t, idleDB+`validate: {steps: {test: {run: "true"}}}`, func(t *testing.T, w *world) {
		plans := []*plan.Plan{w.plan(w.request)}
		first, err := w.engine().Lock(t.Context(), plans, spec.Lock{}, engine.LockOptions{})
		assert.NilError(t, err)
		assert.Check(t, is.Regexp("^sha256:", first.Images["docker.io/library/busybox:latest"]))
		again, err := w.engine().Lock(t.Context(), plans, first, engine.LockOptions{})
		assert.NilError(t, err)
		assert.DeepEqual(t, again.Images, first.Images)
	})
}
