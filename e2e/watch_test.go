package e2e

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/e2e/testbed"
)

const watchedSteps = `
-- cuebox.yaml --
profiles:
  e2e:
    watch: {ignore: [notes/**]}
    validate:
      steps:
        a: {run: "grep ok a/file", sources: [a/**]}
        after-a: {run: "true", sources: [nothing], needs: [a]}
        b: {run: "grep ok b/file", sources: [b, dist/*.js, linked]}
        any: {run: "ls -R"}
-- .gitignore --
*.log
dist/*
-- a/file --
ok
-- b/file --
ok
-- dist/app.js --
-- tracked.log --
-- target/file --
`

func TestWatchRerunsWhatAChangeTouches(t *testing.T) {
	t.Parallel()
	for name, args := range map[string][]string{"events": nil, "poll": {"--poll"}, "none": {"--set", "workspace.strategy=none"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, noEngine, watchedSteps)
			testbed.Tool(t, "git")
			f.exec("sh", "-c", "git init -q && git add -f tracked.log && ln -s target linked").exits(0)
			s := f.watch(args...)
			s.redoes("passed", "workspace a after-a b any")

			f.save("a/file", "ok again")
			s.redoes("passed", "a after-a any")
			s.await(`a/file changed`)
			f.save("b/file", "bad")
			s.redoes("failed", "b any")
			f.save("other", "")
			assert.Equal(t, s.redoes("failed", "b any").Operations[0].Cause, "it failed last time")
			f.save("b/file", "ok")
			s.redoes("passed", "b any")

			f.save("a/file", f.read("a/file"))
			assert.NilError(t, os.Chmod(f.abs("b/file"), 0o644))
			for _, noise := range []string{"a/.file.swp", "a/file~", "a/debug.log", "notes/today", ".git/anything"} {
				f.save(noise, "noise")
			}
			f.save("deep/er/file", "")
			round := s.redoes("passed", "any")
			assert.Equal(t, round.Operations[0].Cause, "deep/er/file changed")
			assert.Assert(t, cmp.Contains(round.printed("any"), "deep/er: file"))

			f.save("tracked.log", "ignored, yet tracked")
			s.redoes("passed", "any")
			f.save("dist/app.js", "ignored, yet a source")
			s.redoes("passed", "b any")
			f.save("target/file", "a source by another name")
			s.redoes("passed", "b any")
			assert.NilError(t, os.Mkdir(f.abs("empty"), 0o755))
			assert.Assert(t, cmp.Contains(s.redoes("passed", "any").printed("any"), "./empty:"))
			assert.NilError(t, os.Rename(f.abs("a"), f.path("away")))
			s.redoes("failed", "a after-a any")
			s.stop()
			f.assertClean()
		})
	}
}

func TestWatchRedoesProvisionStepsAndProcesses(t *testing.T) {
	t.Parallel()
	f := newFixture(t, noEngine, `
-- cuebox.yaml --
profiles:
  e2e:
    provision:
      steps:
        generate: {run: "cp template generated", sources: [template]}
      processes:
        server: {run: "cat generated config > served; echo up; exec sleep 1000", sources: [config]}
      ready: {server: {log: up}}
    validate:
      steps:
        look: {run: "cat served", sources: [test]}
-- template --
t1
-- config --
c1
`)
	s := f.watch()
	assert.Equal(t, s.gives("passed").printed("look"), "t1 c1")
	f.save("template", "t2\n")
	assert.Equal(t, s.redoes("passed", "generate process:server look").printed("look"), "t2 c1")
	f.save("config", "c2\n")
	assert.Equal(t, s.redoes("passed", "process:server look").printed("look"), "t2 c2")
	f.save("test", "")
	first := s.redoes("passed", "look")

	// What a step did cannot be taken back, so that dropping one takes a new sandbox.
	f.revise("cuebox.yaml", `generate: {run: "cp template generated"`, `other: {run: "echo none > generated"`)
	second := s.gives("passed")
	assert.Equal(t, second.printed("look"), "none c2")
	assert.Assert(t, first.SandboxID != second.SandboxID)
	s.stop()
}

// obedient runs whatever the file "script" says.
const obedient = `
-- cuebox.yaml --
profiles:
  e2e:
    pass_env: [SCRATCH]
    validate: {steps: {obey: {run: ". ./script"}}}
-- script --
true
`

func TestWatchCancelsARoundAndKillsItsProcesses(t *testing.T) {
	t.Parallel()
	f := newFixture(t, noEngine, obedient)
	s := f.watch()
	s.gives("passed")
	var children []string
	// From the fourth on, a save has to wait before it cancels.
	for n := range 4 {
		f.save("script", fmt.Sprintf("sleep 1000 & echo child %d is $!; wait", n))
		children = append(children, s.await(fmt.Sprintf(`child %d is (\d+)`, n))[1])
	}
	f.save("script", "echo last")
	assert.Equal(t, s.gives("passed").printed("obey"), "last")
	for _, pid := range children {
		command, _ := os.ReadFile("/proc/" + pid + "/cmdline")
		assert.Assert(t, !strings.Contains(string(command), "sleep"), "%s still runs", pid)
	}
	s.stop()
}

