package carry

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/runners"
)

const patience = 2 * time.Minute

// busybox runs commands on this machine, with only BusyBox's programs but for those left out.
func busybox(t *testing.T, without ...string) Exec {
	bin := t.TempDir()
	assert.NilError(t, exec.Command(testbed.Tool(t, "busybox"), "--install", "-s", bin).Run())
	for _, name := range without {
		assert.NilError(t, os.Remove(filepath.Join(bin, name)))
	}
	return func(ctx context.Context, args []string, streams runners.Streams) (int, error) {
		command := exec.CommandContext(ctx, filepath.Join(bin, filepath.Base(args[0])), args[1:]...)
		command.Env, command.Stdout, command.Stderr = []string{"PATH=" + bin}, streams.Stdout, streams.Stderr
		stdin, err := command.StdinPipe()
		if err != nil {
			return 0, err
		}
		go func() {
			_, _ = io.Copy(stdin, streams.Stdin)
			stdin.Close()
		}()
		err = command.Run()
		if exit, ran := errors.AsType[*exec.ExitError](err); ran {
			return exit.ExitCode(), nil
		}
		return 0, err
	}
}

func serve(t *testing.T, handle func(net.Conn)) netip.AddrPort {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	assert.NilError(t, err)
	t.Cleanup(func() { listener.Close() })
	go Accept(listener, func(conn net.Conn) {
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(patience))
		handle(conn)
	})
	return netip.MustParseAddrPort(listener.Addr().String())
}

func dial(t *testing.T, exec Exec, address netip.AddrPort) Conn {
	conn, err := NewDialer(exec).Dial(t.Context(), address)
	assert.NilError(t, err)
	t.Cleanup(func() { conn.Close() })
	assert.NilError(t, conn.SetDeadline(time.Now().Add(patience)))
	return conn
}

func TestAServerMayAnswerAfterTheEndOfTheInput(t *testing.T) {
	t.Parallel()
	sent := make([]byte, 3<<20)
	_, _ = rand.Read(sent)
	conn := dial(t, busybox(t), serve(t, func(conn net.Conn) {
		all, _ := io.ReadAll(conn)
		_, _ = conn.Write(all)
	}))
	_, err := conn.Write(sent)
	assert.NilError(t, errors.Join(err, conn.CloseWrite()))
	got, err := io.ReadAll(conn)
	assert.Check(t, err == nil && bytes.Equal(got, sent), "%d bytes, %v", len(got), err)
}

func TestEachSideLearnsThatTheOtherHasClosed(t *testing.T) {
	t.Parallel()
	exec := busybox(t, "httpd") // as in Alpine
	got, err := io.ReadAll(dial(t, exec, serve(t, func(conn net.Conn) { _, _ = io.WriteString(conn, "bye") })))
	assert.Check(t, err == nil && string(got) == "bye", "%q, %v", got, err)

	ended := make(chan error)
	dial(t, exec, serve(t, func(conn net.Conn) {
		_, err := io.ReadAll(conn)
		ended <- err
	})).Close()
	assert.NilError(t, <-ended)
}

func TestAClosedPortRefuses(t *testing.T) {
	t.Parallel()
	conn := dial(t, busybox(t), serve(t, func(conn net.Conn) {
		_, _ = io.WriteString(conn, conn.RemoteAddr().String()+"\n")
		_, _ = io.Copy(io.Discard, conn)
	}))
	// The client's end of a connection is a port that is taken, and on which nothing listens.
	line := make([]byte, 64)
	n, err := conn.Read(line)
	assert.NilError(t, err)
	_, err = NewDialer(busybox(t)).Dial(t.Context(), netip.MustParseAddrPort(string(bytes.TrimSpace(line[:n]))))
	assert.ErrorContains(t, err, "onnection refused")
}

func TestPortsOutliveTheirForwarder(t *testing.T) {
	t.Parallel()
	ctx, scratch, dialer := t.Context(), t.TempDir(), NewDialer(busybox(t))
	server := serve(t, func(conn net.Conn) { _, _ = io.WriteString(conn, "web") })
	var stop func()
	ports := NewPorts(scratch, func(context.Context) (string, error) {
		forwarder, err := NewForwarder(ctx, scratch, dialer, func(context.Context, string, int) (netip.AddrPort, error) { return server, nil })
		assert.NilError(t, err)
		serving, cancel := context.WithCancel(ctx)
		done := make(chan struct{})
		go func() {
			defer close(done)
			forwarder.Serve(serving)
		}()
		stop = func() { cancel(); <-done }
		return forwarder.Address(), nil
	})
	defer func() { stop() }()
	assert.NilError(t, ports.Declare(ctx, "web", []runners.Port{{Container: 80, HostIP: "127.0.0.1"}}))
	assert.NilError(t, ports.Open(ctx, "web"))
	published, err := ports.Published("web")
	assert.NilError(t, err)
	fetch := func() string {
		conn, err := net.Dial("tcp", "127.0.0.1:"+strconv.Itoa(published[0].Host))
		if err != nil {
			return "closed"
		}
		defer conn.Close()
		text, _ := io.ReadAll(conn)
		return string(text)
	}
	assert.Equal(t, fetch(), "web")

	assert.NilError(t, ports.Declare(ctx, "rival", []runners.Port{{Container: 81, HostIP: "127.0.0.1"}, published[0]}))
	assert.ErrorIs(t, ports.Open(ctx, "rival"), runners.ErrConflict)
	rivals, err := ports.Published("rival")
	assert.Check(t, err == nil && len(rivals) == 0)

	stop()
	assert.Equal(t, fetch(), "closed")
	assert.NilError(t, ports.Restore(ctx))
	assert.Equal(t, fetch(), "web")
	assert.NilError(t, ports.Forget(ctx, "web"))
	assert.Equal(t, fetch(), "closed")
}

