package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/rogpeppe/go-internal/txtar"
	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/e2e/testbed"
)

// TestScripts runs testdata/TOPIC/NAME.txtar as TestScripts/TOPIC/NAME/ENGINE.
func TestScripts(t *testing.T) {
	t.Parallel()
	for _, file := range glob("testdata/*/*.txtar") {
		t.Run(strings.TrimSuffix(strings.TrimPrefix(filepath.ToSlash(file), "testdata/"), ".txtar"), func(t *testing.T) {
			t.Parallel()
			archive, err := txtar.ParseFile(file)
			assert.NilError(t, err)
			for tool := range strings.FieldsSeq(header(archive, "tools", "")) {
				testbed.Tool(t, tool)
			}
			onEngines(t, header(archive, "engines", "none"), func(t *testing.T, engine testbed.Engine) {
				f := newFixture(t, engine, "")
				if constraints := strings.Fields(header(archive, "enforces", "")); len(constraints) > 0 {
					f.needsEnforced(constraints...)
				}
				runScript(t, f, file)
			})
		})
	}
}

func header(archive *txtar.Archive, name, fallback string) string {
	if match := regexp.MustCompile(`(?m)^# ` + name + `:(.*)$`).FindSubmatch(archive.Comment); match != nil {
		return string(match[1])
	}
	return fallback
}

func runScript(t *testing.T, f *fixture, file string) {
	examples, err := filepath.Abs("examples")
	assert.NilError(t, err)
	commands := &scriptCommands{fixture: f, started: map[string]*process{}}
	testscript.RunT(inPlace{t}, testscript.Params{
		Files:       []string{file},
		WorkdirRoot: f.scratch,
		Deadline:    time.Now().Add(3 * patience),
		Cmds:        commands.table(),
		Condition:   func(name string) (bool, error) { return engineCondition(f.engine, name) },
		Setup: func(env *testscript.Env) error {
			f.repo = env.WorkDir
			env.Vars = append(append(env.Vars, f.env...), "EXAMPLES="+examples)
			for _, variable := range os.Environ() {
				if strings.HasPrefix(variable, "CUEBOX_TEST_") {
					env.Vars = append(env.Vars, variable)
				}
			}
			return os.Remove(filepath.Join(env.WorkDir, ".tmp"))
		},
	})
}

func engineCondition(engine testbed.Engine, name string) (bool, error) {
	switch name {
	case "docker28", "docker", "podman", "podman4", "podman5", "rootless":
		return name == engine.Name || name == engine.Kind, nil
	case "kubernetes":
		return name == engine.Name, nil
	case "root":
		return os.Getuid() == 0 && !engine.Rootless, nil
	}
	return false, fmt.Errorf("unknown condition %q", name)
}

// inPlace makes testscript run a script in the test that it is given.
type inPlace struct{ *testing.T }

func (t inPlace) Run(_ string, script func(testscript.T)) { script(t) }
func (inPlace) Parallel()                                 {}
func (inPlace) Verbose() bool                             { return testing.Verbose() }
