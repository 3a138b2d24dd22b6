package ssh_test

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"gotest.tools/v3/fs"

	"github.com/cuebox/cuebox/e2e/testbed/sshd"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/local"
	"github.com/cuebox/cuebox/runners/runnertest"
	"github.com/cuebox/cuebox/runners/ssh"
)

func optionsFor(t testing.TB, server *sshd.Server) ssh.Options {
	return ssh.Options{Host: server.Alias, StateDir: t.TempDir(), Environ: append(server.Env(), "PATH="+os.Getenv("PATH"))}
}

func open(t testing.TB, options ssh.Options) runners.Host {
	t.Helper()
	host, err := ssh.Open(t.Context(), options)
	assert.NilError(t, err)
	t.Cleanup(func() { assert.Check(t, host.Close()) })
	return host
}

func TestConformance(t *testing.T) {
	options := runnertest.Shared(t, func() ssh.Options { return optionsFor(t, sshd.Start(t, sshd.Options{})) })
	runnertest.Host(t, func(t *testing.T) runners.Host { return open(t, options) })
}

func TestUnavailable(t *testing.T) {
	server := sshd.Start(t, sshd.Options{})
	// withConfig puts lines before those of the server's own configuration, where they win.
	withConfig := func(lines string) func(*ssh.Options) {
		config := fs.NewFile(t, "config", fs.WithContent(lines+"\nInclude "+server.Config+"\n"))
		return func(o *ssh.Options) { o.Environ = append(o.Environ, "CUEBOX_SSH_CONFIG="+config.Path()) }
	}
	userKey, err := os.ReadFile(server.Key + ".pub")
	assert.NilError(t, err)
	unknown, changed := fs.NewFile(t, "hosts"), fs.NewFile(t, "hosts", fs.WithContent("* "+string(userKey)))
	for _, test := range []struct {
		change      func(*ssh.Options)
		reason, fix string
	}{
		{func(o *ssh.Options) { o.Host = "-oProxyCommand=false" }, "not a host name", "alias"},
		{func(o *ssh.Options) { o.Host = "me@-oProxyCommand" }, "not a host name", "alias"},
		{func(o *ssh.Options) { o.Host = "a;b" }, "not a host name", "alias"},
		{func(o *ssh.Options) { o.User = "$(id)" }, "not a user name", "name"},
		{func(o *ssh.Options) { o.Key = "/no/such/key" }, "/no/such/key", "private key"},
		{func(o *ssh.Options) { o.Environ = nil }, "ssh is not on PATH", "install"},
		{func(o *ssh.Options) { o.User = "no-such-user" }, "Permission denied", "ssh-add"},
		{withConfig("UserKnownHostsFile " + unknown.Path()), "host key of testbed is not known", "`ssh testbed`"},
		{withConfig("UserKnownHostsFile " + changed.Path()), "host key of testbed has changed", "`ssh testbed`"},
	} {
		options := optionsFor(t, server)
		test.change(&options)
		_, err := ssh.Open(t.Context(), options)
		unavailable, ok := errors.AsType[*runners.UnavailableError](err)
		assert.Assert(t, ok, "got %v, want %s", err, test.reason)
		assert.Check(t, is.Contains(unavailable.Reason, test.reason))
		assert.Check(t, is.Contains(unavailable.Fix, test.fix))
	}
	assert.Check(t, fileIsEmpty(unknown.Path()), "an unknown key must not be accepted")
}

func TestALoginThatSwallowsItsInputIsNoHang(t *testing.T) {
	server := sshd.Start(t, sshd.Options{Config: []string{"ForceCommand while read -r line; do :; done"}})
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_, err := ssh.Open(ctx, optionsFor(t, server))
	unavailable, ok := errors.AsType[*runners.UnavailableError](err)
	assert.Assert(t, ok, err)
	assert.Check(t, is.Contains(unavailable.Fix, "must not read input"))
}

func fileIsEmpty(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Size() == 0
}

// startEcho returns the address of a server on loopback that echoes.
func startEcho(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	assert.NilError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()
	return listener.Addr().String()
}

func dialEcho(t testing.TB, host runners.Host, address string) net.Conn {
	t.Helper()
	conn, err := host.Dial(t.Context(), "tcp", address)
	assert.NilError(t, err)
	_, err = conn.Write([]byte("x"))
	assert.NilError(t, err)
	_, err = conn.Read(make([]byte, 1))
	assert.NilError(t, err)
	return conn
}

func run(t testing.TB, host runners.Host, args ...string) string {
	t.Helper()
	var output strings.Builder
	process, err := host.Start(t.Context(), runners.Command{
		Sandbox: "box", Dir: "/", Args: args, Env: host.Info().Env, Streams: runners.Streams{Stdout: &output, Stderr: &output},
	})
	assert.NilError(t, err)
	status, err := process.Wait()
	assert.NilError(t, err)
	assert.Equal(t, status, 0, output.String())
	return output.String()
}

