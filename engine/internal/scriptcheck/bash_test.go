//go:build linux

package scriptcheck_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	"pgregory.net/rapid"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/engine/internal/scriptcheck"
)

// bench runs scripts in a real shell whose PATH holds the wrappers, and an rm that only logs.
type bench struct{ root, bin, log string }

func newBench(t testing.TB) bench {
	root := t.TempDir()
	b := bench{root, filepath.Join(root, "bin"), filepath.Join(root, "log")}
	assert.NilError(t, os.Mkdir(b.bin, 0o755))
	for tool := range strings.FieldsSeq("sh bash dash env xargs timeout nice nohup stdbuf flock find cat chmod") {
		assert.NilError(t, os.Symlink(testbed.Tool(t, tool), filepath.Join(b.bin, tool)))
	}
	assert.NilError(t, os.WriteFile(filepath.Join(b.bin, "rm"), []byte("#!/bin/sh\n: >'"+b.log+"'\n"), 0o755))
	assert.NilError(t, os.WriteFile(filepath.Join(b.bin, "ls"), []byte("#!/bin/sh\n"), 0o755))
	return b
}

func (b bench) runsRm(t testing.TB, shell, script string) bool {
	dir, err := os.MkdirTemp(b.root, "")
	assert.NilError(t, err)
	defer os.RemoveAll(dir)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, filepath.Join(b.bin, shell), "-c", script)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + b.bin, "HOME=" + dir}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	_, _ = cmd.CombinedOutput() // it waits for background children too; most scripts fail, and may
	return os.Remove(b.log) == nil
}

func TestTheRefusedScriptsDoRunRm(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	for _, script := range scripts(spellingsOfRm + disguisesOfRm) {
		assert.Check(t, b.runsRm(t, "bash", script), script)
	}
}

// No piece holds a slash, a loop without end or a call of a function, so that a script stays in
// its folder and ends by itself.
var (
	seeds = append(scripts(spellingsOfRm+disguisesOfRm), "rm", "echo rm", "ls", "echo a; ls")
	forms = scripts(`
		echo %
		echo '%'
		echo "%"
		echo $'%'
		echo ´%´
		echo "´%´"
		echo $(%)
		echo "$(%)"
		echo \%
		echo a #%
		echo a#%
		echo ${a:-%}
		echo "${a:-%}"
		echo "${a#%}"
		echo ${a:+'%'}
		echo $((%))
		[[ a =~ % ]]
		[[ a == % ]]
		[ % ]
		a='%'; echo $a
		a='%'; [ "$a" ]
		declare a='%'
		case a in %) ;; esac
		cat <<E⏎%⏎E
		cat <<'E'⏎%⏎E
		cat <<-E⏎%⏎E
		echo $(cat <<'E'⏎%⏎E⏎)
		cat <<<'%'
		sh -c '%'
		bash -c "%"
		env %
		command -v %
		timeout 9 %
		xargs echo %
		find . -name %
		ls; %
		(%)`)
	noise = append(strings.Split(scripts(`' ⏎ ´ " \ \⏎ # $ ( ) { } ; & | $( ${ $' ⏎E⏎ ⏎rm⏎ ;rm; $(rm) <( = ! \' \"`)[0], " "), " ", "\t")
)

func generatedScripts() *rapid.Generator[string] {
	return rapid.Custom(func(t *rapid.T) string {
		script := "rm"
		if rapid.Bool().Draw(t, "seeded") {
			script = rapid.SampledFrom(seeds).Filter(isBounded).Draw(t, "seed")
		}
		for range rapid.IntRange(1, 4).Draw(t, "changes") {
			if rapid.Bool().Draw(t, "wrap") {
				script = strings.Replace(rapid.SampledFrom(forms).Draw(t, "form"), "%", script, 1)
				continue
			}
			at := rapid.IntRange(0, len(script)).Draw(t, "at")
			script = script[:at] + rapid.SampledFrom(noise).Draw(t, "noise") + script[at:]
		}
		return script
	})
}

func isBounded(script string) bool {
	return !strings.Contains(script, "/") && !strings.Contains(script, "until") &&
		!strings.Contains(script, "for ((") && !strings.Contains(script, "() {")
}

// allowedRunsNoRm reports whether the script was allowed for any shell.
func (b bench) allowedRunsNoRm(t testing.TB, script string) (allowed bool) {
	for shell, dialect := range map[string]scriptcheck.Shell{"bash": scriptcheck.Bash, "dash": scriptcheck.Sh} {
		if len(scriptcheck.Check(denyRm, scriptcheck.Script{Shell: dialect, Text: script, Workspace: "/ws"}, nil)) == 0 {
			allowed = true
			assert.Check(t, !b.runsRm(t, shell, script), "%q was allowed, and %s ran rm", script, shell)
		}
	}
	return allowed
}

func TestWhatIsAllowedRunsNoDeniedCommand(t *testing.T) {
	t.Parallel()
	b, generator, allowed, distinct := newBench(t), generatedScripts(), 0, map[string]bool{}
	for seed := range 1200 {
		distinct[generator.Example(seed)] = true
	}
	for script := range distinct {
		if b.allowedRunsNoRm(t, script) {
			allowed++
		}
	}
	assert.Assert(t, allowed > 200, "only %d scripts were allowed, which proves little", allowed)
}

func FuzzWhatIsAllowedRunsNoDeniedCommand(f *testing.F) {
	b, generator := newBench(f), generatedScripts()
	f.Add(0)
	f.Fuzz(func(t *testing.T, seed int) { b.allowedRunsNoRm(t, generator.Example(seed)) })
}
