package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/e2e/testbed/fakewsl"
	"github.com/cuebox/cuebox/e2e/testbed/wine"
)

// windows is a user of the Windows build, under Wine.
type windows struct {
	*fixture
	program string
}

func (w windows) start(args ...string) *process {
	w.t.Helper()
	name, args := wine.Command(append([]string{w.program}, args...)...)
	return w.exec(name, args...)
}

func (w windows) run(status int, args ...string) *process {
	w.t.Helper()
	return w.start(args...).exits(status)
}

func TestWindowsBuild(t *testing.T) {
	t.Parallel()
	prefix := wine.Open(t)
	program := wine.Build(t, "../cmd/cuebox")
	prefix.Boot(t)
	user := func(t *testing.T, far testbed.Engine) windows {
		t.Helper()
		f := newClient(t, far, "", prefix.Env()...)
		f.repo = f.path("my größe & co")
		assert.NilError(t, os.Mkdir(f.repo, 0o755))
		f.env = append(f.env, "CUEBOX_STATE_DIR="+wine.Path(f.path("state")))
		return windows{f, program}
	}
	for name, test := range map[string]func(*testing.T, windows){"local": windowsRunsLocally, "locks": windowsTakesTurns} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, user(t, noEngine))
		})
	}
	t.Run("wsl2", func(t *testing.T) {
		t.Parallel()
		engine := engineNamed(t, "docker")
		wsl := newDistro(t, "windows", engine)
		wsl.Set(t, fakewsl.Machine{
			Old: true, Distros: []fakewsl.Distro{{Name: "Ubuntu", Version: 2}}, Env: loginEnv(engine), Drives: map[string]string{"Z": "/"},
		})
		w := user(t, engine)
		w.env = append(w.env, "WINEPATH="+wine.Path(wsl.Dir))
		windowsRunsInDistro(t, w)
	})
}

// notepad returns text as Notepad saves it.
func notepad(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }

func windowsRunsLocally(t *testing.T, w windows) {
	w.write("cuebox.cue", notepad("profiles: e2e: {\n\tvalidate: steps: copy: run: 7\n}\n"))
	w.run(2, "check").await(`cuebox.cue:2`)

	w.write("sub folder/data.txt", "from the checkout\n")
	w.write("cuebox.cue", notepad(`profiles: e2e: {
	validate: steps: copy: {dir: "sub folder", run: ["cmd", "/c", "copy", "data.txt", "report.txt"]}
	teardown: artifacts: ["**/report.txt"]
}
`))
	result := w.run(0, "run", wine.Path(w.repo), "--json").stdout()
	artifacts, err := jsonAt(result, "runs.0.artifacts")
	assert.NilError(t, err)
	assert.Check(t, is.Equal(w.read(fromWine(artifacts)+"/sub folder/report.txt"), "from the checkout\n"))
	assert.Check(t, is.Len(glob(filepath.Join(w.repo, "*", "report.txt")), 0))

	// cuebox repeats a command that it does not know, which shows what reached it.
	const awkward = `a "b" \\c\" %PATH% & ü\`
	output := w.run(1, "run", "--", wine.Path(w.program), awkward).output()
	assert.Check(t, is.Contains(output, fmt.Sprintf("unknown command %q", awkward)))

	id := strings.TrimSpace(w.run(0, "up").stdout())
	w.run(0, "exec", id, "--", "cmd", "/c", "copy", `sub folder\data.txt`, `sub folder\new.txt`)
	w.run(0, "apply", id).await(`sub folder/new.txt`)
	assert.Check(t, is.Equal(w.read("sub folder/new.txt"), "from the checkout\n"))
	w.run(0, "down", id)
}

func fromWine(path string) string { return strings.ReplaceAll(path[len("Z:"):], `\`, "/") }

func windowsTakesTurns(t *testing.T, w windows) {
	w.write("idle.bat", notepad("\n@echo testing\n@ping -n 600 127.0.0.1 >nul\n"))
	w.write("cuebox.yaml", "profiles: {e2e: {provision: {processes: {idle: {run: [./idle.bat], port: "+freePort(t)+"}}}}}")
	first := w.start("run", "--", "./idle.bat")
	first.await(`testing\s*$`)
	second := w.start("run", "--", "cmd", "/c", "exit", "0")
	second.await(`waiting for its turn`)
	first.signal(os.Kill)
	second.exits(0)
}

func windowsRunsInDistro(t *testing.T, w windows) {
	w.write("site/index.html", "served from Windows\n")
	w.write("compose.yaml", notepad(`services:
  web: {image: busybox, command: [httpd, -f, -h, /site], ports: ["80"], volumes: ['.\site:/site']}
`))
	w.write("cuebox.yaml", notepad(`profiles:
  e2e:
    extends: compose-e2e
    runners: [wsl2]
    validate:
      steps:
        fetch:
          run: |
            curl -fsS http://$CUEBOX_ADDR_WEB_80/ >"site/größe 1.txt"
            echo "in $PWD."
`))
	w.run(0, "doctor", "--runner", "wsl2").await(`^wsl2 +ok`)
	for strategy, place := range map[string]string{"copy_on_write": `/cuebox/remote/.*`, "none": `/my größe & co`} {
		args := []string{"run", "--set", "workspace.strategy=" + strategy}
		if strategy != "none" {
			args = append(args, "--apply")
		}
		w.run(0, args...).await(`in .*` + place + `\.\s*$`)
		assert.Check(t, is.Equal(w.read("site/größe 1.txt"), "served from Windows\n"), strategy)
		assert.NilError(t, os.Remove(w.abs("site/größe 1.txt")))
	}
}
