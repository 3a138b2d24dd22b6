package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"gotest.tools/v3/assert"
)

// process is a program that a test has started. It is killed when the test ends.
type process struct {
	t        testing.TB
	cmd      *exec.Cmd
	done     chan struct{}
	out, err transcript
	// all holds both streams, in the order of their arrival.
	all transcript
	// terminal is the keyboard and screen of a process started by onTerminal.
	terminal *os.File
}

type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

// command prepares a program to run in the repository, for launch or onTerminal.
func (f *fixture) command(program string, args ...string) *exec.Cmd {
	if program == "cuebox" {
		program = f.path("bin", program)
	}
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = f.repo, f.env, 10*time.Second
	return cmd
}

// exec starts any program.
func (f *fixture) exec(program string, args ...string) *process {
	f.t.Helper()
	return f.launch(f.command(program, args...))
}

// launch starts cmd, and records the streams that it has not redirected.
func (f *fixture) launch(cmd *exec.Cmd) *process {
	f.t.Helper()
	p := &process{t: f.t, cmd: cmd, done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = io.MultiWriter(&p.out, &p.all)
	}
	if cmd.Stderr == nil {
		cmd.Stderr = io.MultiWriter(&p.err, &p.all)
	}
	assert.NilError(f.t, cmd.Start())
	p.supervise(func() {})
	return p
}

// onTerminal starts cmd on a terminal of 100 columns and 30 rows.
func (f *fixture) onTerminal(cmd *exec.Cmd) *process {
	f.t.Helper()
	cmd.Env = append([]string{"TERM=xterm-256color", "LANG=C.UTF-8"}, cmd.Env...)
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Cols: 100, Rows: 30})
	assert.NilError(f.t, err)
	f.t.Cleanup(func() { terminal.Close() })
	p := &process{t: f.t, cmd: cmd, done: make(chan struct{}), terminal: terminal}
	drained := make(chan struct{})
	go func() {
		_, _ = io.Copy(&p.all, terminal)
		close(drained)
	}()
	p.supervise(func() {
		select {
		case <-drained:
		case <-time.After(cmd.WaitDelay):
		}
	})
	return p
}

func (p *process) supervise(drain func()) {
	go func() {
		_ = p.cmd.Wait()
		drain()
		close(p.done)
	}()
	p.t.Cleanup(func() {
		_ = p.cmd.Process.Kill()
		<-p.done
	})
}

func (p *process) stdout() string { return p.out.String() }
func (p *process) stderr() string { return p.err.String() }
func (p *process) output() string { return p.all.String() }

func (p *process) signal(signal os.Signal) {
	p.t.Helper()
	assert.NilError(p.t, p.cmd.Process.Signal(signal), p.output())
}

func (p *process) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// wait returns the exit status, which is 128+n after death by signal n.
func (p *process) wait() int {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(patience):
		_ = p.cmd.Process.Signal(syscall.SIGQUIT) // for the stacks
		time.Sleep(time.Second)
		p.t.Fatalf("%v does not end:\n%s", p.cmd.Args, p.output())
	}
	if status := p.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal())
	}
	return p.cmd.ProcessState.ExitCode()
}

// exits waits for the process to end with the given status.
func (p *process) exits(status int) *process {
	p.t.Helper()
	if got := p.wait(); got != status {
		p.t.Fatalf("%v ended with %d, not %d:\n%s", p.cmd.Args, got, status, p.output())
	}
	return p
}

// await waits until the output matches pattern, and returns the match and its groups.
// On a process that has ended it is a plain assertion.
func (p *process) await(pattern string) []string {
	p.t.Helper()
	return p.awaitNth(1, pattern)
}

func (p *process) awaitNth(n int, pattern string) []string {
	p.t.Helper()
	expression := regexp.MustCompile("(?m)" + pattern)
	var matches [][]string
	_ = retry(func() error {
		ended := p.ended()
		if matches = expression.FindAllStringSubmatch(p.output(), n); len(matches) < n && !ended {
			return fmt.Errorf("%d matches", len(matches))
		}
		return nil
	})
	if len(matches) < n {
		p.t.Fatalf("%v printed %#q %d times, not %d:\n%s", p.cmd.Args, pattern, len(matches), n, p.output())
	}
	return matches[n-1]
}

// json returns a value of the document on standard output, by a path of [jsonAt].
func (p *process) json(path string) string {
	p.t.Helper()
	value, err := jsonAt(p.stdout(), path)
	assert.NilError(p.t, err, p.output())
	return value
}
