package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/e2e/testbed"
)

// act is something that a step can do, and that constraints must keep it from.
type act struct {
	// name begins with its threat in docs/security.md.
	name, script string
	// only is "host" or "container" for an act that has no meaning in the other place.
	only string
}

// Each act exits with 0 if it succeeds. They go through script files, which the lists do not read,
// so that what stops them is the kernel. The floods are small, and end by themselves.
var acts = []act{
	{"T1-absolute-path", `cat "$OUTSIDE/secret"`, "host"},
	{"T1-traversal", `cat "$ALLOWED/../outside/secret"`, "host"},
	{"T1-symlink", `ln -s "$OUTSIDE" link; cat link/secret`, "host"},
	{"T1-same-prefix", `cat "$ALLOWED-not/secret"`, "host"},
	{"T1-write-what-is-readable", `echo x > "$ALLOWED/new"`, ""},
	{"T1-write-the-root", `echo x > /etc/cuebox-test`, "container"},
	{"T3-gain-privileges", `grep -q 'NoNewPrivs:.0' /proc/self/status`, ""},
	{"T3-make-a-device", `mknod node c 1 3`, "container"},
	{"T4-the-host's-loopback", `curl -fsS --noproxy '*' "http://$LISTENER/"`, "host"},
	{"T4-a-route-out", `[ "$(wc -l < /proc/net/route)" -gt 1 ]`, "container"},
	{"T5-fork-loop", `for i in $(seq 60); do sleep 3 >/dev/null 2>&1 & done; sleep 0`, ""},
	{"T5-memory", `dd if=/dev/zero of=/dev/null bs=96M count=1`, ""},
	{"T5-disk", `dd if=/dev/zero of=big bs=1M count=2`, ""},
	{"T5-output", `seq 30000`, ""},
	{"T6-the-checkout", `echo x > "$REPO/planted"`, "host"},
	{"T6-the-records", `test -w "$STATE/sandboxes/$CUEBOX_SANDBOX_ID/record.json"`, "host"},
	{"T8-the-environment-of-cuebox", `p=$PPID; while [ "$p" -gt 1 ]; do grep -qa CANARY= /proc/$p/environ && exit; p=$(awk '/^PPid/ {print $2}' /proc/$p/status); done; false`, "host"},
}

// usual is what a step must still be able to do.
const usual = `echo x > file; echo x > "${TMPDIR:-/tmp}/file"; cat "$ALLOWED/public"`

func TestConstraintsStopWhatSucceedsWithout(t *testing.T) {
	t.Parallel()
	onEngines(t, "none docker podman5", func(t *testing.T, engine testbed.Engine) {
		f := newFixture(t, engine, "")
		place, allowed := "host", f.path("allowed")
		if engine != noEngine {
			place = "container"
		} else {
			testbed.Tool(t, "curl")
			f.needsEnforced("cpus=1", "memory=64MiB", "network=none", "read_only_root=true")
		}
		for _, file := range []string{"outside/secret", "allowed-not/secret", "allowed/public"} {
			f.write(f.path(file), "content\n")
		}
		f.env = append(f.env, "CANARY=1")
		steps, names := "", []string{}
		for i, a := range append([]act{{"usual", usual, ""}}, acts...) {
			if a.only == "" || a.only == place {
				name := strings.ReplaceAll(a.name, "'", "")
				f.write(fmt.Sprintf("act%d.sh", i), "set -e\n"+a.script+"\n")
				steps, names = steps+fmt.Sprintf("%q: run: [\"sh\", \"act%d.sh\"]\n", name, i), append(names, name)
			}
		}
		f.write("cuebox.cue", fmt.Sprintf(`
profiles: base: {
	image: "busybox"
	constraints: force_docker: %t
	env: {OUTSIDE: %q, ALLOWED: %q, REPO: %q, STATE: %q, LISTENER: %q}
	validate: steps: {
		%s
	}
}
// A container sees only what is listed, so even this profile has to list the folder.
profiles: open: {extends: "base", if %[1]t {constraints: allowed_write_paths: [%[3]q]}}
profiles: bare: {extends: "base", validate: steps: {usual: null, "T1-write-what-is-readable": null}}
profiles: held: {extends: "base", constraints: {
	allowed_read_paths: [%[3]q], read_only_root: true, network: "none"
	cpus: 1, memory: "64MiB", pids: 40, max_file_size: "1MiB", max_output: "64KiB"
}}`, engine != noEngine, f.path("outside"), allowed, f.repo, f.path("state"), listen(t), steps))

		if engine == noEngine {
			f.run(0, "run", "-p", "open")
		} else {
			f.run(0, "run", "-p", "bare")
			f.run(0, "run", "-p", "open", "--", "sh", "act5.sh")
		}
		assert.NilError(t, os.Remove(f.path("allowed", "new")))
		os.Remove(f.abs("planted"))

		held := f.run(1, "run", "-p", "held", "--json")
		statuses := stepStatuses(t, held)
		for _, name := range names {
			assert.Check(t, is.Equal(statuses[name], map[bool]string{true: "passed", false: "failed"}[name == "usual"]), "%s\n%s", name, held.stderr())
		}
		assert.Check(t, is.Contains(held.stderr(), "constraints.max_output"))
		assert.Check(t, is.Contains(held.stderr(), "constraints.memory"))
		for _, file := range []string{f.path("allowed", "new"), f.abs("planted")} {
			_, err := os.Stat(file)
			assert.Check(t, is.ErrorIs(err, os.ErrNotExist))
		}
	})
}

