package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/e2e/testbed"
)

const waitsForAFile = `
-- cuebox.yaml --
profiles:
  e2e:
    pass_env: [SCRATCH]
    validate:
      steps:
        suite: {run: 'until [ -e $SCRATCH/go ]; do sleep 0.05; done; echo "wanted $((1+1))"; false'}
`

func TestTheViewSuitsTheScreen(t *testing.T) {
	t.Parallel()
	colour := regexp.MustCompile(`\x1b\[[0-9;]*3[0-9]m`)
	f := newFixture(t, noEngine, waitsForAFile)

	live := f.onTerminal(f.command("cuebox", "run"))
	live.awaitNth(3, `suite.*\d`) // its timer is redrawn
	f.write(f.path("go"), "")
	live.exits(1).await(`(?s)suite failed.*wanted 2`)
	assert.Assert(t, colour.MatchString(live.output()), live.output())
	assert.Assert(t, strings.LastIndex(live.output(), "\x1b[?25h") >= strings.LastIndex(live.output(), "\x1b[?25l"), "the cursor stays hidden")

	piped := f.run(1, "run")
	assert.Assert(t, !strings.ContainsAny(piped.output(), "\x1b\r"), piped.output())

	f.env = append(f.env, "NO_COLOR=1")
	grey := f.onTerminal(f.command("cuebox", "run")).exits(1)
	assert.Assert(t, !colour.MatchString(grey.output()), grey.output())
}

func TestCtrlCCancelsARun(t *testing.T) {
	t.Parallel()
	f := newFixture(t, noEngine, waitsForAFile)
	hold := []string{"run", "--", "sh", "-c", "echo $((6*7))-testing; sleep 600"}

	run := f.onTerminal(f.command("cuebox", hold...))
	run.await("42-testing")
	_, err := run.terminal.WriteString("\x03")
	assert.NilError(t, err)
	run.exits(130).await("cancelled")
	f.assertClean()

	// A second one does not wait for a teardown step.
	run = f.onTerminal(f.command("cuebox", "run", "--set", "teardown.steps.slow.run=touch $SCRATCH/tidying; sleep 600"))
	run.await("suite.*\\d")
	_, err = run.terminal.WriteString("\x03")
	assert.NilError(t, err)
	eventually(t, func() error { _, err := os.Stat(f.path("tidying")); return err })
	_, err = run.terminal.WriteString("\x03")
	assert.NilError(t, err)
	run.exits(130).await("removed in the background")
}

func TestExecGivesATerminal(t *testing.T) {
	t.Parallel()
	onEngines(t, "docker podman4 podman5", func(t *testing.T, engine testbed.Engine) {
		f := newFixture(t, engine, "-- compose.yaml --\nservices: {idle: {image: busybox, command: sleep 600, network_mode: none}}")
		id := strings.TrimSpace(f.run(0, "up").stdout())
		defer f.run(0, "down", id)
		const script = `until [ "$(stty size)" = "30 100" ]; do sleep 0.05; done; echo sized; read -r word; echo "got $word"; exit 9`
		for _, place := range []string{"", "idle"} {
			shell := f.onTerminal(f.command("cuebox", "exec", id, "--service="+place, "--", "sh", "-c", script))
			shell.await("sized")
			_, err := shell.terminal.WriteString("typed\r")
			assert.NilError(t, err)
			shell.exits(9).await("got typed")
		}
	})
}

func TestEveryCommandHasHelpWithExamples(t *testing.T) {
	t.Parallel()
	f := newFixture(t, noEngine, "")
	var commands []string
	for _, line := range regexp.MustCompile(`(?m)^  ([a-z]+)  +[A-Z]`).FindAllStringSubmatch(f.run(0, "--help").stdout(), -1) {
		commands = append(commands, line[1])
		help := f.run(0, line[1], "--help").stdout()
		assert.Check(t, cmp.Regexp(`(?s)Examples:.*cuebox `+line[1]+`.*Usage:`, help))
	}
	for promised := range strings.FieldsSeq("run check plan watch init doctor up ls show logs down extend exec gc schema version") {
		assert.Check(t, cmp.Contains(commands, promised))
	}
}

func TestRunGivesItsCommandTheTerminal(t *testing.T) {
	t.Parallel()
	f := newFixture(t, noEngine, "-- cuebox.yaml --\nprofiles: {e2e: {secrets: {TOKEN: {env: TOKEN}}}}")
	f.env = append(f.env, "TOKEN=very-secret")
	const debugger = `test -t 0 && test -t 1 || exit 9; trap 'echo caught-$((1+1))' INT; printf "$TOKEN prompt-$((6*7))> "; until read -r word; do :; done; echo "got $word"`
	run := f.onTerminal(f.command("cuebox", "run", "--", "sh", "-c", debugger))
	for _, turn := range [][2]string{{"prompt-42> ", "\x03"}, {"caught-2", "typed\r"}} {
		run.await(turn[0])
		_, err := run.terminal.WriteString(turn[1])
		assert.NilError(t, err)
	}
	run.exits(0).await("(?s)got typed.*passed")
	assert.Assert(t, !strings.Contains(run.output(), "very-secret"))

	f.onTerminal(f.command("cuebox", "run", "--no-tty", "--", "sh", "-c", debugger)).exits(1).await("exit status 9")
}
