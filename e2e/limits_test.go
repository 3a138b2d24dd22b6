package e2e

import (
	"fmt"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/e2e/testbed"
)

// numbered repeats format with the arguments i and i-1, for i from 1 to count.
func numbered(count int, format string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i+1, i)
	}
	return text.String()
}

func TestSmallFilesThatExplodeAreRefused(t *testing.T) {
	t.Parallel()
	const (
		profile = "profiles: {e2e: {validate: {steps: {a: {run: 'true'}}}}}\n"
		stack   = "profiles: {e2e: {provision: {compose: {files: [compose.yaml]}}, validate: {steps: {test: {run: 'true'}}}}}\n"
		service = "services: {a: {image: busybox}}\n"

		fileLimit    = ": the file expands beyond the limit of 500000 values, 16 MiB of text or 100 levels"
		projectLimit = ": the project expands beyond the limit of 1000000 values or 32 MiB of text"
		sumLimit     = ":1: an expression is longer than the limit of 10000 tokens"
	)
	doubling := numbered(34, "A%[1]d=${A%[2]d}${A%[2]d}\n")
	aliases := "x-a: &a " + strings.Repeat("x", 3<<20) + "\nx-b: [" + strings.Repeat("*a,", 2000) + "]\n"
	sum := "_n: 1" + strings.Repeat("+1", 1_000_000) + "\n"
	includes := map[string]string{"cuebox.yaml": stack, "compose.yaml": "include: [30.yaml]", "0.yaml": service}
	for i := range 30 {
		includes[fmt.Sprint(i+1, ".yaml")] = fmt.Sprintf("include: [%[1]d.yaml, %[1]d.yaml]", i)
	}
	for name, c := range map[string]struct {
		files map[string]string
		flags string
		want  string
	}{
		"env file": {
			files: map[string]string{"cuebox.yaml": stack, "compose.yaml": service, ".env": "A0=xx\n" + doubling},
			want:  `\.env:\d+` + projectLimit,
		},
		"a service's env file": {
			files: map[string]string{"cuebox.yaml": stack, "compose.yaml": "services: {a: {image: busybox, env_file: a.env}}", "a.env": "A0=xx\n" + doubling},
			want:  `a\.env:\d+` + projectLimit,
		},
		"an include's env file": {
			files: map[string]string{"cuebox.yaml": stack, "compose.yaml": "include: [lib/a.yaml]", "lib/a.yaml": service, "lib/.env": "A0=xx\n" + doubling},
			want:  `lib/\.env:\d+` + projectLimit,
		},
		"interpolation": {
			files: map[string]string{
				"cuebox.yaml": stack, ".env": "A=" + strings.Repeat("x", 1<<20),
				"compose.yaml": "services: {a: {image: busybox, hostname: '" + strings.Repeat("$A", 5000) + "'}}",
			},
			want: `compose\.yaml:1:\d+` + projectLimit,
		},
		"includes":           {files: includes, want: `\d+\.yaml:1:\d+` + projectLimit},
		"aliases in a spec":  {files: map[string]string{"cuebox.yaml": aliases + profile}, want: "cuebox.yaml" + fileLimit},
		"aliases in Compose": {files: map[string]string{"cuebox.yaml": stack, "compose.yaml": aliases + service}, want: "compose.yaml" + fileLimit},
		"aliases in a policy": {
			files: map[string]string{"cuebox.yaml": profile, "policy.yaml": aliases}, flags: "--policy policy.yaml", want: "policy.yaml" + fileLimit,
		},
		"sum in a spec": {files: map[string]string{"cuebox.cue": sum}, want: "cuebox.cue" + sumLimit},
		"sum in a package": {
			files: map[string]string{"cuebox.cue": "package e2e\nprofiles: e2e: {}", "other.cue": "package e2e, " + sum}, want: "other.cue" + sumLimit,
		},
		"sum in a policy": {files: map[string]string{"cuebox.yaml": profile, "policy.cue": sum}, flags: "--policy policy.cue", want: "policy.cue" + sumLimit},
		"long script": {
			files: map[string]string{"cuebox.yaml": deniedScript(strings.Repeat("$(", 600_000) + strings.Repeat(")", 600_000))},
			want:  `cuebox.yaml:1:.*the command is longer than the limit of 512 KiB`,
		},
		"deep script": {
			files: map[string]string{"cuebox.yaml": deniedScript(strings.Repeat("$(", 150_000) + strings.Repeat(")", 150_000))},
			want:  `(?s)cuebox.yaml:1:.*the script is nested deeper than the limit of 100 levels`,
		},
		"profiles that extend": {
			files: map[string]string{"cuebox.yaml": "profiles:\n  p0: {}\n" + numbered(5000, "  p%d: {extends: p%d}\n")},
			want:  `cuebox.yaml:\d+:.*the chain of extends is longer than the limit of 100`,
		},
		"services that extend": {
			files: map[string]string{"cuebox.yaml": stack, "compose.yaml": "services:\n  s0: {image: busybox}\n" + numbered(5000, "  s%d: {extends: s%d}\n")},
			want:  `compose.yaml:\d+:.*the limit`,
		},
		"glob": {
			files: map[string]string{"cuebox.yaml": "profiles: {e2e: {workspace: {exclude: ['" + strings.Repeat("{a,a}", 40) + "']}}}"},
			want:  `cuebox.yaml:1:.*the limit of 10000 patterns`,
		},
		"lock file": {
			files: map[string]string{"cuebox.yaml": profile, "cuebox.lock": strings.Repeat("[", 4<<20+1)},
			want:  `cuebox.lock: the file is larger than the limit of 4 MiB`,
		},
		"Dockerfile": {
			files: map[string]string{
				"cuebox.yaml": stack, "compose.yaml": "services: {a: {build: .}}",
				"Dockerfile": "ARG A0=xx\n" + strings.ReplaceAll("\n"+doubling, "\nA", "\nARG A") + "FROM busybox\n",
			},
			want: `Dockerfile:\d+: the arguments expand beyond the limit of 16 MiB`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, engineNamed(t, "any"), "")
			f.install(plainBinary) // the race detector multiplies memory
			for file, text := range c.files {
				f.write(file, text)
			}
			// Beyond 1.5 GB or 20 s of processor time, the system ends it.
			run := f.exec("sh", "-c", "ulimit -d 1500000 && ulimit -t 20 && exec cuebox run "+c.flags).exits(2)
			assert.Check(t, cmp.Regexp(c.want, run.output()))
			assert.Check(t, len(run.output()) < 2000 && !strings.Contains(run.output(), "goroutine"), "%.2000s", run.output())
			t.Log("processor time:", run.cmd.ProcessState.UserTime()+run.cmd.ProcessState.SystemTime())
		})
	}
}

