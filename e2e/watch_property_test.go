package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cuebox/cuebox/e2e/testbed"
)

// Every input ends up in what some step prints, and the word "bad" in one fails that step.
const (
	editedSpec = `profiles:
  e2e:
    env: {WORD: %s}
    provision:
      steps:
        generate: {run: "cat template > generated; ! grep -q bad generated", sources: [template]}
      processes:
        server: {run: "cat generated config > served; echo up; exec sleep 1000", sources: [config]}
%s
    validate:
      steps:
        served: {run: "cat served; ! grep -q bad served", sources: [nothing]}
        unit: {run: "echo $WORD; grep -r . src | sort; ! grep -rq bad src", sources: [src]}
        later: {run: "cat test; ! grep -q bad test", sources: [test], needs: [unit]}
%s
`
	editedHost  = `      ready: {server: {log: up}}`
	editedStack = `      ready: {server: {log: up}, app: {log: up}}
      compose:
        services:
          app:
            build: image
            environment: [FLAVOUR=$FLAVOUR]
            volumes: [./mounted:/mounted:ro]
            command: [sh, -c, 'echo $$(cat /baked /mounted) $$FLAVOUR > /state; echo up; exec sleep 1000']`
	editedStackStep = `        state: {service: app, run: "cat /state; ! grep -q bad /state", sources: [nothing]}`
)

// Once things settle, the verdict and what each step last printed are those of a fresh run.
// CUEBOX_TEST_SEED picks other sequences.
func TestWatchAgreesWithAFreshRun(t *testing.T) {
	t.Parallel()
	seed, _ := strconv.ParseUint(os.Getenv("CUEBOX_TEST_SEED"), 10, 64)
	onEngines(t, "none any", func(t *testing.T, engine testbed.Engine) {
		e := &randomEditor{random: rand.New(rand.NewPCG(seed, 5)), fixture: newFixture(t, engine, ""), spec: fmt.Sprintf(editedSpec, "%s", editedHost, "")}
		e.files = []string{"cuebox.yaml", "template", "config", "test", "src/a", "src/deep/b"}
		bursts := 12
		if engine != noEngine {
			e.spec, bursts = fmt.Sprintf(editedSpec, "%s", editedStack, editedStackStep), 5
			e.files = append(e.files, "mounted", "image/baked", ".env", "mounted", "image/baked")
			e.write("image/Dockerfile", "FROM busybox\nCOPY baked /baked\n")
		}
		e.write("src/keep", "kept")
		for _, file := range e.files {
			e.write(file, e.content(file, "first"))
		}
		s := e.watch()
		latest := s.gives("passed")
		for range bursts {
			for range 1 + e.random.IntN(5) {
				e.edit()
				time.Sleep(time.Duration(e.random.IntN(3)*e.random.IntN(60)) * time.Millisecond) // to land in all phases of a round
			}
			run := e.start("run", "--json")
			fresh := watchRound{Verdict: "error"} // of a broken spec
			if run.wait() != 2 {
				fresh = s.decode(run.stdout())
			}
			eventually(t, func() error {
				for round, ok := s.poll(); ok; round, ok = s.poll() {
					latest = round
				}
				if got, want := latest.observed(fresh), fresh.observed(fresh); got != want {
					return fmt.Errorf("after %s\nwatch: %s\nfresh: %s\n%s", e.history, got, want, s.stderr())
				}
				return nil
			})
		}
		s.stop()
	})
}

// observed returns the verdict, and the output of the steps that ran in another round.
func (r watchRound) observed(other watchRound) string {
	seen := []string{r.Verdict}
	for _, step := range []string{"served", "unit", "later", "state"} {
		if other.Verdict != "error" && other.printed(step) != "" {
			seen = append(seen, step+": "+r.printed(step))
		}
	}
	return strings.Join(seen, "; ")
}

type randomEditor struct {
	*fixture
	random  *rand.Rand
	spec    string
	files   []string
	history []string
	// spoilt is the file that the last harmful edit went to. It is soon mended, or most verdicts would be errors.
	spoilt string
}

func (e *randomEditor) content(file, word string) string {
	switch {
	case file == "cuebox.yaml" && strings.HasPrefix(word, "bad"):
		return "profiles: ["
	case file == "cuebox.yaml":
		return fmt.Sprintf(e.spec, word)
	case file == ".env":
		return "FLAVOUR=" + word
	}
	return word + "\n"
}

func (e *randomEditor) edit() {
	file, word := e.files[e.random.IntN(len(e.files))], fmt.Sprint("v", len(e.history))
	kind := []string{"save", "save", "write", "write", "spoil", "remove", "rename"}[e.random.IntN(7)]
	if e.spoilt != "" && e.random.IntN(3) > 0 {
		file, kind, e.spoilt = e.spoilt, "save", ""
	}
	switch {
	case kind == "spoil" && e.spoilt == "":
		e.spoilt = file
		e.save(file, e.content(file, "bad"+word))
	case kind == "remove" && strings.HasPrefix(file, "src/"):
		_ = os.Remove(e.abs(file)) // it may be gone already
	case kind == "rename":
		_ = os.Rename(e.abs("src/deep"), e.abs("src/"+word))
	case kind == "write":
		e.write(file, e.content(file, word))
	default:
		e.save(file, e.content(file, word))
	}
	e.history = append(e.history, kind+":"+file)
}
