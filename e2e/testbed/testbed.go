package testbed

import (
	"os"
	"os/exec"
	"testing"
)

// Images that every engine of the testbed holds. All are stand-ins made from Debian's packages.
const (
	Busybox  = "docker.io/library/busybox:latest"
	Debian   = "docker.io/library/debian:bookworm-slim"
	Nginx    = "docker.io/library/nginx:1.27"
	Postgres = "docker.io/library/postgres:16"
	Python   = "docker.io/library/python:3.11-slim"
	Redis    = "docker.io/library/redis:7"
)

// Missing ends a test that cannot run here: with a skip, or with a failure in strict mode.
func Missing(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CUEBOX_TEST_STRICT") == "1" {
		t.Fatalf("%s (CUEBOX_TEST_STRICT=1 forbids a skip)", reason)
	}
	t.Skip(reason)
}

// Tool returns the path of the named program.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name+" is not on PATH; see docs/contributing.md")
	}
	return path
}

// Corpus returns the folder of third-party Compose files.
func Corpus(t testing.TB) string {
	t.Helper()
	return setting(t, "CUEBOX_TEST_CORPUS")
}

// JUnitCorpus returns a folder of reports that other programs wrote.
func JUnitCorpus(t testing.TB) string {
	t.Helper()
	return setting(t, "CUEBOX_TEST_JUNIT_CORPUS")
}

func setting(t testing.TB, name string) string {
	t.Helper()
	value := os.Getenv(name)
	if value == "" {
		Missing(t, name+" is not set; see docs/contributing.md")
	}
	return value
}
