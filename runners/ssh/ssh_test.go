package ssh_test

import (
	"os"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/e2e/testbed/sshd"
	"github.com/cuebox/cuebox/runners"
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