// pair is a local folder and its copy.
type pair struct {
	*testing.T
	*Workspace
	near, far string
	execs     atomic.Int32
}

func newPair(t *testing.T, script string) *pair {
	p, run := &pair{T: t, near: t.TempDir(), far: filepath.Join(t.TempDir(), "copy")}, busybox(t)
	counted := func(ctx context.Context, args []string, streams runners.Streams) (int, error) {
		p.execs.Add(1)
		return run(ctx, args, streams)
	}
	p.Workspace = NewWorkspace(counted, p.far, Owner{UID: os.Getuid(), GID: os.Getgid()}, t.TempDir())
	t.Cleanup(func() { p.Close() })
	p.sh(p.near, script)
	assert.NilError(t, p.Push(t.Context(), p.near))
	return p
}

func (p *pair) sh(dir, script string) string {
	p.Helper()
	command := exec.Command("sh", "-ec", script)
	command.Dir = dir
	output, err := command.CombinedOutput()
	assert.NilError(p, err, "%s", output)
	return string(output)
}

func (p *pair) list(dir string) string { return p.sh(dir, "grep -r . | sort | xargs") }

func (p *pair) mount(name string) string {
	p.Helper()
	name, err := p.Mount(p.Context(), filepath.Join(p.near, name), true)
	assert.NilError(p, err)
	return name
}

func TestOnlyWhatIsMountedIsCarried(t *testing.T) {
	t.Parallel()
	p := newPair(t, "mkdir -p a/b big; echo 1 >a/b/f; echo 2 >a/g; echo 3 >big/h; ln -s a/b link; ln -s / out")
	assert.NilError(t, errors.Join(p.Enter(t.Context()), p.Leave(t.Context()), p.Pull(t.Context())))
	assert.Equal(t, p.execs.Load(), int32(0))
	assert.Equal(t, p.mount("link")+","+p.mount("out")+","+p.mount("absent"), "a/b,,")
	assert.Equal(t, p.list(p.far), "a/b/f:1\n")

	p.sh(p.far, "echo 4 >a/b/new")
	assert.Equal(t, p.mount("."), ".")
	assert.Equal(t, p.list(p.far), "a/b/f:1 a/b/new:4 a/g:2 big/h:3\n")
}

func TestBothSidesKeepWhatTheyWrote(t *testing.T) {
	t.Parallel()
	p := newPair(t, "mkdir d tree; for f in d/ours d/theirs both gone-here gone-there tree/f kind; do echo old >$f; done")
	p.mount(".")
	assert.NilError(t, p.Enter(t.Context()))
	p.sh(p.near, "echo near >d/ours; echo near >both; rm -r gone-here tree kind; mkdir kind same; echo near >kind/f; echo near >same/a")
	p.sh(p.far, "echo far >d/theirs; echo far >both; rm gone-there; mkdir same; echo far >same/b; chmod 700 d")
	assert.NilError(t, errors.Join(p.Leave(t.Context()), p.Pull(t.Context())))
	const want = "both:near d/ours:near d/theirs:far kind/f:near same/a:near same/b:far\n"
	assert.Check(t, is.Equal(p.list(p.near), want))
	assert.Check(t, is.Equal(p.list(p.far), want))
	assert.Check(t, is.Equal(p.sh(p.far, "stat -c %a d"), "700\n"))
}

func TestANamedEditIsFoundWithItsSizeAndTimeKept(t *testing.T) {
	t.Parallel()
	p := newPair(t, "mkdir in; echo 1 >in/f; echo 1 >out; touch -d @1000 in/f")
	p.mount("in")
	p.sh(p.near, "echo 2 >in/f; echo 2 >out; touch -d @1000 in/f")
	assert.NilError(t, p.Push(t.Context(), p.near, "in/f", "out"))
	assert.Equal(t, p.list(p.far), "in/f:2\n")
}

func TestALostCopyDeletesNothing(t *testing.T) {
	t.Parallel()
	p := newPair(t, "echo 1 >f")
	p.mount(".")
	assert.NilError(t, os.RemoveAll(p.far))
	assert.ErrorIs(t, p.Pull(t.Context()), runners.ErrNotFound)
	assert.Equal(t, p.list(p.near), "f:1\n")
}

func TestFormat1IsRead(t *testing.T) {
	t.Parallel()
	published, err := NewPorts("testdata/format1", nil).Published("web")
	assert.NilError(t, err)
	assert.DeepEqual(t, published, []runners.Port{{Container: 80, Protocol: "tcp", HostIP: "127.0.0.1", Host: 8080}})
	files, _, err := NewWorkspace(nil, "", Owner{}, "testdata/format1").state.Read()
	assert.NilError(t, err)
	assert.DeepEqual(t, files, mounted{Dir: "/state/tree", Paths: []string{"site"}, Writable: true})

	later := filepath.Join(t.TempDir(), "later.json")
	assert.NilError(t, os.WriteFile(later, []byte(`{"format":2}`), 0o600))
	_, _, err = File[table](later).Read()
	assert.ErrorContains(t, err, "has format 2")
}