func TestOneConnectionCarriesAllAndLeavesNothing(t *testing.T) {
	server := sshd.Start(t, sshd.Options{Config: []string{`ForceCommand echo welcome; echo motd >&2; eval "$SSH_ORIGINAL_COMMAND"`}})
	host := open(t, optionsFor(t, server))
	dir := fs.NewDir(t, "private", fs.WithMode(0o700), fs.WithFile("file", "text"))
	far, err := host.Push(t.Context(), "box", dir.Path())
	assert.NilError(t, err)
	assert.Equal(t, run(t, host, "sh", "-c", `[ ! -r "$0" ] && cat "$1"/file && id -un`, dir.Path(), far), "text"+server.User+"\n")
	address := startEcho(t)
	for range 12 {
		defer dialEcho(t, host, address).Close()
	}
	assert.NilError(t, host.Clear(t.Context(), "box"))
	assert.Equal(t, server.Connections(), 1)
	left, err := filepath.Glob(server.StateHome + "/cuebox/remote/1/*/*")
	assert.NilError(t, err)
	assert.Check(t, is.Len(left, 0))
}

func TestDroppedConnection(t *testing.T) {
	server := sshd.Start(t, sshd.Options{})
	host, address := open(t, optionsFor(t, server)), startEcho(t)
	conn := dialEcho(t, host, address)
	defer conn.Close()
	name := "sleeper-" + rand.Text()
	process, err := host.Start(t.Context(), runners.Command{Sandbox: "box", Args: []string{"sh", "-c", "sleep 300; :", name}, Env: host.Info().Env})
	assert.NilError(t, err)

	server.Drop()
	_, err = process.Wait()
	assert.ErrorContains(t, err, "lost the connection to testbed")
	_, err = conn.Read(make([]byte, 1))
	assert.ErrorIs(t, err, io.EOF)

	assert.Check(t, is.Contains(run(t, host, "ps", "-A", "-ww", "-o", "args"), name))
	assert.NilError(t, host.Clear(t.Context(), "box"))
	assert.Check(t, !strings.Contains(run(t, host, "ps", "-A", "-ww", "-o", "args"), name))
	dialEcho(t, host, address).Close()
}

func TestJumpHost(t *testing.T) {
	server := sshd.Start(t, sshd.Options{})
	text, err := os.ReadFile(server.Config)
	assert.NilError(t, err)
	inner := strings.Replace(string(text), server.Alias, "inner\nProxyJump "+server.Alias, 1)
	options := optionsFor(t, server)
	options.Host, options.User, options.Key = "inner", server.User, server.Key
	options.Environ = append(options.Environ, "CUEBOX_SSH_CONFIG="+fs.NewFile(t, "config", fs.WithContent(string(text)+inner)).Path())
	assert.Equal(t, run(t, open(t, options), "echo", "through"), "through\n")
	assert.Equal(t, server.Connections(), 2)
}

func TestDialWithoutTunnels(t *testing.T) {
	host := open(t, optionsFor(t, sshd.Start(t, sshd.Options{Config: []string{"DisableForwarding yes"}})))
	dialEcho(t, host, startEcho(t)).Close()
}

func TestLockIsSharedWithLocalUsers(t *testing.T) {
	far := open(t, optionsFor(t, sshd.Start(t, sshd.Options{})))
	near, err := local.Open(t.TempDir(), nil)
	assert.NilError(t, err)
	name := rand.Text()
	for _, hosts := range [][2]runners.Host{{near, far}, {far, near}} {
		lock, err := hosts[0].Lock(t.Context(), name)
		assert.NilError(t, err)
		_, err = hosts[1].Lock(t.Context(), name)
		assert.ErrorIs(t, err, runners.ErrConflict)
		assert.NilError(t, lock.Close())
	}
}

func BenchmarkHost(b *testing.B) {
	options, address := optionsFor(b, sshd.Start(b, sshd.Options{})), startEcho(b)
	host, dir := open(b, options), fs.NewDir(b, "workspace", fs.WithFile("file", "text"))
	for _, bench := range []struct {
		name string
		do   func(b *testing.B)
	}{
		{"open", func(b *testing.B) { assert.NilError(b, open(b, options).Close()) }},
		{"step", func(b *testing.B) { run(b, host, "sh", "-c", ":") }},
		{"dial", func(b *testing.B) { dialEcho(b, host, address).Close() }},
		{"push, pull and clear", func(b *testing.B) {
			_, err := host.Push(b.Context(), "box", dir.Path())
			assert.NilError(b, errors.Join(err, host.Pull(b.Context(), "box", dir.Path()), host.Clear(b.Context(), "box")))
		}},
	} {
		b.Run(bench.name, func(b *testing.B) {
			for b.Loop() {
				bench.do(b)
			}
		})
	}
}
