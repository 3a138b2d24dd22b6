package confine

import (
	"bytes"
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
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
		// A start mostly waits for the kernel to change mounts and namespaces.
		_ = flag.Set("test.parallel", "6")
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

// What this machine enforces is found out once, since that takes a whole start.
var (
	rehearsal sync.Once
	support   runners.ConfinementSupport
)

func newBox(t testing.TB) *box {
	root := t.TempDir()
	b := &box{t: t, sandbox: rand.Text(), root: root, state: filepath.Join(root, "state"), workspace: filepath.Join(root, "state", "work")}
	assert.NilError(t, os.MkdirAll(b.workspace, 0o755))
	machine, err := local.Open(b.state, os.Environ())
	assert.NilError(t, err)
	b.host = newHost(machine, []string{self(t), "confine"})
	rehearsal.Do(func() { support = b.Confines(context.Background()) })
	if b.support = &support; !support.Isolation.Enforced() {
		testbed.Missing(t, support.Isolation.WhyNot)
	}
	t.Cleanup(func() { assert.Check(t, b.Clear(context.Background(), b.sandbox)) })
	return b
}

// onEachKernel runs a test as on kernels with no Landlock, with an early one, with this one's,
// and with any further versions that treat the test's subject differently.
func onEachKernel(t *testing.T, test func(*testing.T, *box), further ...int) {
	for _, abi := range append(further, 0, 4, landlockABI()) {
		t.Run(fmt.Sprint("abi", abi), func(t *testing.T) {
			t.Parallel()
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
// They share one start, each in a subshell, which counts as a process.
func (b *box) stops(limits runners.Confinement, scripts ...string) {
	b.t.Helper()
	const before, after = "(set -e; ", ") >&2; echo $?\n"
	all := "set +e\n" + before + strings.Join(scripts, after+before) + after
	for _, confined := range []bool{true, false} {
		var statuses, output strings.Builder
		streams := runners.Streams{Stdout: &statuses, Stderr: &output}
		if confined {
			b.wait(b.begin(limits, all, streams))
		} else {
			p, err := b.Start(b.t.Context(), b.command(all, streams))
			assert.NilError(b.t, err)
			b.wait(p)
		}
		each := strings.Fields(statuses.String())
		assert.Assert(b.t, len(each) == len(scripts), "%s: exits %q: %s", all, each, &output)
		for i, status := range each {
			assert.Check(b.t, (status != "0") == confined, "%s: exit %s, confined %t: %s", scripts[i], status, confined, &output)
		}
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
