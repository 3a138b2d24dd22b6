package script

import (
	"os/exec"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

func TestScriptsGetTheirArgumentsUnchanged(t *testing.T) {
	arguments := []string{"a b", `it's "$HOME"`, "-n", "*", "", "é\nx"}
	short := `printf '<%s>' "$@"`
	long := "#" + strings.Repeat("x", 2*maxArgument) + "\n" + short
	for _, script := range []string{short, long} {
		for _, host := range []*runners.HostInfo{nil, {Bash: "bash"}} {
			argv := WithArguments(Argv(spec.Run{Script: script, Shell: "sh"}, host), "sh", script, arguments)
			output, err := exec.CommandContext(t.Context(), argv[0], argv[1:]...).Output()
			assert.NilError(t, err)
			assert.Equal(t, string(output), "<"+strings.Join(arguments, "><")+">")
		}
	}
}

func TestReads(t *testing.T) {
	for script, want := range map[string]Reading{
		`pytest "$@"`:                           ReadsAll,
		`pytest "${@:-tests}"`:                  ReadsAll,
		`for f; do sh "$f"; done`:               ReadsAll,
		`while [ $# != 0 ]; do $1; shift; done`: ReadsAll,
		`f() { pytest "$@"; }; f "$@"`:          ReadsAll,
		`pytest "$1"`:                           ReadsSome,
		`f() { pytest "$@"; }; f`:               ReadsNone,
		`echo '$@' $0 $# # "$@"`:                ReadsNone,
		`. venv/bin/activate; pytest`:           ReadsNone,
		`for f in a b; do sh "$f"; done`:        ReadsNone,
	} {
		assert.Equal(t, Reads("sh", script), want, script)
	}
	assert.Equal(t, Reads("powershell", "dotnet test @args"), ReadsAll)
	assert.Equal(t, Reads("powershell", "dotnet test # @args"), ReadsNone)
}
