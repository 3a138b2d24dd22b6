package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/e2e/testbed"
)

func TestEndlessOutputTakesLittleMemory(t *testing.T) {
	t.Parallel()
	const limitKB = 100_000 // Each step prints this much, so holding one's output goes beyond it.
	onEngines(t, "none any", func(t *testing.T, engine testbed.Engine) {
		provision := "{}"
		steps := `{lines: {run: "yes $(printf %01000d 0) | head -c 100000000 || true"}, line: {run: "head -c 100000000 /dev/zero | tr -c x x"}}`
		if engine != noEngine {
			provision = "{compose: {services: {idle: {image: busybox, command: sleep 600, network_mode: none}}}}"
			steps = `{line: {service: idle, run: "head -c 100000000 /dev/zero | tr -c x x"}}`
		}
		f := newFixture(t, engine, "")
		f.install(plainBinary) // the race detector multiplies memory
		f.env = append(f.env, "TOKEN=a-secret-to-look-for")
		f.write("cuebox.yaml", fmt.Sprintf(`
profiles:
  e2e:
    pass_env: [SCRATCH]
    secrets: {TOKEN: {env: TOKEN}}
    provision: %s
    validate: {steps: %s}
    teardown: {steps: {hold: {run: 'touch $SCRATCH/printed; until [ -e $SCRATCH/measured ]; do sleep 0.05; done'}}}
`, provision, steps))
		cmd := f.command("cuebox", "run")
		null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
		assert.NilError(t, err)
		defer null.Close()
		cmd.Stdout = null
		run := f.launch(cmd)
		eventually(t, func() error { _, err := os.Stat(f.path("printed")); return err })
		// The peak that wait reports would include this process's own, from before the exec.
		status := f.read(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
		peak, err := strconv.Atoi(regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindStringSubmatch(status)[1])
		assert.NilError(t, err)
		t.Logf("peak: %d kB", peak)
		assert.Check(t, peak < limitKB, "cuebox took %d kB", peak)
		f.write(f.path("measured"), "")
		run.exits(0)
	})
}
