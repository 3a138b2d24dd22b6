package coretest

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/memrunner"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// writerFunc cannot be compared with ==.
type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
func (writerFunc) Close() error                  { return nil }

func TestExecGivesInputToACommandInTheProfilesImageOrSaysWhyNot(t *testing.T) {
	simulate(t, idleDB+"image: busybox\nconstraints: {force_docker: true}", func(t *testing.T, w *world) {
		id := w.up()
		var stdout, stderr strings.Builder
		exec := func(args ...string) error {
			stdout.Reset()
			stderr.Reset()
			streams := runners.Streams{Stdin: strings.NewReader("input"), Stdout: &stdout, Stderr: &stderr}
			_, err := w.engine().Exec(t.Context(), id, engine.Exec{Run: spec.Run{Args: args}, Streams: streams})
			return err
		}
		assert.NilError(t, exec("cat"))
		assert.Equal(t, stdout.String(), "input")

		mend := w.fail("Start", "_warm")
		assert.ErrorContains(t, exec("cat"), memrunner.ErrInjected.Error())
		mend()

		w.place.Inject(memrunner.Fault{Call: memrunner.Call{Method: "Start", Subject: "_warm"}, Err: runners.ErrNoProgram})
		assert.NilError(t, exec("cat", "/missing"))
		assert.Check(t, is.Equal(stdout.String(), ""))
		assert.Check(t, is.Regexp("has no /bin/sh, so the command gets no input\ncat: .*/missing", stderr.String()))
		assert.NilError(t, w.down(id))
	})
}

func TestAnyWriterWillDoUnderMaxOutput(t *testing.T) {
	simulate(t, idleDB+"constraints: {max_output: 1kB}", func(t *testing.T, w *world) {
		id := w.up()
		var output strings.Builder
		for _, writer := range []io.Writer{nil, writerFunc(output.Write)} {
			streams := runners.Streams{Stdout: writer, Stderr: writer}
			_, err := w.engine().Exec(t.Context(), id, engine.Exec{Run: spec.Run{Shell: "sh", Script: "echo a; echo b >&2"}, Streams: streams})
			assert.NilError(t, err)
		}
		assert.Equal(t, output.String(), "a\nb\n")
		assert.NilError(t, w.down(id))
	})
}

func TestLogsAreReadFromALiveSandboxAndFromOneThatIsGone(t *testing.T) {
	simulate(t, `
provision:
	compose: {services: {db: {image: busybox, command: [sh, -c, "echo from db; sleep inf"]}}}
	processes: {web: {run: "echo from web; sleep inf"}}`, func(t *testing.T, w *world) {
		id := w.up()
		for range 2 {
			var output strings.Builder
			assert.NilError(t, w.engine().Logs(t.Context(), id, engine.Logs{Open: func(string) io.WriteCloser { return writerFunc(output.Write) }}))
			assert.Equal(t, output.String(), "from db\nfrom web\n")
			assert.ErrorContains(t, w.engine().Logs(t.Context(), id, engine.Logs{}), "Logs.Open")
			assert.NilError(t, w.down(id))
		}
	})
}

func TestAnExpiredSandboxRunsNothingUntilItIsExtended(t *testing.T) {
	simulate(t, idleDB+"constraints: {ttl: 1h, max_ttl: 3h}", func(t *testing.T, w *world) {
		id := w.up()
		time.Sleep(90 * time.Minute)
		_, _, err := w.exec(id, "db", "true")
		assert.ErrorContains(t, err, "cuebox extend "+id)
		_, err = w.engine().Extend(t.Context(), id, 2*time.Hour)
		assert.ErrorContains(t, err, "may live at most 3h0m0s in total")
		_, err = w.engine().Extend(t.Context(), id, time.Hour)
		assert.NilError(t, err)
		exit, output, err := w.exec(id, "db", "echo awake; exit 5")
		assert.Check(t, exit == 5 && output == "awake\n" && err == nil, "%d %q %v", exit, output, err)
		assert.NilError(t, w.down(id))
	})
}

