package runnertest

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
)

// What a starter, which is the test run again as a child process, is told by its parent.
const (
	sharedVariable  = "CUEBOX_TEST_SHARED"
	sandboxVariable = "CUEBOX_TEST_STARTER_SANDBOX"
	logVariable     = "CUEBOX_TEST_STARTER_LOG"
)

// Shared returns what create makes. In the child processes of [Host] it returns
// the parent's value instead, which must survive JSON.
func Shared[T any](t *testing.T, create func() T) T {
	t.Helper()
	var value T
	if text := os.Getenv(sharedVariable); text != "" {
		assert.NilError(t, json.Unmarshal([]byte(text), &value))
		return value
	}
	value = create()
	text, err := json.Marshal(value)
	assert.NilError(t, err)
	t.Setenv(sharedVariable, string(text))
	return value
}

// starter runs act in a child process that shares the case's sandbox. It returns once act has, with
// the path of act's log. The child exits, without cleaning up, when the returned input is closed.
func (c *hostCase) starter(act func(log *os.File)) (child *exec.Cmd, input io.Closer, logPath string) {
	const ready = "the starter is ready"
	if sandbox := os.Getenv(sandboxVariable); sandbox != "" {
		log, err := os.Create(os.Getenv(logVariable))
		assert.NilError(c, err)
		c.sandbox = sandbox
		act(log)
		fmt.Println(ready)
		_, _ = io.Copy(io.Discard, os.Stdin)
		assert.NilError(c, c.host.Close())
		os.Exit(0)
	}
	logPath = filepath.Join(c.TempDir(), "log")
	child = exec.CommandContext(c.ctx, os.Args[0], "-test.run=^"+strings.ReplaceAll(regexp.QuoteMeta(c.Name()), "/", "$/^")+"$")
	child.Env = append(os.Environ(), sandboxVariable+"="+c.sandbox, logVariable+"="+logPath)
	input, err := child.StdinPipe()
	assert.NilError(c, err)
	output, err := child.StdoutPipe()
	assert.NilError(c, err)
	assert.NilError(c, child.Start())
	var said []string
	for lines := bufio.NewScanner(output); lines.Scan(); said = append(said, lines.Text()) {
		if lines.Text() == ready {
			return child, input, logPath
		}
	}
	c.Fatalf("the starter ended with %v:\n%s", child.Wait(), strings.Join(said, "\n"))
	return nil, nil, ""
}

// awaitLog returns the log once it has so many lines.
func (c *hostCase) awaitLog(path string, lines int) (text string) {
	c.Helper()
	c.eventually("the log", func() bool {
		data, _ := os.ReadFile(path)
		text = string(data)
		return strings.Count(text, "\n") >= lines
	})
	return text
}

func outlivesStarter(c *hostCase) {
	child, input, log := c.starter(func(log *os.File) {
		command := c.script(`trap 'echo later >&2' USR1; echo $$; while :; do sleep 0.02; done`)
		command.Stdout, command.Stderr = log, log
		c.start(command)
	})
	pid := c.awaitLog(log, 1)
	input.Close()
	assert.NilError(c, child.Wait())

	c.output(c.script("kill -s USR1 " + pid))
	assert.Equal(c, c.awaitLog(log, 2), pid+"later\n")
	assert.NilError(c, c.host.Clear(c.ctx, c.sandbox))
	assert.Check(c, is.Len(c.living(pid), 0))
}

func clearsAfterKilledStarter(c *hostCase) {
	_, children := c.escapes("")
	child, _, log := c.starter(func(log *os.File) {
		_, err := c.host.Lock(c.ctx, c.sandbox)
		assert.NilError(c, err)
		command, _ := c.escapes("wait")
		_, pids := c.watch(command, children)
		fmt.Fprint(log, pids)
	})
	pids := c.awaitLog(log, children)
	assert.Check(c, !c.canLock(c.sandbox))
	assert.NilError(c, child.Process.Kill())
	_ = child.Wait()

	c.eventually("the lock", func() bool { return c.canLock(c.sandbox) })
	assert.Check(c, is.Len(c.living(pids), children))
	assert.NilError(c, c.host.Clear(c.ctx, c.sandbox))
	assert.Check(c, is.Len(c.living(pids), 0))
}
