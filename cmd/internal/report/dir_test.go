package report

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/engine/event"
)

func TestWriteDir(t *testing.T) {
	state, dir := t.TempDir(), filepath.Join(t.TempDir(), "new", "report")
	r := failedRun()
	r.Outcomes[10].Log = filepath.Join(state, "removed")
	r.Outcomes[11].Log = writeFile(t, filepath.Join(state, "api"), strings.Repeat("early\n", htmlTail)+"the end")
	r.Services[0].Log = writeFile(t, filepath.Join(state, "db"), "db is up")
	r.Artifacts = filepath.Join(state, "artifacts")
	writeFile(t, filepath.Join(r.Artifacts, "shots", "a #1.png"), "picture")
	_ = os.Symlink(r.Services[0].Log, filepath.Join(r.Artifacts, "link")) // Windows may refuse.
	assert.NilError(t, WriteDir(dir, []event.Result{passedRun(), r, r}))

	var document jsonDocument
	assert.NilError(t, json.Unmarshal([]byte(readFile(t, dir, "result.json")), &document))
	run := document.Runs[2]
	assert.Equal(t, run.Steps[0].Log, "")
	assert.Equal(t, run.Steps[1].Log, "logs/e2e-2/step-api.log")
	assert.Equal(t, readFile(t, dir, run.Steps[1].Log), readFile(t, state, "api"))
	assert.Equal(t, readFile(t, dir, run.Services[0].Log), "db is up")
	assert.Equal(t, readFile(t, dir, run.Artifacts, "shots", "a #1.png"), "picture")
	assert.Assert(t, cmp.Contains(readFile(t, dir, "junit.xml"), `failures="2"`))
	_, err := os.Lstat(filepath.Join(dir, run.Artifacts, "link"))
	assert.ErrorIs(t, err, os.ErrNotExist)

	page := readFile(t, dir, "index.html")
	assert.Assert(t, len(page) < 3*htmlTail)
	for _, want := range []string{
		"1 of 3 runs passed", "the end</pre>", "db is up", `href="artifacts/e2e/shots/a%20%231.png"`, `href="#run2-op11"`, `id="run2-op11"`,
		`class="bar critical" style="left: 65.07%; width: 29.45%"`,
	} {
		assert.Assert(t, strings.Contains(page, want), want)
	}
	assert.Assert(t, strings.Index(page, "step api failed") < strings.Index(page, "Timeline"), "the failure comes first")
}

func TestHostileTextStaysTextInAReport(t *testing.T) {
	dir := t.TempDir()
	r := hostileRun()
	r.Profile = "../../up"
	r.Outcomes[0].Log = writeFile(t, filepath.Join(t.TempDir(), "log"), hostile)
	assert.NilError(t, WriteDir(dir, []event.Result{r, hostileRun()}))
	page := readFile(t, dir, "index.html")
	assert.Assert(t, !strings.Contains(page, "<script") && !strings.ContainsAny(page, "\x00\x1b\u202e"))
	assert.Assert(t, strings.Contains(page, "&lt;script&gt;"))
	logs, err := os.ReadDir(filepath.Join(dir, "logs", "up"))
	assert.NilError(t, err)
	assert.Equal(t, len(logs), 1)
}
