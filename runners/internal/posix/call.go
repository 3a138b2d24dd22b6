package posix

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"time"
)

const (
	// maxIdle is how many shells wait for the next call. A new one costs a login.
	maxIdle      = 2
	connectTries = 8
)

// scriptError is a script that ran and failed.
type scriptError struct {
	status int
	stderr string
}

func (e *scriptError) Error() string {
	return cmp.Or(e.stderr, fmt.Sprintf("exit status %d", e.status))
}

// launch starts a shell with args, and in it the script that compose returns.
func (h *Host) launch(ctx context.Context, log *os.File, compose func(*shell) string, args ...string) (*shell, error) {
	for try := 1; ; try++ {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		sh, err := h.startShell(log, append(args, "/bin/sh", "-s"))
		if err != nil {
			return nil, err
		}
		if err = sh.begin(ctx, compose(sh)); err == nil {
			return sh, nil
		}
		if !errors.Is(err, ErrBusy) || try == connectTries {
			return nil, err
		}
		select {
		case <-ctx.Done():
		case <-time.After(rand.N(time.Duration(try) * 200 * time.Millisecond)):
		}
	}
}

// startShell does not overlap with Close. On Windows, a program that exits
// while it starts another, as for a spare connection, leaves that suspended for ever.
func (h *Host) startShell(log *os.File, args []string) (*shell, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return nil, fmt.Errorf("connect to %s: %w", h.carrier, net.ErrClosed)
	}
	return startShell(h.carrier, log, args...)
}

// begin starts a script in a shell that has the login's environment.
func (h *Host) begin(ctx context.Context, script string) (*shell, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if sh := h.takeIdle(); sh != nil {
		err := sh.begin(ctx, script)
		if err == nil {
			return sh, nil
		}
		// The connection may have dropped while the shell was idle.
		if _, refused := errors.AsType[refusal](err); refused {
			return nil, err
		}
	}
	return h.launch(ctx, nil, func(*shell) string { return script })
}

func (h *Host) takeIdle() *shell {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.idle) == 0 {
		return nil
	}
	sh := h.idle[0]
	h.idle = h.idle[1:]
	return sh
}

func (h *Host) putIdle(sh *shell) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed || len(h.idle) == maxIdle {
		sh.release()
		return
	}
	h.idle = append(h.idle, sh)
}

// logInAhead starts a shell for the next call, so that its login overlaps with other work.
// If it fails, that call starts another and reports.
func (h *Host) logInAhead() {
	if sh, err := h.startShell(nil, []string{"/bin/sh", "-s"}); err == nil {
		h.putIdle(sh)
	}
}

// call runs a script to its end. feed, if not nil, writes its input.
func (h *Host) call(ctx context.Context, script string, feed func(io.Writer) error, stdout io.Writer) error {
	input := "</dev/null"
	if feed != nil {
		input = ""
	}
	sh, err := h.begin(ctx, fmt.Sprintf("begin\n(\n%s\n) %s\nend $?", script, input))
	if err != nil {
		return err
	}
	stopWatching := context.AfterFunc(ctx, sh.abort)
	fed := make(chan error, 1)
	if feed == nil {
		fed <- nil
	} else {
		h.logInAhead() // a shell that was fed cannot be used again
		go func() {
			fed <- feed(sh.stdin)
			sh.stdin.Close()
		}()
	}
	var stderr excerpt
	status, err := sh.end(stdout, &stderr)
	if stopWatching() && err == nil && feed == nil {
		h.putIdle(sh)
	} else {
		sh.release()
	}
	if err == nil && status != 0 {
		err = &scriptError{status, strings.TrimSpace(string(stderr))}
	}
	if feedErr := <-fed; err == nil || errors.Is(feedErr, errUnreadable) {
		err = feedErr
	}
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return nil
}

// output runs a script and returns what it printed.
func (h *Host) output(ctx context.Context, script string) (string, error) {
	var stdout strings.Builder
	err := h.call(ctx, script, nil, &stdout)
	return stdout.String(), err
}

// Output runs a short command in the login's environment and returns what it printed.
func (h *Host) Output(ctx context.Context, args ...string) (string, error) {
	return h.output(ctx, Quote(args...))
}
