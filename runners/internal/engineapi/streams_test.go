package engineapi

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/runners"
)

func TestAnArchiveThatBreaksOffIsAnError(t *testing.T) {
	var whole, copied bytes.Buffer
	archive := tar.NewWriter(&whole)
	assert.NilError(t, archive.WriteHeader(&tar.Header{Name: "file", Size: 1}))
	_, err := archive.Write([]byte("x"))
	assert.NilError(t, err)
	assert.NilError(t, archive.Close())
	for size := range whole.Len() {
		assert.Assert(t, CopyArchive(io.Discard, bytes.NewReader(whole.Bytes()[:size])) != nil, "cut at %d", size)
	}
	assert.NilError(t, CopyArchive(&copied, bytes.NewReader(whole.Bytes())))
	assert.DeepEqual(t, copied.Bytes(), whole.Bytes())
}

func TestAFrameThatBreaksOffIsAnError(t *testing.T) {
	const frame = "\x01\x00\x00\x00\x00\x00\x00\x02hi"
	for size := 1; size < len(frame); size++ {
		assert.ErrorIs(t, CopyOutput(strings.NewReader(frame[:size]), true, nil, nil), io.ErrUnexpectedEOF)
	}
}

func TestReadPullSumsLayersAndFindsTheError(t *testing.T) {
	var last runners.Progress
	_, err := readPull(strings.NewReader(`
		{"id": "a", "status": "Downloading", "progressDetail": {"current": 1, "total": 10}}
		{"id": "b", "status": "Downloading", "progressDetail": {"current": 2, "total": 20}}
		{"id": "a", "status": "Download complete"}
		{"errorDetail": {"message": "disk full"}}`), func(p runners.Progress) { last = p })
	assert.Error(t, err, "disk full")
	assert.Equal(t, last, runners.Progress{Status: "Download complete", Done: 12, Total: 30})
}

func TestAFailedStartIsJudgedByItsCauseAndNotByTheProgramsName(t *testing.T) {
	const runc = "OCI runtime exec failed: exec failed: unable to start container process: "
	for complaint, want := range map[string]int{
		runc + `exec: "./stopped.sh": stat ./stopped.sh: no such file or directory: unknown`: 127,
		runc + `exec: "./test-chdir": permission denied: unknown`:                            126,
		"crun: executable file `is-stopped` not found in $PATH: No such file or directory":   127,
	} {
		status, err := ExecStatus{StartFailure: complaint}.outcome()
		assert.Check(t, err == nil && status == want, "%s: %d, %v", complaint, status, err)
	}
	for complaint, notRunning := range map[string]bool{
		"OCI runtime exec failed: exec failed: cannot exec in a stopped container: unknown":     true,
		"OCI runtime exec failed: exec failed: cannot exec a container that has stopped":        true,
		"cannot exec in a stopped state: unknown":                                               true,
		"crun: the container `c` is not running: OCI runtime error":                             true,
		runc + `chdir to cwd ("/missing") set in config.json failed: no such file or directory`: false,
		"crun: chdir: No such file or directory":                                                false,
	} {
		_, err := ExecStatus{StartFailure: complaint}.outcome()
		assert.Check(t, err != nil && errors.Is(err, runners.ErrNotRunning) == notRunning, "%s: %v", complaint, err)
	}
}
