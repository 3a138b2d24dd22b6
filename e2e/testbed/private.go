package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// PrivateDocker is a Docker daemon of one test's own, which it may crash. Like the one in a
// virtual machine it has its own processes and network, so its published ports are out of reach.
// It holds [Busybox], and its address pool has room for one network.
type PrivateDocker struct {
	Engine
	t      testing.TB
	dir    string
	flags  []string
	daemon *exec.Cmd
}

// StartPrivateDocker starts a daemon that ends with the test. Its image comes from source, and flags are for dockerd.
func StartPrivateDocker(t testing.TB, source Engine, flags ...string) *PrivateDocker {
	t.Helper()
	if os.Getuid() != 0 {
		Missing(t, "a private Docker daemon needs root")
	}
	dir, err := os.MkdirTemp("", "cuebox-dockerd") // short enough for a socket
	if err != nil {
		t.Fatal(err)
	}
	d := &PrivateDocker{Engine: Engine{Name: "private", Kind: "docker", Socket: filepath.Join(dir, "api.sock")}, t: t, dir: dir, flags: flags}
	t.Cleanup(func() {
		d.Crash()
		os.RemoveAll(dir)
	})
	if err := os.Chmod(dir, 0o711); err != nil { // for other users, and a remapped root
		t.Fatal(err)
	}
	d.Start()
	image := filepath.Join(dir, "image.tar")
	if err := source.cli(t, "save", "--output", image, Busybox); err != nil {
		t.Fatal(err)
	}
	if err := d.cli(t, "load", "--input", image); err != nil {
		t.Fatal(err)
	}
	return d
}

// Start starts the daemon, with the data that it had, and waits until it answers.
func (d *PrivateDocker) Start() {
	d.t.Helper()
	const script = `mount -t tmpfs tmpfs /run && echo {} >daemon.json && "$0" "$@" --config-file daemon.json --iptables=false \
		--host "unix://$PWD/api.sock" --data-root "$PWD/data" --default-address-pool base=10.250.0.0/24,size=24 >log 2>&1`
	d.daemon = exec.Command(Tool(d.t, "unshare"), "--net", "--pid", "--mount-proc", "--kill-child", "sh", "-c", script, Tool(d.t, "dockerd"))
	d.daemon.Args = append(d.daemon.Args, d.flags...)
	d.daemon.Dir = d.dir
	if err := d.daemon.Start(); err != nil {
		d.t.Fatal(err)
	}
	for deadline := time.Now().Add(3 * time.Minute); d.cli(d.t, "version") != nil; time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			log, _ := os.ReadFile(filepath.Join(d.dir, "log"))
			d.t.Fatalf("the private Docker daemon does not answer:\n%s", log)
		}
	}
}

// Crash kills the daemon and its containers.
func (d *PrivateDocker) Crash() {
	if d.daemon == nil || d.daemon.Process == nil {
		return
	}
	// The death of a pid namespace's first process takes all the others, and only then ends unshare.
	var first int
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%[1]d/task/%[1]d/children", d.daemon.Process.Pid))
	victim := d.daemon.Process
	if _, err := fmt.Sscan(string(children), &first); err == nil {
		victim, _ = os.FindProcess(first) // never fails on Unix
	}
	_ = victim.Kill()
	_ = d.daemon.Wait()
	d.daemon = nil
}

func (e Engine) cli(t testing.TB, args ...string) error {
	cmd := exec.Command(Tool(t, e.Kind), args...)
	cmd.Env = append(os.Environ(), e.Env()...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s", cmd.Args, err, output)
	}
	return nil
}
