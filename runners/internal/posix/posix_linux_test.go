package posix

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/runners"
)

// direct is a carrier whose far end is this machine. It drops root, for whom nothing is read-only.
type direct struct{ home, path string }

const nobody = 65534

func (direct) String() string { return "here" }

func (d direct) Command(args ...string) *exec.Cmd {
	if os.Getuid() == 0 && d.home != "" {
		args = append([]string{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"}, args...)
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env = "/", []string{"HOME=" + d.home, "PATH=" + d.path}
	return cmd
}

func (direct) Explain(stdout, stderr []byte) error { return refusal(string(stdout) + string(stderr)) }

// publicDir returns a folder that the far user owns.
func publicDir(t testing.TB) string {
	dir, err := os.MkdirTemp("", "posix")
	assert.NilError(t, err)
	t.Cleanup(func() { assert.Check(t, exec.Command("sh", "-c", `chmod -R u+rwx "$0"; rm -r "$0"`, dir).Run()) })
	if os.Getuid() == 0 {
		assert.NilError(t, syscall.Chown(dir, nobody, nobody))
	}
	return dir
}

func connect(t testing.TB, carrier Carrier) *Host {
	host, err := Open(t.Context(), carrier, t.TempDir())
	assert.NilError(t, err)
	t.Cleanup(func() { host.Close() })
	return host
}

// toolbox returns a PATH with BusyBox's basic programs, and the named ones of this machine.
func toolbox(t testing.TB, applets string, tools ...string) string {
	dir, busybox := publicDir(t), testbed.Tool(t, "busybox")
	for name := range strings.FieldsSeq("cat chmod du find grep head id ln ls mkdir mv rm setsid stat tail tar touch uname " + applets) {
		assert.NilError(t, os.Symlink(busybox, filepath.Join(dir, name)))
	}
	for _, name := range append(tools, "flock") {
		assert.NilError(t, os.Symlink(testbed.Tool(t, name), filepath.Join(dir, name)))
	}
	return dir
}

// onEachSystem runs f against GNU's programs and against BusyBox's.
func onEachSystem(t *testing.T, f func(*testing.T, *Host)) {
	t.Run("gnu", func(t *testing.T) { f(t, connect(t, direct{publicDir(t), "/usr/bin:/bin"})) })
	t.Run("busybox", func(t *testing.T) { f(t, connect(t, direct{publicDir(t), toolbox(t, "")})) })
}

func TestClearKillsDaemon(t *testing.T) {
	onEachSystem(t, func(t *testing.T, host *Host) {
		var pid strings.Builder
		process, err := host.Start(t.Context(), runners.Command{
			Sandbox: "box", Args: []string{"/bin/sh", "-c", "env -i setsid sleep 60 & echo $!"}, Streams: runners.Streams{Stdout: &pid},
		})
		assert.NilError(t, err)
		_, err = process.Wait()
		assert.NilError(t, err)
		folder := "/proc/" + strings.TrimSpace(pid.String())
		_, err = os.Stat(folder)
		assert.NilError(t, err)
		assert.NilError(t, host.Clear(t.Context(), "box"))
		commandLine, _ := os.ReadFile(folder + "/cmdline")
		assert.Equal(t, string(commandLine), "")
	})
}

func statusLine(t *testing.T, conn net.Conn, path string) string {
	t.Helper()
	defer conn.Close()
	assert.NilError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err := io.WriteString(conn, "GET "+path+" HTTP/1.1\r\nHost: test\r\n\r\n")
	assert.NilError(t, err)
	line, err := bufio.NewReader(conn).ReadString('\n')
	assert.NilError(t, err)
	return line
}

func TestDialPortWithoutPerl(t *testing.T) {
	for _, path := range []string{toolbox(t, "tee", "bash"), toolbox(t, "nc")} {
		host, server := connect(t, direct{path: path}), httptest.NewServer(http.NotFoundHandler())
		conn, err := host.Dial(t.Context(), "tcp", server.Listener.Addr().String())
		assert.NilError(t, err)
		assert.Check(t, is.Contains(statusLine(t, conn, "/"), "404"))
		server.Close()
		_, err = host.Dial(t.Context(), "tcp", server.Listener.Addr().String())
		assert.ErrorContains(t, err, "refused")
	}
}

func TestDialEngineThroughItsCLI(t *testing.T) {
	testbed.Each(t, func(t *testing.T, engine testbed.Engine) {
		conn, err := connect(t, direct{path: toolbox(t, "", engine.Kind)}).Dial(t.Context(), "unix", engine.Socket)
		assert.NilError(t, err)
		assert.Check(t, is.Contains(statusLine(t, conn, "/_ping"), "200"))
	})
}

// oneAtATime is a carrier that holds a process's one stream back until the other has ended.
// wsl.exe and ssh do the like for a while, since both streams share one relay.
type oneAtATime struct {
	direct
	relay string
}

func (c oneAtATime) Command(args ...string) *exec.Cmd {
	if args[0] == "/usr/bin/env" {
		args = append([]string{"/bin/sh", "-c", `held=$HOME/held; ` + c.relay, "sh"}, args...)
	}
	return c.direct.Command(args...)
}

func TestAFullStreamDoesNotHoldUpTheOthersMarks(t *testing.T) {
	for _, relay := range []string{`"$@" 2>"$held"; cat "$held" >&2`, `"$@" >"$held"; cat "$held"`} {
		host := connect(t, oneAtATime{direct{publicDir(t), "/usr/bin:/bin"}, relay})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var stdout, stderr strings.Builder
		process, err := host.Start(ctx, runners.Command{
			Sandbox: "box", Env: host.Info().Env, Streams: runners.Streams{Stdout: &stdout, Stderr: &stderr},
			Args: []string{"sh", "-c", `flood() { printf %300000s; printf %300000s >&2; }
				flood; (while kill -0 $$; do sleep 0.05; done 2>/dev/null; sleep 0.1; flood) & exit 3`},
		})
		assert.NilError(t, err)
		ended := make(chan int, 1)
		go func() {
			status, _ := process.Wait()
			ended <- status
		}()
		select {
		case status := <-ended:
			assert.Check(t, status == 3 && stdout.Len() >= 300000 && stderr.Len() >= 300000, "%d, %d and %d bytes", status, stdout.Len(), stderr.Len())
		case <-ctx.Done():
			t.Error("the end of the process went unseen")
		}
		assert.NilError(t, host.Clear(t.Context(), "box"))
	}
}
