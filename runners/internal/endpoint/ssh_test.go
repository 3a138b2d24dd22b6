package endpoint

import (
	"context"
	"errors"
	"slices"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/runners"
)

// notingHost is a remote host that notes a command, and does not start it.
type notingHost struct {
	runners.Host
	command runners.Command
}

func (*notingHost) Info() runners.HostInfo {
	return runners.HostInfo{Remote: true, Login: []string{"SSH_AUTH_SOCK=/far/agent"}}
}

func (h *notingHost) Start(_ context.Context, command runners.Command) (runners.Process, error) {
	h.command = command
	return nil, errors.ErrUnsupported
}

func TestSSHFromARemoteHostGetsNoneOfTheCallersVariables(t *testing.T) {
	host := &notingHost{}
	_, err := Dialer{Host: host, Env: []string{"TOKEN=secret"}, Program: "docker"}.dial(t.Context(), Address{Scheme: "ssh", Host: "engine.test"})
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	env := host.command.Env
	assert.Assert(t, slices.Contains(env, "SSH_AUTH_SOCK=/far/agent") && !slices.Contains(env, "TOKEN=secret"), env)
}