func deniedScript(script string) string {
	return "profiles: {e2e: {constraints: {command_denylist: [curl]}, validate: {steps: {a: {run: '" + script + "'}}}}}"
}

func TestDiffOfALargeFileTakesLittleMemory(t *testing.T) {
	t.Parallel()
	f := newFixture(t, noEngine, "")
	f.install(plainBinary)                             // the race detector multiplies memory
	f.exec("sh", "-c", "seq 6000000 > large").exits(0) // 47 MB
	f.write("cuebox.yaml", `profiles: {e2e: {validate: {steps: {edit: {run: "sed -i -e 10s/^/x/ -e 5999990s/^/y/ large"}}}}}`)
	id := f.run(0, "run", "--keep", "--json").json("runs.0.sandbox_id")
	// The limit also counts each thread's stack, hence few threads and small stacks.
	diff := f.exec("sh", "-c", "ulimit -d 300000 && ulimit -s 512 && GOMAXPROCS=2 exec cuebox diff "+id).exits(0)
	diff.await(`(?s)^-10\n\+x10$.*^-5999990\n\+y5999990$`)
	f.run(0, "down", id)
}

// Linux allows 128 KiB for one argument.
func TestAScriptOf200kBRuns(t *testing.T) {
	t.Parallel()
	onEngines(t, "none docker podman5", func(t *testing.T, engine testbed.Engine) {
		provision, places := "{}", map[string]string{"host": "", "bash": "shell: bash,"}
		if engine != noEngine {
			provision = "{compose: {services: {idle: {image: busybox, command: sleep 600, network_mode: none}}}}"
			places = map[string]string{"service": "service: idle,", "fresh": "service: idle, fresh: true,", "image": "image: busybox,"}
		}
		script := strings.Repeat("text=$text-é # "+strings.Repeat("x", 84)+"\n", 2000) + `echo "PLACE ran $(printf %s "$text" | wc -c)"`
		var steps strings.Builder
		for name, place := range places {
			fmt.Fprintf(&steps, "%s: {%s run: %q},", name, place, strings.Replace(script, "PLACE", name, 1))
		}
		f := newFixture(t, engine, "")
		f.install(plainBinary) // with the race detector, checking the script takes a minute
		f.write("cuebox.yaml", fmt.Sprintf("profiles: {e2e: {constraints: {command_denylist: [curl]}, provision: %s, validate: {steps: {%s}}}}", provision, steps.String()))
		run := f.run(0, "run")
		for name := range places {
			run.await(name + " ran 6000$")
		}
	})
}
