//go:build linux || windows

package wsl2_test

import (
	"bytes"
	"context"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/runnertest"
	"github.com/cuebox/cuebox/runners/wsl2"
)

func open(t *testing.T, options wsl2.Options) runners.Host {
	t.Helper()
	host, err := wsl2.Open(t.Context(), options)
	assert.NilError(t, err)
	t.Cleanup(func() {
		assert.Check(t, host.Clear(context.Background(), t.Name()))
		assert.Check(t, host.Close())
	})
	return host
}

func conform(t *testing.T, create func() wsl2.Options) {
	options := runnertest.Shared(t, create)
	runnertest.Host(t, func(t *testing.T) runners.Host {
		host, err := wsl2.Open(t.Context(), options)
		assert.NilError(t, err)
		return host
	})
}

// output runs a command that must succeed, in the sandbox named after the test.
func output(t *testing.T, host runners.Host, dir string, args ...string) string {
	t.Helper()
	var text bytes.Buffer
	process, err := host.Start(t.Context(), runners.Command{
		Sandbox: t.Name(), Args: args, Dir: dir, Env: host.Info().Env, Streams: runners.Streams{Stdout: &text, Stderr: &text},
	})
	assert.NilError(t, err)
	status, err := process.Wait()
	assert.NilError(t, err)
	assert.Equal(t, status, 0, text.String())
	return text.String()
}
