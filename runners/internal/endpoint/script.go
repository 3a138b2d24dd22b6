package endpoint

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cuebox/cuebox/runners"
)

// Installed reports whether the host has the engine's client.
func (d Dialer) Installed(ctx context.Context) bool {
	if !d.Host.Info().Remote {
		return d.Env.Program(d.Program) != ""
	}
	return Script(ctx, d.Host, nil, `command -v "$1"`, d.Program) == nil
}

// Script runs a short shell script on host, with env added to the basic variables. It kills the script
// when ctx ends, and leaves nothing behind. A failure is worded by the script's stderr.
func Script(ctx context.Context, host runners.Host, env []string, script string, args ...string) error {
	owner := newOwner()
	defer release(ctx, host, owner)
	var stderr bytes.Buffer
	process, err := host.Start(ctx, runners.Command{
		Sandbox: owner,
		Args:    append([]string{cmp.Or(host.Info().Sh, "sh"), "-c", script, "sh"}, args...),
		Env:     slices.Concat(host.Info().Env, env),
		// A host feeds a process only once it has marked it as its own, so a script can wait for that.
		Streams: runners.Streams{Stdin: strings.NewReader("\n"), Stderr: &stderr},
	})
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = process.Kill(context.WithoutCancel(ctx)) })()
	code, err := process.Wait()
	if err != nil || code == 0 {
		return err
	}
	return cmp.Or(ctx.Err(), exitError(code, stderr.String()))
}

func exitError(code int, stderr string) error {
	return fmt.Errorf("%s (exit status %d)", strings.Join(strings.Fields(stderr), " "), code)
}

// newOwner names the owner of a process that belongs to no sandbox.
func newOwner() string { return "engine-" + strings.ToLower(rand.Text()[:12]) }

func release(ctx context.Context, host runners.Host, owner string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	_ = host.Clear(ctx, owner) // Its processes end by themselves; at worst a note of them stays.
}
