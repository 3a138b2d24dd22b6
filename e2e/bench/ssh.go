package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

func measureSSH(ctx context.Context, l *lab, s *section) error {
	e := l.engines[0]
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return err
	}
	var logins sync.WaitGroup
	defer logins.Wait()
	defer listener.Close()
	// An interrupted cuebox still needs the server to tear down.
	serving, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()

	dir := l.newPath()
	sshd, err := exec.LookPath("sshd")
	if err := errors.Join(err, configureSSH(ctx, dir, listener.Addr().(*net.TCPAddr).Port, e)); err != nil {
		return err
	}
	logins.Go(func() {
		serve(serving, listener, command(sshd, "-i", "-f", filepath.Join(dir, "sshd_config")), &logins)
	})

	local := l.cueboxOn(e, "run", l.example("chain"))
	remote := local.and("--host", "loopback").with("CUEBOX_SSH_CONFIG=" + filepath.Join(dir, "ssh_config"))
	took, err := race(ctx, s.rounds, timed(local.run), timed(remote.run))
	if err != nil {
		return err
	}
	s.columns("", "Local", "Over SSH", "Added")
	s.times(e.title, took[0], took[1], took[1]-took[0])
	s.atMost(e.title+": time against the local run", ratio(took[1], took[0]), 1.5, "×")
	return nil
}

// configureSSH lets this user log in with a throwaway key, which is the server's too.
func configureSSH(ctx context.Context, dir string, port int, e *engine) error {
	key := filepath.Join(dir, "key")
	if err := errors.Join(os.Mkdir(dir, 0o700), command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key).run(ctx)); err != nil {
		return err
	}
	if os.Geteuid() == 0 {
		if err := os.MkdirAll("/run/sshd", 0o755); err != nil {
			return err
		}
	}
	public, err := os.ReadFile(key + ".pub")
	write := func(name string, lines ...string) error {
		return os.WriteFile(filepath.Join(dir, name), []byte(strings.Join(lines, "\n")+"\n"), 0o600)
	}
	return errors.Join(err,
		write("known_hosts", fmt.Sprintf("[127.0.0.1]:%d %s", port, public)),
		write("ssh_config", "Host loopback", "HostName 127.0.0.1", fmt.Sprint("Port ", port),
			"IdentityFile "+key, "IdentitiesOnly yes", "UserKnownHostsFile "+filepath.Join(dir, "known_hosts")),
		write("sshd_config", "HostKey "+key, "AuthorizedKeysFile "+key+".pub", "StrictModes no", "UsePAM yes", "AuthenticationMethods publickey",
			fmt.Sprintf("SetEnv %q %q", e.Env()[0], "XDG_STATE_HOME="+dir)),
	)
}

// serve hands each connection to a server of its own, as inetd does, until the listener closes.
func serve(ctx context.Context, listener *net.TCPListener, server program, logins *sync.WaitGroup) {
	for {
		conn, err := listener.AcceptTCP()
		if err != nil {
			return
		}
		logins.Go(func() {
			defer conn.Close()
			if socket, err := conn.File(); err == nil {
				defer socket.Close()
				cmd := server.prepare(ctx)
				cmd.Stdin, cmd.Stdout = socket, socket
				_ = cmd.Run() // The client reports what went wrong.
			}
		})
	}
}