func TestWatchEndsWhatAStepLeftRunningBeforeRedoingIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t, noEngine, obedient)
	f.write("script", "sleep 1000 > /dev/null 2>&1 & echo $!")
	s := f.watch()
	pid := s.gives("passed").printed("obey")
	f.save("script", "! grep -q sleep /proc/"+pid+"/cmdline")
	s.gives("passed")
	s.stop()
}

func TestWatchIsNotStarvedByARestlessFile(t *testing.T) {
	t.Parallel()
	for _, strategy := range []string{"copy_on_write", "none"} {
		t.Run(strategy, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, noEngine, obedient+"-- ticks --\n")
			f.write("script", "sleep 1; cat ticks")
			var ticker sync.WaitGroup
			quiet := make(chan struct{})
			hush := sync.OnceFunc(func() { close(quiet); ticker.Wait() })
			defer hush()
			ticker.Go(func() {
				for n := 0; ; n++ {
					select {
					case <-quiet:
						return
					case <-time.After(50 * time.Millisecond):
						_ = os.WriteFile(f.abs("ticks"), []byte(strconv.Itoa(n)), 0o644)
					}
				}
			})
			s := f.watch("--set", "workspace.strategy="+strategy)
			round := s.gives("passed")
			s.await("ticks keeps changing")
			hush()
			f.save("ticks", "final")
			eventually(t, func() error {
				if round.printed("obey") != "final" {
					return errors.New("the last change was lost:\n" + s.stderr())
				}
				return nil
			})
			s.stop()
		})
	}
}

func TestWatchDoesNotLoopOnWhatStepsWrite(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"new file":      "date +%N > report",
		"new names":     "rm -rf run-*; mkdir run-$$; echo > run-$$/$(date +%N).xml",
		"existing file": "date +%N >> history",
		"secret":        "date +token%N > token",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, noEngine, obedient+"-- history --\n-- token --\nfirst\n")
			f.write("script", script)
			s := f.watch("--set", "workspace.strategy=none", "--set", "secrets.TOKEN.file=token")
			s.await("looks like a step's output")
			f.save("script", script+"; exit 1")
			for verdict := ""; verdict != "failed"; {
				verdict = s.next().Verdict
			}
			// What that round wrote is set aside too, and starts no round.
			eventually(t, func() error {
				if log := s.stderr(); strings.LastIndex(log, "looks like a step's output") < strings.LastIndex(log, "started") {
					return errors.New("the last round's output was not set aside:\n" + log)
				}
				return nil
			})
			f.save("script", "true")
			assert.Equal(t, s.next().Verdict, "passed", s.stderr())
			s.stop()
		})
	}
}

func TestWatchTakesBackWhatValidateStepsWrote(t *testing.T) {
	t.Parallel()
	for _, strategy := range []string{"copy_on_write", "git_worktree"} {
		t.Run(strategy, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, noEngine, `
-- cuebox.yaml --
profiles:
  e2e:
    provision:
      steps: {generate: {run: "echo generated > generated", sources: [template]}}
    validate:
      steps:
        litter: {run: "mkdir src/out; echo again >> src/edited; echo again >> cache; cat generated src/edited old/deep/file cache; rm -r old"}
-- .gitignore --
cache
-- src/edited --
edited
-- old/deep/file --
file
`)
			testbed.Tool(t, "git")
			f.exec("sh", "-c", "git init -q && git add . && git commit -qm one").exits(0)
			s := f.watch("--set", "workspace.strategy="+strategy)
			assert.Equal(t, s.gives("passed").printed("litter"), "generated edited again file again")
			f.save("other", "")
			assert.Equal(t, s.gives("passed").printed("litter"), "generated edited again file again again")
			f.save("template", "")
			assert.Equal(t, s.gives("passed").printed("litter"), "generated edited again file again again again")
			f.save("src/edited", "new\n")
			assert.Equal(t, s.gives("passed").printed("litter"), "generated new again file again again again again")
			s.stop()
		})
	}
}

func TestWatchIgnoresItsOwnTranscript(t *testing.T) {
	t.Parallel()
	f := newFixture(t, noEngine, obedient)
	s := &watchSession{process: f.exec("sh", "-c", "exec cuebox watch --json 2> transcript"), f: f}
	s.gives("passed")
	// Changes arrive in order, so the first round's lines are dealt with before this one.
	f.save("script", "false")
	assert.Equal(t, s.gives("failed").Operations[0].Cause, "script changed")
	s.stop()
	transcript := f.read("transcript")
	assert.Assert(t, strings.Contains(transcript, "script changed") && !strings.Contains(transcript, "transcript"), transcript)
}

