package posix

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/detach"
)

const (
	// lastWords is how long a carrier gets to finish by itself.
	lastWords = 2 * time.Second
	// failurePrefix starts the line in which a script says why it cannot begin.
	failurePrefix = "cuebox-failure: "
)

// shell is a far /bin/sh that reads scripts from its standard input.
//
// A script calls begin when it is ready, or fail if it cannot be. It calls end with its status.
// Those write marks to both streams, which part its output from what a login script printed
// before and what a background child prints after. Input that follows a script is sent only
// once it has begun, because the shell reads ahead.
//
// A carrier may deliver the two streams in any order, and hold one up while the other is full.
// So no mark is ever waited for while the other stream goes unread.
type shell struct {
	carrier starter
	kill    func()
	exited  chan struct{}
	token   string
	stdin   *os.File
	// stdout is nil where the carrier writes straight to a log file, which gets no marks.
	stdout, stderr *output
	ourEnds        []*os.File
}

// refusal is the reason that a script gave to fail.
type refusal string

func (r refusal) Error() string { return string(r) }

// starter is a way to the far end.
type starter interface {
	String() string
	Explain(stdout, stderr []byte) error
	// start runs args there. It calls ends.release once it needs them no longer, also if it fails.
	start(args []string, ends farEnds) (kill, wait func(), err error)
}

// farEnds is the standard streams of a far program.
type farEnds struct {
	stdin, stdout, stderr *os.File
	release               func()
}

// program reaches the far end through a local program.
type program struct{ Carrier }

func (p program) start(args []string, ends farEnds) (kill, wait func(), err error) {
	defer ends.release()
	client := p.Command(args...)
	client.Stdin, client.Stdout, client.Stderr = ends.stdin, ends.stdout, ends.stderr
	detach.Command(client)
	return func() { _ = client.Process.Kill() }, func() { _ = client.Wait() }, client.Start()
}

func startShell(carrier starter, log *os.File, args ...string) (*shell, error) {
	s := &shell{carrier: carrier, exited: make(chan struct{}), token: rand.Text()}
	inR, inW, inErr := os.Pipe()
	outR, outW, outErr := os.Pipe()
	errR, errW, errErr := os.Pipe()
	s.stdin, s.ourEnds = inW, []*os.File{inW, outR, errR}
	ends := farEnds{inR, cmp.Or(log, outW), errW, func() { closeAll(inR, outW, errW) }}
	var wait func()
	err := errors.Join(inErr, outErr, errErr)
	if err == nil {
		s.kill, wait, err = carrier.start(args, ends)
	} else {
		ends.release()
	}
	if err != nil {
		closeAll(s.ourEnds...)
		return nil, fmt.Errorf("connect to %s: %w", carrier, err)
	}
	s.stderr = newOutput(errR, s.token)
	if log == nil {
		s.stdout = newOutput(outR, s.token)
	}
	go func() {
		wait()
		close(s.exited)
	}()
	return s, nil
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		file.Close()
	}
}

// marks returns the commands that write a mark to both streams, and tail after the one on stderr.
func (s *shell) marks(kind, tail string) string {
	commands := fmt.Sprintf(`printf "\377%s%s%s" >&2`, s.token, kind, tail)
	if s.stdout != nil {
		commands = fmt.Sprintf(`printf "\377%s%s"; %s`, s.token, kind, commands)
	}
	return commands
}

func (s *shell) beginMarks() string { return s.marks(beginMark, "") }

// begin sends a script and waits until it has begun. The shell is of no use after an error.
func (s *shell) begin(ctx context.Context, script string) error {
	defer context.AfterFunc(ctx, s.abort)()
	// The braces make the shell read all of it before it runs any.
	go fmt.Fprintf(s.stdin, "{\nbegin() { %s; }\nend() { %s; }\nfail() { printf '\\n%s%%s\\n' \"$*\" >&2; exit 1; }\n%s\n}\n",
		s.beginMarks(), s.marks(endMark, `$1\n`), failurePrefix, script)
	if s.awaitBegin() {
		return nil
	}
	s.abort()
	if err := ctx.Err(); err != nil {
		return err
	}
	if _, reason, failed := strings.Cut(string(s.stderr.before), failurePrefix); failed {
		reason, _, _ = strings.Cut(reason, "\n")
		return refusal(reason)
	}
	return s.carrier.Explain(cmp.Or(s.stdout, &output{}).before, s.stderr.before)
}

// awaitBegin reports whether either stream has its mark. If not, both have ended.
func (s *shell) awaitBegin() bool {
	first, second := s.stderr, cmp.Or(s.stdout, s.stderr)
	select {
	case <-first.skipped:
	case <-second.skipped:
		first, second = second, first
	}
	if s.abortSoonAfter(first.err) == nil {
		return true
	}
	<-second.skipped
	return false
}

// end passes on the script's output and returns its status. What comes later is dropped.
func (s *shell) end(stdout, stderr io.Writer) (status int, err error) {
	copied := make(chan error, 1)
	go func() { copied <- s.abortSoonAfter(s.stdout.copyScript(stdout, nil)) }()
	if errors.Join(s.abortSoonAfter(s.stderr.copyScript(stderr, &status)), <-copied) != nil {
		s.abort()
		return 0, &runners.UnavailableError{Reason: fmt.Sprintf("lost the connection to %s", s.carrier)}
	}
	return status, nil
}

// abortSoonAfter is for the error of one stream: a helper of the carrier may hold the other open for ever.
func (s *shell) abortSoonAfter(err error) error {
	if err != nil {
		time.AfterFunc(lastWords, s.abort)
	}
	return err
}

// release tells the far shell that nothing more will come.
func (s *shell) release() {
	time.AfterFunc(lastWords, s.abort)
	closeAll(s.ourEnds...)
}

func (s *shell) abort() {
	s.kill()
	closeAll(s.ourEnds...)
}
