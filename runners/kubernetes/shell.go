package kubernetes

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/kubernetes/internal/api"
)

// answerPatience is how long a shell may take to answer. A lost node shows before that.
const answerPatience = 90 * time.Second

// shell runs the functions of service.sh in a service's container. It stays connected, so a
// question takes a millisecond and no request. It is safe for concurrent use.
type shell struct {
	pod *pod
	// turn holds the connection, or nil, while nobody asks.
	turn chan *connection

	mu sync.Mutex
	// woken is closed, and replaced, when notify has written or the connection has ended.
	woken chan struct{}
}

type connection struct {
	input  *io.PipeWriter
	output *bufio.Reader
	token  string
	close  context.CancelFunc
}

func newShell(p *pod) *shell {
	s := &shell{pod: p, turn: make(chan *connection, 1), woken: make(chan struct{})}
	s.turn <- nil
	return s
}

// Write takes the shell's descriptor 3.
func (s *shell) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.woken)
	s.woken = make(chan struct{})
	return len(p), nil
}

func (s *shell) wakeUp() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.woken
}

func (s *shell) connect() *connection {
	ctx, cancel := context.WithCancel(s.pod.alive)
	stdin, input := io.Pipe()
	output, stdout := io.Pipe()
	context.AfterFunc(ctx, func() { output.Close() })
	prelude := "exec 3>&2 2>&1\n" + script("service.sh") + "[ ! -e $me ] || . $me\n"
	go func() {
		streams := runners.Streams{Stdin: io.MultiReader(strings.NewReader(prelude), stdin), Stdout: stdout, Stderr: s}
		exit, err := s.pod.pods.client.Exec(ctx, s.pod.name, serviceContainer, []string{busybox, "sh"}, streams)
		if err == nil {
			err = fmt.Errorf("%w: the shell ended with status %d", api.ErrBroken, exit)
		}
		stdin.Close()
		stdout.CloseWithError(err)
		_, _ = s.Write(nil)
	}()
	return &connection{input: input, output: bufio.NewReader(output), token: rand.Text(), close: cancel}
}

// ask runs commands that may safely run twice, and returns what they printed and their status. It outlasts a short outage.
func (s *shell) ask(ctx context.Context, commands string) (output string, exit int, err error) {
	ctx, done := s.pod.within(ctx)
	defer done()
	for began := time.Now(); ; {
		output, exit, err = s.askOnce(ctx, commands)
		_, unavailable := errors.AsType[*runners.UnavailableError](err)
		switch {
		case ctx.Err() != nil:
			return "", 0, context.Cause(ctx)
		case err == nil || unavailable:
			return output, exit, err
		case api.Refused(err, http.StatusUnauthorized, http.StatusForbidden):
			return "", 0, clusterError("See whether `kubectl exec` works in the namespace.", "the cluster refuses commands in the pod of %s: %v", s.pod.Title, err)
		case time.Since(began) > api.Patience:
			return "", 0, s.pod.disconnected(err)
		}
		_ = sleep(ctx, min(20*time.Millisecond+time.Since(began)/2, 2*time.Second))
	}
}

// askOnce leaves a question to run its course if ctx ends, so that the connection stays in step.
func (s *shell) askOnce(ctx context.Context, commands string) (string, int, error) {
	type answer struct {
		output string
		exit   int
		err    error
	}
	var conn *connection
	select {
	case conn = <-s.turn:
	case <-ctx.Done():
		return "", 0, context.Cause(ctx)
	}
	answered := make(chan answer, 1)
	go func() {
		if conn == nil {
			conn = s.connect()
		}
		output, exit, err := conn.exchange(commands)
		if err != nil {
			conn.close()
			conn = nil
		}
		s.turn <- conn
		answered <- answer{output, exit, err}
	}()
	select {
	case got := <-answered:
		return got.output, got.exit, got.err
	case <-ctx.Done():
		return "", 0, context.Cause(ctx)
	}
}

func (c *connection) exchange(commands string) (string, int, error) {
	defer time.AfterFunc(answerPatience, c.close).Stop()
	go fmt.Fprintf(c.input, "{\n%s\n} </dev/null\nprintf '\\n%s %%s\\n' $?\n", commands, c.token)
	var output strings.Builder
	for {
		line, err := c.output.ReadString('\n')
		if err != nil {
			return "", 0, err
		}
		if status, last := strings.CutPrefix(line, c.token+" "); last {
			exit, err := strconv.Atoi(strings.TrimSpace(status))
			return strings.TrimSpace(output.String()), exit, err
		}
		output.WriteString(line)
	}
}

// tell is [shell.ask] for commands that must succeed.
func (s *shell) tell(ctx context.Context, commands string) (string, error) {
	output, exit, err := s.ask(ctx, commands)
	if err == nil && exit != 0 {
		err = fmt.Errorf("in the pod of %s: %s (exit status %d)", s.pod.Title, output, exit)
	}
	return output, err
}
