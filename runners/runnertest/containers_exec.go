package runnertest

import (
	"bytes"
	"context"
	"io"
	"strings"
	"sync"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/runners"
)

func checkExec(c *engineCase) {
	name := c.idle(runners.Container{Env: []string{"OWN=1"}})
	var stdout, stderr strings.Builder
	code, err := c.engine.Exec(c.ctx, name, runners.Exec{
		Args: inShell(`echo $OWN $ADDED $(id -u) $PWD; cat; echo oops >&2; exit 42`),
		Env:  []string{"ADDED=a=b"}, Dir: "/bin", User: "12",
		Streams: runners.Streams{Stdout: &stdout, Stderr: &stderr},
	})
	assert.NilError(c, err)
	assert.Check(c, is.DeepEqual([]string{stdout.String(), stderr.String()}, []string{"1 a=b 12 /bin\n", "oops\n"}))
	assert.Check(c, is.Equal(code, 42))

	for want, args := range map[int][]string{
		127: {"no-such-program"},
		126: {"/etc/hosts"},
		137: inShell("kill -9 $$"),
		5:   inShell("exec >&- 2>&-; sleep 0.2; exit 5"),
		1:   inShell("echo 'Error: not found' >&2; exit 1"),
		0:   inShell("sleep 600 >/dev/null 2>&1 &"),
	} {
		code, output := c.exec(name, runners.Exec{Args: args})
		assert.Check(c, is.Equal(code, want), "%q printed %s", args, output)
	}
	for _, unstartable := range []runners.Exec{{Dir: "/missing"}, {User: "missing"}} {
		unstartable.Args = []string{"true"}
		_, err := c.engine.Exec(c.ctx, name, unstartable)
		assert.Check(c, is.ErrorContains(err, "missing"))
	}
	const hasSysAdmin = `[ $((0x$(awk '/^CapEff:/ {print $2}' /proc/self/status) >> 21 & 1)) = 1 ]`
	code, err = c.engine.Exec(c.ctx, name, runners.Exec{Args: inShell(hasSysAdmin), Privileged: true})
	assert.Check(c, err == nil && code == 0 || lacksCapabilities(err), "status %d: %v", code, err)

	checkExecInput(c, name)
	checkExecTerminal(c, name)
}

func checkExecInput(c *engineCase, name string) {
	input := bytes.Repeat([]byte("\x10\x11\x00\xff\r\n"), 100_000)
	var echoed bytes.Buffer
	code, err := c.engine.Exec(c.ctx, name, runners.Exec{Args: []string{"cat"}, Streams: runners.Streams{Stdin: bytes.NewReader(input), Stdout: &echoed}})
	assert.NilError(c, err)
	assert.Check(c, code == 0 && bytes.Equal(echoed.Bytes(), input), "status %d, %d of %d bytes", code, echoed.Len(), len(input))

	code, _ = c.exec(name, runners.Exec{Args: inShell("exit 4"), Streams: runners.Streams{Stdin: bytes.NewReader(input)}})
	assert.Check(c, is.Equal(code, 4), "with unread input")
}

func checkExecTerminal(c *engineCase, name string) {
	resized := make(chan runners.WindowSize, 1)
	var screen strings.Builder
	code, err := c.engine.Exec(c.ctx, name, runners.Exec{
		Args: inShell(`size() { until [ "$(stty size 2>&1)" = "$1" ]; do sleep 0.02; done; }; size "30 100"; echo first; size "40 120"; echo second >&2; exit 6`),
		Streams: runners.Streams{
			Stdout:   onFirstWrite(&screen, func() { resized <- runners.WindowSize{Rows: 40, Columns: 120} }),
			Terminal: &runners.Terminal{Size: runners.WindowSize{Rows: 30, Columns: 100}, Resized: resized},
		},
	})
	assert.NilError(c, err)
	assert.Check(c, is.Equal(code, 6))
	assert.Check(c, is.DeepEqual(strings.Fields(screen.String()), []string{"first", "second"}))
}

func checkExecKill(c *engineCase) {
	name := c.idle(runners.Container{Init: true})
	c.exec(name, runners.Exec{Args: inShell("sleep 601 >/dev/null 2>&1 &")})
	for _, exec := range []runners.Exec{
		{Args: inShell(`(setsid sleep 700 &); env -i sleep 700 & (env -i sleep 700 &); echo up; sleep 700`), User: "12"},
		{Args: append([]string{"env", "-i"}, inShell("echo up; /bin/sleep 700; :")...)},
	} {
		err := c.cancelOnOutput(name, exec)
		assert.Check(c, is.Error(err, context.Canceled.Error()))
	}
	_, processes := c.exec(name, runners.Exec{Args: []string{"ps"}})
	assert.Check(c, !strings.Contains(processes, "700") && strings.Contains(processes, "601"), processes)

	err := c.cancelOnOutput(name, runners.Exec{Args: inShell("rm /bin/sh; echo up; sleep 700")})
	assert.Check(c, is.ErrorIs(err, context.Canceled))
	assert.Check(c, is.ErrorContains(err, "may still be running"))
}

func (c *engineCase) cancelOnOutput(name string, exec runners.Exec) error {
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	exec.Stdout = onFirstWrite(io.Discard, cancel)
	_, err := c.engine.Exec(ctx, name, exec)
	return err
}

type triggerWriter struct {
	to      io.Writer
	trigger func()
}

func onFirstWrite(to io.Writer, f func()) io.Writer { return triggerWriter{to, sync.OnceFunc(f)} }

func (w triggerWriter) Write(p []byte) (int, error) {
	w.trigger()
	return w.to.Write(p)
}
