package ssh

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/environ"
	"github.com/cuebox/cuebox/runners/internal/posix"
)

// ssh puts names into the shell commands of its configuration, so they hold nothing that a shell minds.
var (
	validHost = regexp.MustCompile(`^(ssh://)?(\w[\w.@+-]*@)?[\w:\[][\w.:%\[\]+-]*$`)
	validUser = regexp.MustCompile(`^(\w[\w.@+-]*)?$`)
)

// client composes ssh's command lines. It is a [posix.Carrier].
type client struct {
	program string
	options Options
	// socket is where the master connection listens, if there can be one.
	socket string
}

func newClient(options Options) (*client, error) {
	if !validHost.MatchString(options.Host) {
		return nil, &runners.UnavailableError{
			Reason: fmt.Sprintf("%q is not a host name", options.Host),
			Fix:    "give a name, user@name, ssh://user@name:port, or an alias from your ssh configuration",
		}
	}
	if !validUser.MatchString(options.User) {
		return nil, &runners.UnavailableError{Reason: fmt.Sprintf("%q is not a user name", options.User), Fix: "give the name to log in with"}
	}
	if options.Key != "" && !strings.HasPrefix(options.Key, "~") {
		if _, err := os.Stat(options.Key); err != nil {
			return nil, &runners.UnavailableError{Reason: fmt.Sprintf("cannot use the ssh key: %v", err), Fix: "give the path of a private key"}
		}
	}
	c := &client{program: environ.Env(options.Environ).Program("ssh"), options: options}
	if c.program == "" {
		return nil, &runners.UnavailableError{Reason: "ssh is not on PATH", Fix: "install the OpenSSH client"}
	}
	var err error
	c.socket, err = newSocketPath()
	return c, err
}

func (c *client) String() string {
	if c.options.User != "" && !strings.Contains(c.options.Host, "@") {
		return c.options.User + "@" + strings.TrimPrefix(c.options.Host, "ssh://")
	}
	return c.options.Host
}

// Command uses the master connection. If that is gone, or has all the sessions that sshd allows, ssh makes another.
func (c *client) Command(args ...string) *exec.Cmd {
	return c.command([]string{"-o", "ControlMaster=no"}, "exec "+strings.Join(args, " "))
}

func (c *client) command(flags []string, remote ...string) *exec.Cmd {
	flags = append(flags, "-T", "-a", "-x", "-e", "none", "-S", cmp.Or(c.socket, "none"))
	for _, option := range []string{
		"BatchMode=yes", "ClearAllForwardings=yes", "PermitLocalCommand=no", "RemoteCommand=none", "LogLevel=ERROR",
		"ConnectTimeout=20", "ServerAliveInterval=5", "ServerAliveCountMax=4",
	} {
		flags = append(flags, "-o", option)
	}
	if config := environ.Env(c.options.Environ).Get("CUEBOX_SSH_CONFIG"); config != "" {
		flags = append(flags, "-F", config)
	}
	if c.options.User != "" {
		flags = append(flags, "-l", c.options.User)
	}
	if c.options.Key != "" {
		flags = append(flags, "-i", c.options.Key)
	}
	cmd := exec.Command(c.program, slices.Concat(flags, []string{"--", c.options.Host}, remote)...)
	// The ssh for a jump host does not inherit BatchMode.
	cmd.Env = append(slices.Clip(c.options.Environ), "SSH_ASKPASS_REQUIRE=never")
	return cmd
}

func (c *client) Explain(stdout, stderr []byte) error {
	said := strings.TrimSpace(strings.ReplaceAll(string(stderr)+string(stdout), "\r", ""))
	lastLine := said[strings.LastIndexByte(said, '\n')+1:]
	err := &runners.UnavailableError{Reason: fmt.Sprintf("cannot log in to %s: %s", c, cmp.Or(lastLine, "ssh exited without a message"))}
	switch {
	case strings.Contains(said, "HOST IDENTIFICATION HAS CHANGED"):
		err.Reason = fmt.Sprintf("the host key of %s has changed", c)
		err.Fix = fmt.Sprintf("find out why; `ssh %s` shows the new key and how to forget the old one", c)
	case strings.Contains(said, "Host key verification failed"):
		err.Reason = fmt.Sprintf("the host key of %s is not known", c)
		err.Fix = fmt.Sprintf("run `ssh %s` once and check the fingerprint, or add the key to known_hosts", c)
	case strings.Contains(said, "Permission denied ("), strings.Contains(said, "Too many authentication failures"):
		err.Fix = "cuebox never asks for a password: load your key with `ssh-add`, or set SANDBOXER_SSH_USER and SANDBOXER_SSH_KEY"
	case strings.Contains(said, "Could not resolve hostname"):
		err.Fix = "check the name, and the Host entries of your ssh configuration"
	case strings.Contains(said, "ssh: connect to host"), strings.Contains(said, "timed out"):
		err.Fix = "check that the machine is up and that sshd listens there"
	default:
		err.Fix = fmt.Sprintf("check that `ssh %s /bin/sh -c true` works without a prompt", c)
	}
	// sshd drops connections at random while many are logging in.
	if strings.Contains(said, "_exchange_identification") {
		return busyError{err}
	}
	return err
}

type busyError struct{ error }

func (e busyError) Unwrap() error { return errors.Join(e.error, posix.ErrBusy) }