func TestWatchRecoversFromABrokenSpec(t *testing.T) {
	t.Parallel()
	f := newFixture(t, noEngine, obedient)
	f.run(2, "watch", "-p", "absent")
	f.revise("cuebox.yaml", "validate", "valdate")
	s := f.watch()
	assert.Assert(t, cmp.Contains(s.gives("error").Failures[0].Message, "cuebox.yaml:4"))
	f.revise("cuebox.yaml", "valdate", "validate")
	first := s.gives("passed")

	f.revise("cuebox.yaml", "pass_env", "pas_env")
	s.gives("error")
	f.save("script", "echo $GREETING; false")
	s.gives("error")
	f.revise("cuebox.yaml", "pas_env: [SCRATCH]", "env: {GREETING: hello}")
	second := s.redoes("failed", "obey")
	assert.Equal(t, second.printed("obey"), "hello")
	assert.Equal(t, second.SandboxID, first.SandboxID)
	s.stop()
}

func TestWatchTakesABranchSwitchAsOneChange(t *testing.T) {
	t.Parallel()
	f := newFixture(t, noEngine, obedient)
	f.write("script", "find . -name '*.txt' | wc -l")
	testbed.Tool(t, "git")
	f.exec("sh", "-c", "git init -q && git add . && git commit -qm one && git checkout -qb many").exits(0)
	for n := range 2000 {
		f.write(fmt.Sprintf("d%d/%d.txt", n%50, n), "")
	}
	f.exec("sh", "-c", "git add . && git commit -qm many && git checkout -q main").exits(0)
	s := f.watch()
	s.gives("passed")
	began := time.Now()
	f.exec("git", "checkout", "-q", "many").exits(0)
	round := s.gives("passed")
	// Nothing holds a rerun back for more than ten seconds, which an overloaded machine may take.
	for time.Since(began) > 10*time.Second && round.printed("obey") != "2000" {
		round = s.gives("passed")
	}
	assert.Equal(t, round.printed("obey"), "2000")
	s.stop()
}

func TestWatchKeys(t *testing.T) {
	t.Parallel()
	f := newFixture(t, noEngine, watchedSteps)
	f.write("b/file", "bad")
	cmd := f.command("cuebox", "watch", "--json")
	s := &watchSession{f: f}
	var verdicts transcript
	cmd.Stdout = &verdicts
	s.process = f.onTerminal(cmd)
	press := func(key string) {
		_, err := s.terminal.WriteString(key)
		assert.NilError(t, err)
	}
	rounds := 0
	next := func() watchRound {
		rounds++
		eventually(t, func() error {
			if strings.Count(verdicts.String(), "\n") < rounds {
				return errors.New("no further verdict:\n" + s.output())
			}
			return nil
		})
		return s.decode(strings.Split(verdicts.String(), "\n")[rounds-1])
	}
	first := next()
	s.await("r reruns all")
	press("f")
	assert.Equal(t, len(next().Operations), 1)
	f.write("unwatched.log", "")
	press("r")
	all := next()
	assert.Equal(t, len(all.Operations), 4)
	assert.Assert(t, cmp.Contains(all.printed("any"), "unwatched.log"))
	press("p")
	second := next()
	assert.Assert(t, second.SandboxID != first.SandboxID)

	// Without a spec the old sandbox stays, and the new one comes with the spec.
	spec := f.read("cuebox.yaml")
	assert.NilError(t, os.Remove(f.abs("cuebox.yaml")))
	assert.Equal(t, next().Verdict, "error")
	press("p")
	assert.Equal(t, next().SandboxID, second.SandboxID)
	f.save("cuebox.yaml", spec)
	third := next()
	assert.Assert(t, third.SandboxID != second.SandboxID && third.Verdict == "failed")
	press("q")
	s.exits(0)
	f.assertClean()
}

// Package engine tests the same, and memory too, for what runs on the host.
func TestWatchOfAStackStaysFlat(t *testing.T) {
	t.Parallel()
	f := newFixture(t, engineNamed(t, "any"), `
-- cuebox.yaml --
profiles:
  e2e:
    provision:
      compose: {services: {box: {image: busybox, command: [sleep, "10000"]}}}
    validate:
      steps:
        inside: {service: box, run: [echo, hello]}
`)
	// measure ends a session by a signal that makes Go list its goroutines.
	measure := func(reruns int) (files, goroutines int) {
		s := f.watch()
		s.gives("passed")
		for n := range reruns {
			f.save("source", fmt.Sprint(reruns, n))
			s.gives("passed")
		}
		files = len(glob(fmt.Sprintf("/proc/%d/fd/*", s.cmd.Process.Pid)))
		s.signal(syscall.SIGQUIT)
		s.wait()
		goroutines = strings.Count(s.stderr(), "\ngoroutine ") - strings.Count(s.stderr(), "runtime.gcBgMarkWorker(")
		return files, goroutines
	}
	const slack = 10 // for idle connections; a leak in every round is twice that
	fewFiles, fewGoroutines := measure(2)
	files, goroutines := measure(22)
	assert.Assert(t, fewFiles > 0 && fewGoroutines > 0)
	assert.Assert(t, files <= fewFiles+slack, "open files grew from %d to %d", fewFiles, files)
	assert.Assert(t, goroutines <= fewGoroutines+slack, "goroutines grew from %d to %d", fewGoroutines, goroutines)
}
