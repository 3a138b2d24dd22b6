package credentials

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/moby/moby/api/types/registry"

	"github.com/cuebox/cuebox/runners/internal/detach"
	"github.com/cuebox/cuebox/runners/internal/environ"
)

const helperTimeout = 20 * time.Second

// askHelper runs a credential helper. It runs on this machine whatever the host, as the logins are the caller's.
func askHelper(ctx context.Context, env environ.Env, helper, server string) (registry.AuthConfig, error) {
	program := "docker-credential-" + helper
	path := env.Program(program)
	if path == "" {
		return registry.AuthConfig{}, fmt.Errorf("%s is not on PATH", program)
	}
	ctx, cancel := context.WithTimeout(ctx, helperTimeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, path, "get")
	cmd.Env = env.Filter(func(name string) bool { return name != "GPG_TTY" }) // Or gpg prompts there.
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(server), &stdout, &stderr
	cmd.WaitDelay = time.Second
	detach.Command(cmd)
	err := cmd.Run()

	var answer struct{ Username, Secret string }
	switch {
	case json.Unmarshal(stdout.Bytes(), &answer) == nil:
	case strings.Contains(stdout.String(), "credentials not found"):
	case ctx.Err() != nil:
		return registry.AuthConfig{}, fmt.Errorf("%s did not answer within %s", program, helperTimeout)
	case err != nil:
		return registry.AuthConfig{}, fmt.Errorf("%s: %w: %.200s", program, err, strings.TrimSpace(stderr.String()+stdout.String()))
	default:
		return registry.AuthConfig{}, fmt.Errorf("%s did not answer in JSON", program)
	}
	if answer.Username == "<token>" {
		return registry.AuthConfig{IdentityToken: answer.Secret}, nil
	}
	return registry.AuthConfig{Username: answer.Username, Password: answer.Secret}, nil
}