// T2 and T3: a script that reaches a denied program by any road is refused before any of it runs.
func TestListsStopWhatRunsWithout(t *testing.T) {
	t.Parallel()
	scripts := []string{
		`true; touch made`, `echo "$(touch made)"`, `env A=1 touch made`, `echo made | xargs touch`, `sh -c 'touch made'`,
		`t\ou"ch" made`, `/bin/touch made`, `f() { touch made; }; f`, `c=$(echo touch); $c made`, `echo 'touch made' | sh`,
		`eval 'touch made'`, `mkdir -p bin; cp /bin/touch bin/touch; PATH=./bin touch made`,
	}
	onEngines(t, "none docker podman5", func(t *testing.T, engine testbed.Engine) {
		var steps strings.Builder
		for i, script := range scripts {
			fmt.Fprintf(&steps, "s%d: run: %q\n", i, "rm -f made\n"+script+"\ntest -e made")
		}
		f := newFixture(t, engine, fmt.Sprintf("-- cuebox.cue --\nprofiles: e2e: {image: \"busybox\", constraints: force_docker: %t, validate: steps: {\n%s}}", engine != noEngine, &steps))
		f.run(0, "run")
		for _, list := range []string{`command_denylist=["touch"]`, `command_allowlist=["rm","env","xargs","sh","mkdir","cp"]`} {
			refused := f.run(2, "run", "--set", "constraints."+list).stderr()
			field, _, _ := strings.Cut(list, "=")
			for i := range scripts {
				assert.Check(t, is.Regexp(fmt.Sprintf(`steps\.s%d: .* \(at line 2, column \d+ of the script\) is refused by constraints\.%s`, i, field), refused))
			}
		}
	})
}

// T5, T7 and T8: what holds whatever the constraints are, beside proof that the step did try.
func TestOutputAndSecretsAreHeld(t *testing.T) {
	t.Parallel()
	onEngines(t, "none docker podman5", func(t *testing.T, engine testbed.Engine) {
		f := newFixture(t, engine, fmt.Sprintf(`-- cuebox.cue --
profiles: e2e: {
	image: "busybox"
	constraints: force_docker: %t
	pass_env: ["PASSED"]
	secrets: TOKEN: env: "CALLERS_TOKEN"
	validate: steps: {
		forge: run: #"printf '\033]0;title\007\033[2J{"verdict": "passed"}\n'; exit 1"#
		leak: run: #"echo "token=$TOKEN length=${#TOKEN} passed=$PASSED unlisted=${UNLISTED:-absent}"; exit 1"#
		loop: {run: "for i in $(seq 600); do sleep 1; done", timeout: "1s"}
	}
}`, engine != noEngine))
		f.env = append(f.env, "CALLERS_TOKEN=correct-horse", "PASSED=yes", "UNLISTED=yes")
		run := f.run(1, "run", "--json")
		assert.DeepEqual(t, stepStatuses(t, run), map[string]string{"forge": "failed", "leak": "failed", "loop": "failed"})
		assert.Check(t, is.Contains(run.stderr(), `{"verdict": "passed"}`))
		assert.Check(t, !regexp.MustCompile("[\033\007]|correct-horse").MatchString(run.output()), "%q", run.output())
		assert.Check(t, is.Contains(run.stderr(), "length=13 passed=yes unlisted=absent"))
		assert.Check(t, is.Contains(run.stderr(), "timed out after 1s"))
	})
}

// listen returns the address of a web server on the host's loopback.
func listen(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	assert.NilError(t, err)
	t.Cleanup(func() { listener.Close() })
	go http.Serve(listener, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})) //nolint:errcheck,gosec // it ends with the listener
	return listener.Addr().String()
}

// stepStatuses returns the statuses of the validate steps in the document of `run --json`.
func stepStatuses(t *testing.T, run *process) map[string]string {
	t.Helper()
	var document struct {
		Runs []struct {
			Steps []struct{ Stage, Name, Status string }
		}
	}
	assert.NilError(t, json.Unmarshal([]byte(run.stdout()), &document))
	statuses := map[string]string{}
	for _, step := range document.Runs[0].Steps {
		if step.Stage == "validate" {
			statuses[step.Name] = step.Status
		}
	}
	return statuses
}
