package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/policy"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// parseHere has this machine's PowerShell parse a script. Trees are kept, since a start takes half a second.
func (e *Engine) parseHere(ctx context.Context, script string) (*policy.Tree, error) {
	if tree, ok := e.parsed.Load(script); ok {
		return tree.(*policy.Tree), nil
	}
	host, err := e.host(ctx, Target{Runner: "local"})
	if err != nil {
		return nil, err
	} else if host.Info().PowerShell == "" {
		return nil, errors.New("this machine has no PowerShell")
	}
	tree, err := parseWith(host.Info().PowerShell, script, func(args []string, streams runners.Streams) (int, error) {
		command := runners.Command{Sandbox: "parser-" + state.NewID(), Args: args, Dir: os.TempDir(), Env: host.Info().Env, Streams: streams}
		defer host.Clear(context.WithoutCancel(ctx), command.Sandbox) //nolint:errcheck // the parser has ended, or ends by itself
		process, err := host.Start(ctx, command)
		if err != nil {
			return 0, err
		}
		return await(ctx, process)
	})
	if err == nil {
		e.parsed.Store(script, tree)
	}
	return tree, err
}

// parseThere parses a step's script with the PowerShell that is to run it, whose aliases count.
func (s *sandbox) parseThere(ctx context.Context, step plan.Step) (*policy.Tree, error) {
	if step.OneOff == nil && step.Container == "" && !s.stack.Host.Info().Remote {
		return s.parseHere(ctx, step.Text)
	}
	return parseWith(step.Args[0], step.Text, func(args []string, streams runners.Streams) (int, error) {
		parser := plan.Step{Command: plan.Command{Args: args}, Container: step.Container}
		if step.OneOff == nil {
			return s.dispatch(ctx, parser, streams)
		}
		create, err := s.prepareHeld(*step.OneOff)
		if err != nil {
			return 0, err
		}
		name := create.Container.Name + "_parser"
		defer s.discard(ctx, name)
		if err := s.stack.Warm(ctx, name, create.Container); err != nil {
			return 0, err
		}
		return s.stack.Engine.Exec(ctx, name, runners.Exec{Args: args, Streams: streams})
	})
}

func parseWith(powerShell, script string, run func([]string, runners.Streams) (int, error)) (*policy.Tree, error) {
	args, stdin := policy.ParserCommand(powerShell, script)
	var stdout, stderr bytes.Buffer
	exit, err := run(args, runners.Streams{Stdin: bytes.NewReader(stdin), Stdout: &stdout, Stderr: &stderr})
	if err != nil {
		return nil, err
	} else if exit != 0 {
		return nil, fmt.Errorf("%s exited with status %d: %s", powerShell, exit, strings.TrimSpace(stderr.String()))
	}
	return policy.DecodeTree(stdout.Bytes())
}
