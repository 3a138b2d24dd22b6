package posix

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/cuebox/cuebox/runners/internal/detach"
	"github.com/cuebox/cuebox/runners/internal/fence"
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
type shell struct {
	carrier Carrier
	client  *exec.Cmd
	exited  chan struct{}
	token   string
	stdin   *os.File
	// stdout is nil where the carrier writes straight to a log file, which gets no marks.
	stdout, stderr *bufio.Reader
	ourEnds        []*os.File
}

// refusal is the reason that a script gave to fail.
type refusal string

func (r refusal) Error() string { return string(r) }

func startShell(carrier Carrier, log *os.File, args ...string) (*shell, error) {
	s := &shell{carrier: carrier, client: carrier.Command(args...), exited: make(chan struct{}), token: rand.Text()}
	inR, inW, inErr := os.Pipe()
	outR, outW, outErr := os.Pipe()
	errR, errW, errErr := os.Pipe()
	defer closeAll(inR, outW, errW)
	s.stdin, s.ourEnds = inW, []*os.File{inW, outR, errR}
	s.client.Stdin, s.client.Stdout, s.client.Stderr = inR, log, errW
	s.stderr = bufio.NewReader(errR)
	if log == nil {
		s.client.Stdout, s.stdout = outW, bufio.NewReaderSize(outR, 32<<10)
	}
	detach.Command(s.client)
	err := errors.Join(inErr, outErr, errErr)
	if err == nil {
		err = s.client.Start()
	}
	if err != nil {
		closeAll(s.ourEnds...)
		return nil, fmt.Errorf("connect to %s: %w", carrier, err)
	}
	go func() {
		_ = s.client.Wait()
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

func (s *shell) beginMarks() string { return s.marks("<", "") }

// begin sends a script and waits until it has begun. The shell is of no use after an error.
func (s *shell) begin(ctx context.Context, script string) error {
	defer context.AfterFunc(ctx, s.abort)()
	// The braces make the shell read all of it before it runs any.
	go fmt.Fprintf(s.stdin, "{\nbegin() { %s; }\nend() { %s; }\nfail() { printf '\\n%s%%s\\n' \"$*\" >&2; exit 1; }\n%s\n}\n",
		s.beginMarks(), s.marks(">", `$1\n`), failurePrefix, script)
	var stdout, stderr excerpt
	if s.copyToMarks("<", &stdout, &stderr) == nil {
		return nil
	}
	s.abort()
	if err := ctx.Err(); err != nil {
		return err
	}
	if _, reason, failed := strings.Cut(string(stderr), failurePrefix); failed {
		reason, _, _ = strings.Cut(reason, "\n")
		return refusal(reason)
	}
	return s.carrier.Explain(stdout, stderr)
}

// end passes on the script's output and returns its status.
func (s *shell) end(stdout, stderr io.Writer) (int, error) {
	if s.copyToMarks(">", stdout, stderr) == nil {
		line, err := s.stderr.ReadString('\n')
		if status, badNumber := strconv.Atoi(strings.TrimSpace(line)); err == nil && badNumber == nil {
			return status, nil
		}
	}
	s.abort()
	return 0, fmt.Errorf("lost the connection to %s", s.carrier)
}

func (s *shell) copyToMarks(kind string, stdout, stderr io.Writer) error {
	copyOne := func(dst io.Writer, src *bufio.Reader) error {
		if src == nil {
			return nil
		}
		err := fence.Copy(dst, src, fence.Mark(s.token+kind))
		if err != nil {
			// A helper of the carrier may hold the other stream open for ever.
			time.AfterFunc(lastWords, s.abort)
		}
		return err
	}
	first := make(chan error, 1)
	go func() { first <- copyOne(stdout, s.stdout) }()
	return errors.Join(copyOne(stderr, s.stderr), <-first)
}

// release tells the far shell that nothing more will come.
func (s *shell) release() {
	closeAll(s.ourEnds...)
	time.AfterFunc(lastWords, s.abort)
}

func (s *shell) abort() {
	_ = s.client.Process.Kill()
	closeAll(s.ourEnds...)
}

// excerpt keeps the end of what is written to it.
type excerpt []byte

func (e *excerpt) Write(p []byte) (int, error) {
	const limit = 4 << 10
	if *e = append(*e, p...); len(*e) > limit {
		*e = bytes.Clone((*e)[len(*e)-limit:])
	}
	return len(p), nil
}
