package e2e

import (
	"strings"
	"testing"
	"unicode/utf16"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/e2e/testbed/sshd"
)

func TestShimPassesTheHostOn(t *testing.T) {
	t.Parallel()
	server := sshd.Start(t, sshd.Options{})
	f := newFixture(t, noEngine, "-- cuebox.cue --\nprofiles: e2e: validate: steps: who: run: \"echo I am $(id -un)\"")
	f.env = append(f.env, server.Env()...)
	f.write("Makefile", f.run(0, "shim").stdout())
	f.run(0, "shim", "--bin", f.path("bin"))
	program, there := testbed.Tool(t, "make"), "I am "+server.User+"$"

	f.exec("env", "HOST="+server.Alias, program, "e2e", "REPO=.").exits(0)
	assert.Equal(t, server.Connections(), 0)
	f.exec(program, "e2e", "REPO=.", "HOST="+server.Alias).exits(0).await(there)
	f.exec(program, "e2e", "REPO=.", "SANDBOXER_HOST="+server.Alias).exits(0).await(there)

	created := f.exec(f.path("bin", "sandboxer"), "create", "--input", "repo=.", "--host", server.Alias).exits(0)
	defer f.run(0, "down", created.await(`"sandbox_id": "(\w+)"`)[1])
	created.await(`"ssh": "` + server.Alias + `"`)
	created.await(`"remote_dir": "` + server.StateHome)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	const compose = "-- e2e/compose.yml --\nservices: {web: {image: 'nginx:${TAG}', environment: {WHO: '${WHO}'}, ports: ['8080:80']}}\n"
	files := map[string]string{
		"e2e/e2e.yml": "name: café\nhealth_checks:\n  - name: é\n    url: http://localhost:8080/\n    timeout: 30\n" +
			"test_command: |\n  echo é\n  true\nenv:\n  TAG: 1.20\n  WHO: Zoë\n",
		"cuebox.yaml": "profiles:\n  e2e:\n    extends: compose-e2e\n    env: {TAG: 1.20, WHO: Zoë}\n    validate:\n      steps:\n        test:\n          run: |\n            echo é\n            true\n",
		"e2e/.env":    "TAG=1.20\nWHO=\"Zoë\"\n",
	}
	for name, text := range files {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, noEngine, compose)
			if name == "e2e/.env" {
				f.write("e2e/e2e.yml", "test_command: pytest\n")
			}
			digest := func(content string) string {
				f.write(name, content)
				return f.run(0, "plan", "--json").await(`^  "digest": "(.*)"`)[1]
			}
			clean := digest(text)
			assert.Assert(t, digest(strings.ReplaceAll(text, "Zoë", "Zoe")) != clean, "the file is not read")
			windows := strings.ReplaceAll(text, "\n", "\r\n")
			for way, saved := range map[string]string{"BOM": "\ufeff" + text, "CRLF": windows, "UTF-16": inUTF16(windows)} {
				assert.Equal(t, digest(saved), clean, way)
			}
		})
	}
}

// inUTF16 returns text as Windows PowerShell writes it.
func inUTF16(text string) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		encoded = append(encoded, byte(unit), byte(unit>>8))
	}
	return string(encoded)
}
