package limits

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/scriptcheck"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// RunFunc runs a command to its end.
type RunFunc func(ctx context.Context, args []string, streams runners.Streams) (int, error)

// parse returns nil unless a step is a PowerShell script. That is parsed through run by
// the PowerShell that is to run it, whose aliases count, or else by this machine's.
func (c *Checker) parse(ctx context.Context, step plan.Step, run RunFunc) (*scriptcheck.Tree, error) {
	if step.Shell != "powershell" {
		return nil, nil
	}
	if run != nil {
		return parseWith(ctx, step.Args[0], step.Text, run)
	}
	if tree, ok := c.parsed.Load(step.Text); ok {
		return tree.(*scriptcheck.Tree), nil
	}
	here, err := c.runners.Machine(ctx, "")
	if err != nil {
		return nil, err
	}
	if here.Info.PowerShell == "" {
		return nil, errors.New("this machine has no PowerShell")
	}
	tree, err := parseWith(ctx, here.Info.PowerShell, step.Text, here.Run)
	if err == nil {
		c.parsed.Store(step.Text, tree)
	}
	return tree, err
}

func parseWith(ctx context.Context, powerShell, script string, run RunFunc) (*scriptcheck.Tree, error) {
	args, stdin := scriptcheck.ParserCommand(powerShell, script)
	var stdout, stderr bytes.Buffer
	exit, err := run(ctx, args, runners.Streams{Stdin: bytes.NewReader(stdin), Stdout: &stdout, Stderr: &stderr})
	if err != nil {
		return nil, err
	} else if exit != 0 {
		return nil, fmt.Errorf("%s exited with status %d: %s", powerShell, exit, strings.TrimSpace(stderr.String()))
	}
	return scriptcheck.DecodeTree(stdout.Bytes())
}
