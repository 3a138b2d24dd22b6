package fakewsl

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"testing"

	"gotest.tools/v3/assert"
)

// programs holds wsl.exe for each system, built when a test first needs it.
var programs = map[string]func() ([]byte, error){
	"linux":   sync.OnceValues(func() ([]byte, error) { return build("linux") }),
	"windows": sync.OnceValues(func() ([]byte, error) { return build("windows") }),
}

func build(goos string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "fakewsl")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	_, source, _, _ := runtime.Caller(0)
	program := filepath.Join(dir, "wsl.exe")
	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s", "-o", program, "./wsl")
	cmd.Dir, cmd.Env = filepath.Dir(source), append(os.Environ(), "GOOS="+goos, "CGO_ENABLED=0", "GOFLAGS=")
	if output, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("build wsl.exe: %w\n%s", err, output)
	}
	return os.ReadFile(program)
}

// writeProgram lets no test fork meanwhile: the child would hold the file open, and it could not be run.
func writeProgram(t testing.TB, path string, content []byte) {
	t.Helper()
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	assert.NilError(t, os.WriteFile(path, content, 0o700))
}
