package confine

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/local"
)

// The test binary is also the helper, and the program that the tests confine.
// The helper and the acts leave by syscall.Exit, since the race detector holds any other exit up for a second.
func TestMain(m *testing.M) {
	switch args := os.Args[1:]; {
	case len(args) > 0 && args[0] == "confine":
		syscall.Exit(Main(args[1:]))
	case len(args) > 0 && args[0] == "act":
		if err := act(args[1], args[2:]); err != nil {
			fmt.Println(err)
			syscall.Exit(1)
		}
		syscall.Exit(0)
	default:
		m.Run()
	}
}

func act(what string, args []string) error {
	switch what {
	case "dial":
		conn, err := net.DialTimeout(args[0], args[1], time.Minute)
		if err == nil {
			_, err = io.Copy(os.Stdout, conn)
		}
		return err
	case "serve": // answers one connection
		listener, err := net.Listen(args[0], args[1])
		if err != nil {
			return err
		}
		fmt.Println("listening")
		conn, err := listener.Accept()
		if err == nil {
			_, err = io.WriteString(conn, args[2])
		}
		return err
	case "allocate":
		mebibytes, err := strconv.Atoi(args[0])
		fmt.Println(len(bytes.Repeat([]byte{1}, mebibytes<<20)))
		return err
	}
	return fmt.Errorf("unknown act %q", what)
}

// TestAsOrdinaryUser runs every other test again, without root.
func TestAsOrdinaryUser(t *testing.T) {
	if os.Getuid() != 0 {
		return // The other tests are doing just that.
	}
	t.Parallel()
	const nobody = 65534
	dir, err := os.MkdirTemp("/tmp", "confine")
	assert.NilError(t, err)
	defer os.RemoveAll(dir)
	assert.NilError(t, os.Chown(dir, nobody, nobody))
	copied := filepath.Join(dir, "test")
	assert.NilError(t, exec.Command("cp", self(t), copied).Run())
	cmd := exec.CommandContext(t.Context(), copied, "-test.timeout=5m")
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "TMPDIR=/tmp", "GOCOVERDIR="+dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	output, err := cmd.CombinedOutput()
	assert.NilError(t, err, "%s", output)
}

func self(t testing.TB) string {
	path, err := os.Executable()
	assert.NilError(t, err)
	return path
}

// box is a sandbox whose workspace lies in the state folder, as a real one does.
type box struct {
	*host
	t                               testing.TB
	sandbox, root, state, workspace string
}

func newBox(t testing.TB) *box {
	root := t.TempDir()
	b := &box{t: t, sandbox: rand.Text(), root: root, state: filepath.Join(root, "state"), workspace: filepath.Join(root, "state", "work")}
	assert.NilError(t, os.MkdirAll(b.workspace, 0o755))
	machine, err := local.Open(b.state, os.Environ())
	assert.NilError(t, err)
	b.host = newHost(machine, []string{self(t), "confine"})
	if support := b.Confines(t.Context()); !support.Isolation.Enforced() {
		testbed.Missing(t, support.Isolation.WhyNot)
	}
	t.Cleanup(func() { assert.Check(t, b.Clear(context.Background(), b.sandbox)) })
	return b
}

// onEachKernel runs a test as on kernels with no Landlock, with an early one, and with this one's.
func onEachKernel(t *testing.T, test func(*testing.T, *box)) {
	for _, abi := range []int{0, 4, landlockScopes, landlockABI()} {
		t.Run(fmt.Sprint("abi", abi), func(t *testing.T) {
			b := newBox(t)
			b.landlock = min(abi, b.landlock)
			test(t, b)
		})
	}
}

func (b *box) file(name string) {
	path := filepath.Join(b.root, name)
	assert.NilError(b.t, os.MkdirAll(filepath.Dir(path), 0o755))
	assert.NilError(b.t, os.WriteFile(path, []byte("contents"), 0o644))
}

func (b *box) command(script string, streams runners.Streams) runners.Command {
	return runners.Command{
		Sandbox: b.sandbox, Args: []string{"sh", "-ec", script}, Dir: b.workspace, Streams: streams,
		Env: []string{"PATH=/usr/bin:/bin", "ROOT=" + b.root, "SELF=" + self(b.t), "TMPDIR=" + b.root},
	}
}

func (b *box) complete(limits runners.Confinement) runners.Confinement {
	limits.Write = append([]string{b.workspace}, limits.Write...)
	limits.Read = append([]string{self(b.t)}, limits.Read...)
	limits.Hide = append([]string{b.state}, limits.Hide...)
	return limits
}

func (b *box) begin(limits runners.Confinement, script string, streams runners.Streams) runners.ConfinedProcess {
	b.t.Helper()
	p, err := b.StartConfined(b.t.Context(), b.command(script, streams), b.complete(limits))
	assert.NilError(b.t, err)
	return p
}

func (b *box) wait(p runners.Process) int {
	b.t.Helper()
	status, err := p.Wait()
	assert.NilError(b.t, err)
	return status
}

func (b *box) run(limits runners.Confinement, script string) (status int, output string) {
	b.t.Helper()
	var out strings.Builder
	status = b.wait(b.begin(limits, script, runners.Streams{Stdout: &out, Stderr: &out}))
	return status, out.String()
}

func (b *box) allows(limits runners.Confinement, script string) string {
	b.t.Helper()
	status, output := b.run(limits, script)
	assert.Check(b.t, status == 0, "%s: exit %d: %s", script, status, output)
	return output
}

// stops asserts that each script fails under the limits, and succeeds without confinement.
func (b *box) stops(limits runners.Confinement, scripts ...string) {
	b.t.Helper()
	for _, script := range scripts {
		status, output := b.run(limits, script)
		assert.Check(b.t, status != 0, "%s: not stopped: %s", script, output)

		var out strings.Builder
		p, err := b.Start(b.t.Context(), b.command(script, runners.Streams{Stdout: &out, Stderr: &out}))
		assert.NilError(b.t, err)
		assert.Check(b.t, b.wait(p) == 0, "%s: fails even unconfined: %s", script, &out)
	}
}

// serve answers every connection with the text, and returns the address.
func serve(t *testing.T, network, address, text string) string {
	listener, err := net.Listen(network, address)
	assert.NilError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_, _ = io.WriteString(conn, text)
			conn.Close()
		}
	}()
	return listener.Addr().String()
}
