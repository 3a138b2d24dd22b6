package posix

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/hostwide"
	"github.com/cuebox/cuebox/runners/internal/proctree"
)

type process struct {
	host     *Host
	launcher launcher
	done     chan struct{}
	status   int
	err      error
}

func (h *Host) Start(ctx context.Context, command runners.Command) (runners.Process, error) {
	l := launcher{far: h.far, command: command, sandbox: h.SandboxDir(command.Sandbox), token: hostwide.NewToken()}
	if err := l.check(); err != nil {
		return nil, err
	}
	log := logFile(command.Stdout)
	sh, err := h.launch(ctx, log, l.script, "/usr/bin/env", "-i")
	if _, refused := errors.AsType[refusal](err); refused {
		return nil, fmt.Errorf("cannot start in %s on %s: %w", command.Dir, h.carrier, err)
	} else if err != nil {
		return nil, err
	}
	p := &process{host: h, launcher: l, done: make(chan struct{})}
	go func() {
		if command.Stdin != nil {
			_, _ = io.Copy(sh.stdin, command.Stdin) // A process need not read its input.
		}
		sh.stdin.Close()
	}()
	if command.Terminal != nil {
		go p.followSize(context.WithoutCancel(ctx), command.Terminal.Resized)
	}
	go p.follow(sh, log)
	return p, nil
}

// logFile returns w if it is a regular file. The carrier writes to that itself, and so goes on when we are gone.
func logFile(w io.Writer) *os.File {
	if file, ok := w.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return file
		}
	}
	return nil
}

func (p *process) follow(sh *shell, log *os.File) {
	streams := p.launcher.command.Streams
	p.status, p.err = sh.end(cmp.Or(streams.Stdout, io.Discard), cmp.Or(streams.Stderr, io.Discard))
	go func() {
		<-sh.stderr.skipped
		<-sh.exited
		closeAll(sh.ourEnds...)
	}()
	if log != nil {
		awaitLog(log, sh.exited)
	}
	close(p.done)
}

// awaitLog waits for the carrier to write the last of the output, since a log has no mark to
// tell. The carrier then exits, unless a background child holds it: in that case, quiet must do.
func awaitLog(log *os.File, exited <-chan struct{}) {
	size := func() int64 {
		if info, err := log.Stat(); err == nil {
			return info.Size()
		}
		return 0
	}
	for range 2 {
		before := size()
		select {
		case <-exited:
			return
		case <-time.After(lastWords):
		}
		if size() == before {
			return
		}
	}
}

func (p *process) followSize(ctx context.Context, sizes <-chan runners.WindowSize) {
	for {
		select {
		case size, ok := <-sizes:
			if !ok {
				return
			}
			_, _ = p.host.output(ctx, p.launcher.resizeScript(size)) // The process may have just ended.
		case <-p.done:
			return
		}
	}
}

func (p *process) Wait() (int, error) {
	<-p.done
	return p.status, p.err
}

func (p *process) Kill(ctx context.Context) error {
	trees, err := p.host.readLedger(ctx, p.launcher.command.Sandbox)
	if err != nil {
		return err
	}
	return p.host.killTrees(ctx, slices.DeleteFunc(trees, func(t proctree.Tree) bool { return t.Token != p.launcher.token })...)
}
