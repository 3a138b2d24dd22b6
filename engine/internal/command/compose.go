package command

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cuebox/cuebox/engine/internal/runnerset"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/internal/symbol"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// composeTimeout bounds the wait for a compose program that only reads files.
const composeTimeout = time.Minute

// composeProgram is what an executor knows of the compose program that steps may call.
type composeProgram struct {
	written  sync.Once
	writeErr error
	asked    sync.Once
	// hashes holds the config hash of each service. It is empty if there is no such program.
	hashes map[string]string
}

// overridePath is where the plan's ComposeOverride lies on the sandbox's machine.
func (x *Executor) overridePath() string {
	const name = "compose.override.json"
	if s := x.session; s.Host().Remote {
		return path.Join(s.Host().Sandboxes, s.ID, name)
	}
	return filepath.Join(x.session.Env.Store.Scratch(x.session.ID), name)
}

func (x *Executor) composeEnv(values symbol.Values) []string {
	env := slices.Clone(symbol.Expand(x.session.Plan.ComposeEnv, values))
	for i, variable := range env {
		if strings.HasPrefix(variable, "COMPOSE_FILE=") && x.session.Plan.ComposeOverride != "" {
			env[i] += ";" + x.overridePath()
		}
	}
	return env
}

// writeOverride puts the file there before the first command that may read it.
func (x *Executor) writeOverride(ctx context.Context) error {
	s := x.session
	if s.Plan.ComposeOverride == "" {
		return nil
	}
	x.compose.written.Do(func() {
		text := s.Named(s.Plan.ComposeOverride)
		if !s.Host().Remote {
			x.compose.writeErr = state.WriteFile(x.overridePath(), []byte(text), false)
			return
		}
		write := []string{s.Host().Sh, "-c", `cat >"$0.$$" && mv "$0.$$" "$0"`, x.overridePath()}
		if exit, err := x.runUnplanned(ctx, write, nil, runners.Streams{Stdin: strings.NewReader(text)}); err != nil || exit != 0 {
			x.compose.writeErr = errors.Join(fmt.Errorf("cannot write %s on the host", x.overridePath()), err)
		}
	})
	return x.compose.writeErr
}

func (x *Executor) runUnplanned(ctx context.Context, args, env []string, streams runners.Streams) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, composeTimeout)
	defer cancel()
	command := x.hostCommand(plan.Command{Args: args, Env: env})
	command.Streams = streams
	process, err := x.session.Sandbox.Machine().Start(ctx, command)
	if err != nil {
		return 0, err
	}
	return runnerset.Await(ctx, process)
}

// LabelForCompose makes a service's container look up to date to a step's `docker compose up` or `run`, which
// would else replace it and all that it depends on. Only the program itself knows the hash that it expects.
func (x *Executor) LabelForCompose(ctx context.Context, create *plan.Create) error {
	if x.session.Plan.ComposeOverride == "" {
		return nil
	}
	if err := x.writeOverride(ctx); err != nil {
		return err
	}
	x.compose.asked.Do(func() { x.compose.hashes = x.askForHashes(ctx) })
	hash, known := x.compose.hashes[create.Service]
	if !known {
		return nil
	}
	container := &create.Container
	image, err := x.session.Sandbox.Image(ctx, runners.ImageRequest{Ref: container.Image, Platform: container.Platform, Policy: "never"})
	if err != nil {
		return err
	}
	container.Labels = maps.Clone(container.Labels)
	container.Labels["com.docker.compose.config-hash"], container.Labels["com.docker.compose.image"] = hash, image.ID
	return nil
}

// askForHashes reports no failure: the tests may use no compose program, and one that they do use says what is wrong.
func (x *Executor) askForHashes(ctx context.Context) map[string]string {
	hashes := map[string]string{}
	for _, program := range []string{"docker compose", "docker-compose"} {
		var out strings.Builder
		exit, err := x.runUnplanned(ctx, strings.Fields(program+" config --hash *"), []string{"COMPOSE_PROFILES=*"}, runners.Streams{Stdout: &out})
		if err != nil || exit != 0 {
			continue
		}
		for line := range strings.Lines(out.String()) {
			if words := strings.Fields(line); len(words) == 2 {
				hashes[words[0]] = words[1]
			}
		}
		break
	}
	return hashes
}
