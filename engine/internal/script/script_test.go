//go:build unix

package script_test

import (
	"os/exec"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/engine/internal/script"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// long is more than one argument can hold.
var long = strings.Repeat("# éééééé\n", 20_000)

type scriptTest struct {
	script string
	exit   int
	// output is a regular expression.
	output string
}

func (test scriptTest) check(t *testing.T, shell string, host *runners.HostInfo) {
	t.Helper()
	args := script.Argv(spec.Run{Script: test.script, Shell: shell}, host)
	command := exec.CommandContext(t.Context(), args[0], args[1:]...)
	output, _ := command.CombinedOutput()
	assert.Check(t, cmp.Equal(command.ProcessState.ExitCode(), test.exit), "%.80s", test.script)
	assert.Check(t, cmp.Regexp(test.output, string(output)), "%.80s", test.script)
}

func TestAScriptStopsAtItsFirstFailure(t *testing.T) {
	bash := testbed.Tool(t, "bash")
	for name, host := range map[string]*runners.HostInfo{"bash": {Bash: bash}, "sh": {Sh: "/bin/sh"}, "container": nil} {
		t.Run(name, func(t *testing.T) {
			for _, test := range []scriptTest{
				{`echo "it's" '$1' $#`, 0, `^it's \$1 0\n$`},
				{"(exit 3)\necho on", 3, `^$`},
				{"(exit 4) | cat\necho on", 4, `^$`},
				{"true\n\nno-such-program", 127, `\b3: no-such-program`},
				{"echo start $#\n" + long + "echo é; (exit 4) | cat\necho on", 4, `^start 0\né\n$`},
				{long + "no-such-program", 127, `\b20001: .*no-such-program`},
			} {
				test.check(t, "sh", host)
			}
		})
	}
}

func TestAShellWithoutPipefailWarnsOnlyOfPipelines(t *testing.T) {
	// Newer versions of dash have pipefail, so this one is made to lack it.
	old := func(text string) string {
		args := script.Argv(spec.Run{Script: text}, nil)
		command := exec.CommandContext(t.Context(), args[0], args[1], strings.ReplaceAll(args[2], "-o pipefail", "-o lacking"), args[3], args[4])
		command.Env = []string{"PATH=" + t.TempDir()}
		output, _ := command.CombinedOutput()
		return string(output)
	}
	assert.Equal(t, old("echo 'a | b' || true; false; echo on"), "a | b\n")
	assert.Assert(t, cmp.Regexp(`^cuebox: warning: .*pipefail.*\na\n$`, old("true | echo a")))
}

func TestPowerShell(t *testing.T) {
	host := &runners.HostInfo{PowerShell: testbed.Tool(t, "pwsh")}
	for name, test := range map[string]scriptTest{
		"text":    {"param()\n'é “x” \"y\"'\n[pscustomobject]@{Name = 'row'}", 0, `(?s)^é “x” "y"\n\s*Name\n----\nrow\s*$`},
		"program": {"sh -c 'echo oops >&2; exit 3'\n'on'", 3, `^oops\nline 1: .*3.*\n$`},
		"cmdlet":  {"'a'\nGet-Item /no/such/file\n'on'", 1, `^a\nline 2: Cannot find path.*\n$`},
		"exit":    {"'a'\nexit 7", 7, `^a\n$`},
		"long":    {long + "'é'; exit 7", 7, `^é\n$`},
		"syntax":  {"'a'\nif (", 1, `^At line:2`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test.check(t, "powershell", host)
		})
	}
}
