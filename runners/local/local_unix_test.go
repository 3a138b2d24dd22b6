//go:build unix

package local_test

import (
	"crypto/rand"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/hostwide"
)

func TestLockFollowsNoLink(t *testing.T) {
	name, target := rand.Text(), filepath.Join(t.TempDir(), "target")
	assert.NilError(t, os.Symlink(target, hostwide.LockPath(name)))
	defer os.Remove(hostwide.LockPath(name))
	_, err := open(t, t.TempDir()).Lock(t.Context(), name)
	assert.ErrorContains(t, err, "is a symbolic link")
	_, err = os.Stat(target)
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestLockFileIsReadableByAllAndRemoved(t *testing.T) {
	name := rand.Text()
	lock, err := open(t, t.TempDir()).Lock(t.Context(), name)
	assert.NilError(t, err)
	info, err := os.Stat(hostwide.LockPath(name))
	assert.NilError(t, err)
	assert.Equal(t, info.Mode(), os.FileMode(0o444))
	assert.NilError(t, lock.Close())
	_, err = os.Stat(hostwide.LockPath(name))
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestClearSurvivesDamagedLedger(t *testing.T) {
	stateDir := t.TempDir()
	host := open(t, stateDir)
	ledger := filepath.Join(stateDir, "processes", hostwide.FileName("box"))
	assert.NilError(t, os.Mkdir(filepath.Dir(ledger), 0o700))
	assert.NilError(t, os.WriteFile(ledger, []byte(`{"format":1,"tok`), 0o600))
	process, err := host.Start(t.Context(), runners.Command{Sandbox: "box", Args: []string{"sleep", "60"}, Env: host.Info().Env})
	assert.NilError(t, err)
	assert.NilError(t, host.Clear(t.Context(), "box"))
	status, err := process.Wait()
	assert.NilError(t, err)
	assert.Equal(t, status, 137)
	_, err = os.Stat(ledger)
	assert.ErrorIs(t, err, os.ErrNotExist)
}

// A sandbox that one release kept, every later one can clear.
func TestALedgerOfFormat1StillFindsItsProcesses(t *testing.T) {
	stateDir := t.TempDir()
	assert.NilError(t, os.CopyFS(stateDir, os.DirFS(filepath.Join("testdata", "format1"))))
	kept := exec.CommandContext(t.Context(), "sleep", "60")
	kept.Env = []string{"CUEBOX_PROCESS=2305843009213694976"}
	kept.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // as cuebox starts it: its whole session is killed
	assert.NilError(t, kept.Start())
	assert.NilError(t, open(t, stateDir).Clear(t.Context(), "box"))
	assert.ErrorContains(t, kept.Wait(), "killed")
}

func BenchmarkStep(b *testing.B) {
	host := open(b, b.TempDir())
	b.Run("shell", func(b *testing.B) {
		for b.Loop() {
			assert.NilError(b, exec.Command("/bin/sh", "-c", ":").Run())
		}
	})
	b.Run("host", func(b *testing.B) {
		for b.Loop() {
			process, err := host.Start(b.Context(), runners.Command{
				Args: []string{"/bin/sh", "-c", ":"}, Streams: runners.Streams{Stdout: io.Discard, Stderr: io.Discard},
			})
			assert.NilError(b, err)
			_, err = process.Wait()
			assert.NilError(b, err)
		}
	})
}
