package e2e

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"gotest.tools/v3/assert"
)

// patience bounds every wait. It is long because a loaded machine must not fail a test.
const patience = 3 * time.Minute

// The builds of cuebox, each made when a test first needs it.
var (
	binary      func() (string, error) // with the race detector, if the tests have it
	plainBinary func() (string, error)
)

func TestMain(m *testing.M) {
	// A test mostly waits for an engine, so there is room for two on each core.
	_ = flag.Set("test.parallel", strconv.Itoa(2*runtime.GOMAXPROCS(0)))
	dir, err := os.MkdirTemp("", "cuebox-bin")
	if err == nil {
		err = os.Chmod(dir, 0o755)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(dir)
	plainBinary = sync.OnceValues(func() (string, error) { return build(filepath.Join(dir, "plain"), "-race=false") })
	binary = plainBinary
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		binary = sync.OnceValues(func() (string, error) { return build(filepath.Join(dir, "race"), "-race") })
	}
	m.Run()
}

func build(dir, race string) (string, error) {
	if prebuilt := os.Getenv("CUEBOX_TEST_BINARY"); prebuilt != "" {
		return prebuilt, nil
	}
	// go test forgets a cached result only when something changes that the test itself has read.
	for _, sources := range []string{"cmd", "engine", "runners", "schema", "spec"} {
		if err := filepath.WalkDir("../"+sources, func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
			return "", err
		}
	}
	path := filepath.Join(dir, "cuebox")
	if output, err := exec.Command("go", "build", race, "-buildvcs=false", "-ldflags=-w", "-o", path, "../cmd/cuebox").CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, output)
	}
	return path, nil
}

// eventually waits until check returns no error.
func eventually(t testing.TB, check func() error) {
	t.Helper()
	assert.NilError(t, retry(check))
}

func retry(check func() error) error {
	deadline := time.Now().Add(patience)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		if err := check(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}