func TestRollbackUndoesAnApplyAndThenTheSandboxsChanges(t *testing.T) {
	simulate(t, idleDB, func(t *testing.T, w *world) {
		w.write("file", "old\n")
		id := w.up()
		_, _, err := w.exec(id, "", "echo changed > file")
		assert.NilError(t, err)
		_, err = w.engine().Apply(t.Context(), id, engine.ApplyOptions{})
		assert.NilError(t, err)
		assert.Equal(t, w.read(w.dir, "file"), "changed\n")
		for _, inSandbox := range []string{"changed\n", "old\n"} {
			_, err := w.engine().Rollback(t.Context(), id)
			assert.NilError(t, err)
			assert.Equal(t, w.read(w.dir, "file"), "old\n")
			_, output, err := w.exec(id, "", "cat file")
			assert.NilError(t, err)
			assert.Equal(t, output, inSandbox)
		}
		assert.NilError(t, w.down(id))
	})
}

func TestASnapshotBringsBackVolumesAndFiles(t *testing.T) {
	simulate(t, "provision: {compose: {files: [compose.yaml]}}", func(t *testing.T, w *world) {
		w.write("compose.yaml", `{services: {db: {image: busybox, volumes: ["data:/data", ".:/work"]}}, volumes: {data: {}}}`)
		id := w.up()
		_, _, err := w.exec(id, "db", "echo row > /data/table; echo note > /work/file")
		assert.NilError(t, err)
		snapshot, err := w.engine().Snapshot(t.Context(), id)
		assert.NilError(t, err)
		assert.NilError(t, w.down(id))

		result, err := w.engine().Restore(t.Context(), snapshot.ID, w.options)
		assert.NilError(t, err)
		expect(t, result, event.Passed)
		_, output, err := w.exec(result.SandboxID, "db", "cat /data/table; cat /work/file")
		assert.NilError(t, err)
		assert.Equal(t, output, "row\nnote\n")
		assert.NilError(t, w.down(result.SandboxID))
	})
}

func TestAWorkspaceWhoseChangesCannotBeToldIsSavedWhole(t *testing.T) {
	simulate(t, idleDB, func(t *testing.T, w *world) {
		id := w.up()
		_, _, err := w.exec(id, "", "echo my work > file")
		assert.NilError(t, err)
		sandbox, err := w.engine().Sandbox(id)
		assert.NilError(t, err)
		assert.NilError(t, os.WriteFile(filepath.Join(sandbox.Workspace, "..", "workspace.json"), []byte("{"), 0o600))
		assert.NilError(t, w.down(id))
		sandbox, err = w.engine().Sandbox(id)
		assert.NilError(t, err)
		assert.Equal(t, w.read(sandbox.Patch, "file"), "my work\n")
	})
}

func TestWhatCannotBeMaskedIsNotShown(t *testing.T) {
	simulate(t, idleDB+"secrets: {TOKEN: {env: TOKEN}}", func(t *testing.T, w *world) {
		w.config.Environ = []string{"TOKEN=hunter2-hunter2"}
		id := w.up()
		_, output, err := w.exec(id, "db", "echo $TOKEN")
		assert.NilError(t, err)
		assert.Equal(t, output, "***\n")

		w.config.Environ = nil
		_, _, err = w.exec(id, "db", "echo $TOKEN")
		assert.ErrorContains(t, err, "it cannot be masked")
		assert.NilError(t, w.down(id))
		assert.Check(t, is.Contains(w.noticed(), "logs are not saved anew"))
	})
}

func TestAKeptSandboxIsReadyOnlyWhileItsServicesRun(t *testing.T) {
	simulate(t, `
provision:
	compose:
		services:
			db: {image: busybox, command: [sh, -c, "sleep 600; exit 3"]}
			job: {image: busybox, command: ["true"]}
	processes: {web: {run: "httpd -p $PORT & sleep 600; exit 0"}}
	ready: {web: {tcp: web}}`, func(t *testing.T, w *world) {
		id := w.up()
		look := func() string {
			sandbox, err := w.engine().Sandbox(id)
			assert.NilError(t, err)
			sandbox = w.engine().Verify(t.Context(), []engine.Sandbox{sandbox})[0]
			return sandbox.State + ": " + sandbox.Problem
		}
		assert.Check(t, is.Equal(look(), "ready: "))
		time.Sleep(time.Hour)
		assert.Check(t, is.Regexp("^failed: service db exited with status 3; .*process web does not answer", look()))
		w.place.SetUnreachable(true)
		assert.Check(t, is.Regexp("^unknown: .*unreachable", look()))
		w.place.SetUnreachable(false)
		assert.NilError(t, w.down(id))
	})
}
