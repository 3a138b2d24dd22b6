// Package wine runs Windows builds under Wine.
package wine

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/e2e/testbed"
)

const patience = 6 * time.Minute

// Go's runtime needs ProcessPrng, which Wine 8 lacks.
const processPrng = `
#include <windows.h>
BOOLEAN NTAPI SystemFunction036(PVOID, ULONG);
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T size) { return SystemFunction036(data, size); }
`

// Wine 8 refuses the call behind os.RemoveAll and os.Root.Remove with a status that Go does not
// expect. This file, added to a program, turns on Go's path for older versions of Windows.
const olderDelete = `package %s

import _ "unsafe"

//go:linkname olderDelete internal/syscall/windows.TestDeleteatFallback
var olderDelete bool

func init() { olderDelete = true }
`

// Prefix is the folder of a Windows installation. Tests share it, since it is slow to make.
type Prefix string

// Open returns the prefix in the user's cache folder, and makes it if need be.
func Open(t testing.TB) Prefix {
	t.Helper()
	testbed.Tool(t, "wine")
	compiler := testbed.Tool(t, "x86_64-w64-mingw32-gcc")
	cache, err := os.UserCacheDir()
	assert.NilError(t, err)
	p := Prefix(filepath.Join(cache, "cuebox-test-wine"))
	assert.NilError(t, os.MkdirAll(string(p), 0o700))
	lock := flock.New(filepath.Join(string(p), "lock"))
	assert.NilError(t, lock.Lock())
	defer lock.Close()

	library := filepath.Join(p.DriveC(), "windows/system32/bcryptprimitives.dll")
	if _, err := os.Stat(library); err != nil {
		output, err := p.Run(t, nil, "wineboot", "--init")
		assert.NilError(t, err, output)
		build := exec.Command(compiler, "-shared", "-o", library, "-xc", "-", "-ladvapi32")
		build.Stdin = strings.NewReader(processPrng)
		message, err := build.CombinedOutput()
		assert.NilError(t, err, "%s", message)
	}
	return p
}

// DriveC returns the folder that Windows programs see as C:\.
func (p Prefix) DriveC() string { return filepath.Join(string(p), "drive_c") }

// Path returns the name by which Windows programs know a file of this machine.
func Path(path string) string { return "Z:" + strings.ReplaceAll(path, "/", `\`) }

// Env returns the variables with which wine uses the prefix, quietly and with no display.
func (p Prefix) Env() []string {
	return []string{
		"WINEPREFIX=" + string(p), "WINEDEBUG=-all", "WINEDLLOVERRIDES=mscoree,mshtml=", "DISPLAY=", "LC_ALL=C.UTF-8",
		// Debian's Wine looks for the prefix's server there, and would start a second one.
		"TMPDIR=" + os.TempDir(),
	}
}

// Command returns the command line that runs a Windows program. Debian's Wine has no preloader, so a heap at a
// random address would cover, in about one start of 2,000, the page that Windows keeps at 0x7ffe0000.
func Command(args ...string) (name string, rest []string) {
	return "setarch", append([]string{"--addr-no-randomize", "wine"}, args...)
}

// Run runs a Windows program, with env added to the environment, and returns all its output.
func (p Prefix) Run(t testing.TB, env []string, args ...string) (string, error) {
	t.Helper()
	// A pipe would be held open by the services that Wine starts.
	log, err := os.CreateTemp(t.TempDir(), "output")
	assert.NilError(t, err)
	defer log.Close()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	name, args := Command(args...)
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env = slices.Concat(os.Environ(), p.Env(), env)
	cmd.Stdout, cmd.Stderr = log, log
	runErr := cmd.Run()
	output, err := os.ReadFile(log.Name())
	assert.NilError(t, err)
	return string(output), runErr
}

// Test builds the tests of the package in the working folder for Windows, and runs them.
// Each of required must be among those that pass.
func (p Prefix) Test(t testing.TB, env []string, required ...string) {
	t.Helper()
	dir, err := os.Getwd()
	assert.NilError(t, err)
	program := compile(t, dir, "older_delete_test.go", filepath.Base(dir)+"_test", "test", "-c", "-vet=off")
	output, err := p.Run(t, env, program, "-test.v", "-test.timeout=5m")
	assert.NilError(t, err, output)
	for _, name := range required {
		assert.Check(t, strings.Contains(output, "--- PASS: "+name+" "), "%s did not run:\n%s", name, output)
	}
}

// Build builds the main package in dir for Windows, and returns the program.
func Build(t testing.TB, dir string) string {
	t.Helper()
	dir, err := filepath.Abs(dir)
	assert.NilError(t, err)
	return compile(t, dir, "older_delete.go", "main", "build", "-buildvcs=false")
}

// compile runs a go command in dir, as if that held [olderDelete] as a file of the package pkg.
func compile(t testing.TB, dir, file, pkg string, args ...string) string {
	t.Helper()
	out := t.TempDir()
	source, overlay, program := filepath.Join(out, "source.go"), filepath.Join(out, "overlay.json"), filepath.Join(out, filepath.Base(dir)+".exe")
	assert.NilError(t, os.WriteFile(source, fmt.Appendf(nil, olderDelete, pkg), 0o600))
	assert.NilError(t, os.WriteFile(overlay, fmt.Appendf(nil, `{"Replace": {%q: %q}}`, filepath.Join(dir, file), source), 0o600))
	build := exec.Command("go", append(args, "-o", program, "-ldflags=-w -checklinkname=0", "-overlay", overlay)...)
	build.Dir, build.Env = dir, append(os.Environ(), "GOOS=windows", "GOARCH=amd64", "CGO_ENABLED=0", "GOFLAGS=")
	message, err := build.CombinedOutput()
	assert.NilError(t, err, "%s", message)
	return program
}

// Boot keeps Wine's services up while the test lasts. Otherwise the next program
// would start them, and they would inherit its pipes and its environment.
func (p Prefix) Boot(t testing.TB) {
	t.Helper()
	name, args := Command("cmd")
	shell := exec.Command(name, args...)
	shell.Env = append(os.Environ(), p.Env()...)
	input, err := shell.StdinPipe()
	assert.NilError(t, err)
	output, err := shell.StdoutPipe()
	assert.NilError(t, err)
	assert.NilError(t, shell.Start())
	stop := func() { _ = shell.Process.Kill() }
	t.Cleanup(func() {
		input.Close()
		stop()
		_ = shell.Wait()
	})
	defer time.AfterFunc(patience, func() { output.Close() }).Stop()
	_, err = bufio.NewReader(output).ReadString('>')
	assert.NilError(t, err, "cmd shows no prompt")
}
