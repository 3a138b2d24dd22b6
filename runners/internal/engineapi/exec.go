package engineapi

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/cuebox/cuebox/runners"
)

// DetachKeys is a sequence that nobody types. The default one cannot be switched off,
// and would hold back Ctrl-P, or end the stream in the middle of a command's input.
const DetachKeys = "ctrl-^,ctrl-_,ctrl-],ctrl-@,ctrl-^,ctrl-],ctrl-_,ctrl-@"

// ExecAPI is an engine's calls for running a command in a container.
type ExecAPI interface {
	Create(ctx context.Context, container string, exec runners.Exec) (id string, err error)
	// Attach starts the command. The stream outlives ctx.
	Attach(ctx context.Context, id string, terminal *runners.Terminal) (ExecStream, error)
	Resize(ctx context.Context, id string, size runners.WindowSize) error
	// Status may need the beginning of the output, where engines report a failed start.
	Status(ctx context.Context, id, head string) (ExecStatus, error)
}

// ExecStream carries a command's input and output.
type ExecStream interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// ExecStatus is a command at one moment.
type ExecStatus struct {
	// Ended is set once the command has exited or has failed to start.
	Ended    bool
	ExitCode int
	// StartFailure is the engine's complaint about a command that never ran.
	StartFailure string
	// PID numbers a running command on the engine's machine.
	PID         int
	ContainerID string
}

// Executor implements [runners.Access.Exec].
type Executor struct {
	API  ExecAPI
	Host runners.Host
}

// execution is a command that the engine was told to start.
type execution struct {
	Executor
	runners.Exec
	container, id string
	stream        ExecStream
	head          headRecorder
	// drained is closed when the output has ended, for the reason in streamErr.
	drained   chan struct{}
	streamErr error
}

var errNoEnd = Fail(io.ErrUnexpectedEOF, "the connection to the engine ended before the command did")

// Run runs a command to its end.
func (e Executor) Run(ctx context.Context, container string, exec runners.Exec) (int, error) {
	marker := "CUEBOX_EXEC=" + rand.Text()
	exec.Env = append(slices.Clip(exec.Env), marker)
	run, err := e.start(ctx, container, exec)
	if err != nil {
		return 0, During(err, "exec in", container)
	}
	defer run.close()
	status, err := run.wait(ctx)
	if err == nil {
		code, err := status.outcome()
		return code, During(err, "exec in", container)
	}
	if killErr := run.kill(ctx, marker); errors.Is(killErr, runners.ErrHung) {
		return 0, During(killErr, "exec in", container)
	} else if killErr != nil {
		return 0, Fail(err, "%v; the command may still be running in %s: %v", err, container, killErr)
	}
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	return 0, During(err, "exec in", container)
}

func (e Executor) start(ctx context.Context, container string, exec runners.Exec) (*execution, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var (
		id     string
		stream ExecStream
	)
	// A start that was abandoned half-way would leave a command that nobody kills.
	// And a time limit must tell a slow command from an engine that never ran it.
	err := finish(ctx, func(lasting context.Context) (err error) {
		id, err = e.API.Create(lasting, container, exec)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		stream, err = e.API.Attach(lasting, id, exec.Terminal)
		return err
	})
	if err != nil {
		return nil, err
	}
	run := &execution{Executor: e, Exec: exec, container: container, id: id, stream: stream, drained: make(chan struct{})}
	go run.drain()
	if exec.Stdin != nil {
		go run.feed()
	}
	return run, nil
}

func (x *execution) drain() {
	defer close(x.drained)
	x.streamErr = CopyOutput(x.stream, x.Terminal == nil,
		io.MultiWriter(&x.head, OrDiscard(x.Stdout)), io.MultiWriter(&x.head, OrDiscard(x.Stderr)))
	// That is how an engine hangs up on input which the command did not read.
	if Says(x.streamErr, "connection reset by peer") {
		x.streamErr = nil
	}
}

// feed ignores failures: a command need not read its input.
func (x *execution) feed() {
	_, _ = io.Copy(struct{ io.Writer }{x.stream}, x.Stdin)
	if x.Terminal == nil {
		_ = x.stream.CloseWrite()
		return
	}
	// Closing a terminal's input would end its output too.
	const endOfFile = "\x04"
	_, _ = io.WriteString(x.stream, endOfFile)
}

func (x *execution) wait(ctx context.Context) (ExecStatus, error) {
	if x.Terminal != nil {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		go x.followSize(ctx)
	}
	select {
	case <-ctx.Done():
		return ExecStatus{}, ctx.Err()
	case <-x.drained:
	}
	if x.streamErr != nil {
		return ExecStatus{}, x.streamErr
	}
	var status ExecStatus
	err := Retry(ctx, func(err error) bool { return errors.Is(err, errNoEnd) }, func() (err error) {
		if status, err = x.API.Status(ctx, x.id, string(x.head)); err == nil && !status.Ended {
			return errNoEnd
		}
		return err
	})
	if ctx.Err() != nil {
		return status, ctx.Err()
	}
	return status, err
}

// followSize also sets the first size, which Docker before 23 does not take with the start. It sends each
// size again for a while: the terminal may not be there yet, and Podman loses one that closely follows another.
func (x *execution) followSize(ctx context.Context) {
	const soon, latest = 20 * time.Millisecond, 10 * time.Second
	size, resized := x.Terminal.Size, x.Terminal.Resized
	for delay := soon; ; {
		var again <-chan time.Time
		if size != (runners.WindowSize{}) && delay < latest {
			_ = x.API.Resize(ctx, x.id, size)
			again = time.After(delay)
		}
		select {
		case next, open := <-resized:
			if open {
				size, delay = next, soon
			} else {
				resized = nil
			}
		case <-again:
			delay *= 4
		case <-ctx.Done():
			return
		}
	}
}

// close returns once nothing more is written to the caller's streams.
func (x *execution) close() {
	x.stream.Close()
	<-x.drained
}

// outcome gives a shell's exit status to a program that could not be run. Any other failed start is an error.
// The complaint holds the program's name, so no single word in it decides.
func (s ExecStatus) outcome() (int, error) {
	if s.StartFailure == "" {
		return s.ExitCode, nil
	}
	switch err := errors.New(s.StartFailure); {
	case Says(err, "stopped container", "stopped state", "has stopped", "is not running", "state improper"):
		return 0, Fail(runners.ErrNotRunning, "%v", err)
	case Says(err, "chdir ", "chdir:", "unable to find user", "unable to find group"):
	case Says(err, "not found", "no such file"):
		return 127, nil
	case Says(err, "permission denied", "is a directory", "exec format error"):
		return 126, nil
	}
	return 0, Fail(nil, "the command did not start: %s", s.StartFailure)
}

// headRecorder keeps the beginning of what is written to it.
type headRecorder []byte

func (h *headRecorder) Write(p []byte) (int, error) {
	const size = 1024
	*h = append(*h, p[:min(len(p), size-len(*h))]...)
	return len(p), nil
}

// ended waits briefly for the end of the output, and asks whether the command is over.
func (x *execution) ended(ctx context.Context) bool {
	select {
	case <-x.drained:
	case <-time.After(500 * time.Millisecond):
	}
	status, err := x.API.Status(ctx, x.id, "")
	return status.Ended || errors.Is(err, runners.ErrNotFound)
}
