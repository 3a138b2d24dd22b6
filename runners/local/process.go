package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/environ"
	"github.com/cuebox/cuebox/runners/internal/hostwide"
	"github.com/cuebox/cuebox/runners/internal/proctree"
)

type process struct {
	tree   proctree.Tree
	done   chan struct{}
	status int
	err    error
}

func (h *host) Start(ctx context.Context, command runners.Command) (runners.Process, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if len(command.Args) == 0 {
		return nil, errors.New("the command is empty")
	}
	if info, err := os.Stat(cmp.Or(command.Dir, ".")); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("cannot start in %s: there is no such folder", command.Dir)
	}
	path, err := environ.Env(command.Env).LookPath(command.Args[0], command.Dir)
	if err != nil {
		return startFailure(command, err)
	}
	ledger := h.ledger(command.Sandbox)
	p := &process{tree: proctree.Tree{Token: hostwide.NewToken(), Name: command.Name}, done: make(chan struct{})}
	if err := ledger.add(p.tree); err != nil {
		return nil, fmt.Errorf("record the process: %w", err)
	}
	wires, err := connect(command.Streams)
	if err != nil {
		return nil, err
	}
	cmd, err := spawn(&p.tree, wires.terminal, exec.Cmd{
		Path: path, Args: command.Args, Dir: command.Dir,
		Env:   append(slices.Clip(command.Env), hostwide.TokenVariable+"="+p.tree.Token.String()),
		Stdin: wires.stdin, Stdout: wires.stdout, Stderr: wires.stderr,
	})
	if err != nil {
		wires.finish()
		return startFailure(command, err)
	}
	ledger.update(p.tree)
	wires.started()
	go p.reap(cmd, wires, ledger)
	return p, nil
}

func (p *process) reap(cmd *exec.Cmd, wires *wiring, ledger ledger) {
	defer close(p.done)
	err := cmd.Wait()
	ledger.update(seenNow(p.tree))
	wires.finish()
	if cmd.ProcessState == nil {
		p.err = err
		return
	}
	p.status = exitStatus(cmd.ProcessState)
}

func (p *process) Wait() (int, error) {
	<-p.done
	return p.status, p.err
}

func (p *process) Kill(ctx context.Context) error {
	return killTrees(ctx, []proctree.Tree{p.tree})
}

// refused is a program that could not be run. Its value is the status that a shell gives.
type refused int

func (r refused) Wait() (int, error)       { return int(r), nil }
func (refused) Kill(context.Context) error { return nil }

// startFailure reports, as a shell does, a failure that is the program's. Any other is an error.
func startFailure(command runners.Command, err error) (runners.Process, error) {
	status, reason := refused(126), "cannot be executed"
	switch {
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		status, reason = 127, "not found"
	case errors.Is(err, fs.ErrPermission), errors.Is(err, errBadFormat):
	default:
		return nil, fmt.Errorf("start %s: %w", command.Args[0], err)
	}
	out := command.Stderr
	if command.Terminal != nil {
		out = command.Stdout
	}
	if out != nil {
		fmt.Fprintf(out, "%s: %s\n", command.Args[0], reason)
	}
	return status, nil
}

func (h *host) Mark(started runners.Process) string {
	if p, ok := started.(*process); ok {
		return p.tree.Token.String()
	}
	return ""
}

func (h *host) Running(_ context.Context, sandbox, mark string) (bool, error) {
	trees, err := h.ledger(sandbox).read()
	if trees = proctree.Marked(trees, mark); len(trees) == 0 {
		return false, err
	}
	return isRunning(trees[0])
}

func (h *host) Kill(ctx context.Context, sandbox, mark string) error {
	trees, err := h.ledger(sandbox).read()
	if err != nil {
		return err
	}
	return killTrees(ctx, proctree.Marked(trees, mark))
}
