// Package sshd gives a test a real OpenSSH server on loopback, and another user to log in as.
package sshd

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/e2e/testbed"
)

// Options adjusts a [Server].
type Options struct {
	// User is who logs in; by default the owner of the testbed's rootless Podman.
	User string
	// Env holds NAME=value for every login, such as CONTAINER_HOST.
	Env []string
	// Config holds further lines of sshd_config.
	Config []string
}

// Server is a running sshd.
type Server struct {
	// Alias is the host's name in the ssh configuration Config, which also names User, Key and KnownHosts.
	Alias, Config         string
	User, Key, KnownHosts string
	// StateHome is the user's XDG_STATE_HOME. It starts empty.
	StateHome string

	mu          sync.Mutex
	connections []*net.TCPConn
	unreachable bool
}

// Start starts a server that lasts as long as the test. It needs root.
func Start(t testing.TB, options Options) *Server {
	t.Helper()
	program := testbed.Tool(t, "sshd")
	testbed.Tool(t, "ssh")
	if os.Getuid() != 0 {
		testbed.Missing(t, "only root can run an sshd for another user")
	}
	account, err := user.Lookup(cmp.Or(options.User, "cuebox-rootless"))
	if err != nil {
		testbed.Missing(t, err.Error()+"; see docs/contributing.md")
	}
	// Unlike t.TempDir, this is a folder that the other user can enter.
	dir, err := os.MkdirTemp("", "sshd")
	assert.NilError(t, err)
	t.Cleanup(func() { assert.Check(t, os.RemoveAll(dir)) })
	assert.NilError(t, os.Chmod(dir, 0o755))
	assert.NilError(t, os.MkdirAll("/run/sshd", 0o755))

	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	assert.NilError(t, err)
	s := &Server{
		Alias: "testbed", Config: filepath.Join(dir, "ssh_config"), StateHome: filepath.Join(dir, "state"),
		User: account.Username, Key: filepath.Join(dir, "user_key"), KnownHosts: filepath.Join(dir, "known_hosts"),
	}
	uid, _ := strconv.Atoi(account.Uid)
	gid, _ := strconv.Atoi(account.Gid)
	assert.NilError(t, os.Mkdir(s.StateHome, 0o700))
	assert.NilError(t, os.Chown(s.StateHome, uid, gid))
	config := s.configure(t, dir, listener.Addr().(*net.TCPAddr).Port, options)

	var serving sync.WaitGroup
	serving.Go(func() { s.serve(listener, program, config) })
	t.Cleanup(func() {
		listener.Close()
		serving.Wait()
		s.Drop()
	})
	return s
}

// Env returns the variables that make cuebox use Config.
func (s *Server) Env() []string { return []string{"CUEBOX_SSH_CONFIG=" + s.Config} }

// Connections returns how many connections the server has accepted.
func (s *Server) Connections() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.connections)
}

// Drop breaks every connection. New ones are still accepted.
func (s *Server) Drop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, conn := range s.connections {
		shutDown(conn)
	}
}

// SetReachable with false breaks every connection, and each new one, until it is called with true.
func (s *Server) SetReachable(reachable bool) {
	s.mu.Lock()
	s.unreachable = !reachable
	s.mu.Unlock()
	if !reachable {
		s.Drop()
	}
}

// shutDown ends the connection for sshd too, which has a descriptor of its own.
func shutDown(conn *net.TCPConn) {
	_ = conn.CloseWrite()
	_ = conn.CloseRead()
	conn.Close()
}

// serve hands each connection to its own sshd, as inetd does. So the port is never up for grabs.
func (s *Server) serve(listener *net.TCPListener, program, config string) {
	for {
		conn, err := listener.AcceptTCP()
		if err != nil {
			return
		}
		s.mu.Lock()
		s.connections = append(s.connections, conn)
		unreachable := s.unreachable
		s.mu.Unlock()
		if unreachable {
			shutDown(conn)
			continue
		}
		go func() {
			defer shutDown(conn)
			if socket, err := conn.File(); err == nil {
				defer socket.Close()
				cmd := exec.Command(program, "-i", "-f", config)
				cmd.Stdin, cmd.Stdout = socket, socket
				_ = cmd.Run() // The client reports what went wrong.
			}
		}()
	}
}

// configure writes the keys and both configurations, and returns the server's.
func (s *Server) configure(t testing.TB, dir string, port int, options Options) string {
	hostKey, config := filepath.Join(dir, "host_key"), filepath.Join(dir, "sshd_config")
	for _, key := range []string{hostKey, s.Key} {
		output, err := exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key).CombinedOutput()
		assert.NilError(t, err, "%s", output)
	}
	assert.NilError(t, os.Chmod(s.Key+".pub", 0o644))
	public, err := os.ReadFile(hostKey + ".pub")
	assert.NilError(t, err)
	env := []string{"SetEnv"}
	for _, variable := range append(options.Env, "XDG_STATE_HOME="+s.StateHome) {
		env = append(env, strconv.Quote(variable))
	}
	for file, lines := range map[string][]string{
		s.KnownHosts: {fmt.Sprintf("[127.0.0.1]:%d %s", port, public)},
		s.Config: {
			"Host " + s.Alias, "HostName 127.0.0.1", fmt.Sprint("Port ", port), "User " + s.User,
			"IdentityFile " + s.Key, "IdentitiesOnly yes", "UserKnownHostsFile " + s.KnownHosts,
		},
		config: append(options.Config,
			"HostKey "+hostKey, "AuthorizedKeysFile "+s.Key+".pub", "StrictModes no", "AllowUsers "+s.User,
			"UsePAM yes", "AuthenticationMethods publickey", strings.Join(env, " ")),
	} {
		assert.NilError(t, os.WriteFile(file, []byte(strings.Join(lines, "\n")+"\n"), 0o600))
	}
	return config
}
