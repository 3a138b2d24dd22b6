package runnertest

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/runners"
)

func describesItself(c *hostCase) {
	info := c.host.Info()
	assert.Check(c, slices.ContainsFunc(info.Env, func(v string) bool { return strings.HasPrefix(v, "PATH=") }), info.Env)
	if info.OS == "windows" {
		assert.Equal(c, info.UID, -1)
		return
	}
	assert.Equal(c, c.output(c.script("id -u; id -g; uname -s | tr A-Z a-z")), fmt.Sprintf("%d\n%d\n%s\n", info.UID, info.GID, info.OS))
}

func reportsMissingPrograms(c *hostCase) {
	status, output := c.run(c.command("no-such-program"))
	assert.Equal(c, status, 127)
	assert.Check(c, is.Contains(output, "no-such-program"))
}

func refusesBadStarts(c *hostCase) {
	command := c.command("no-such-program")
	command.Dir = "/no/such/folder"
	_, err := c.host.Start(c.ctx, command)
	assert.ErrorContains(c, err, "/no/such/folder")

	_, err = c.host.Start(c.ctx, c.command())
	assert.ErrorContains(c, err, "empty")

	ctx, cancel := context.WithCancel(c.ctx)
	cancel()
	_, err = c.host.Start(ctx, c.command("no-such-program"))
	assert.ErrorIs(c, err, context.Canceled)
}

// ssh and wsl.exe each give some of these statuses a meaning of their own.
func reportsStatuses(c *hostCase) {
	for script, want := range map[string]int{
		"exit 0": 0, "exit 1": 1, "exit 67": 67, "exit 87": 87, "exit 127": 127, "exit 255": 255,
		"kill -s TERM $$": 143, "kill -s KILL 0": 137,
	} {
		status, output := c.run(c.script(script))
		assert.Check(c, is.Equal(status, want), script)
		assert.Check(c, is.Equal(output, ""), script)
	}
}

var awkwardWords = []string{"", "a b", `it's "so"`, "$HOME `id` $(id); *", "line\nbreak\n", `back\slash\`, "-n", "größe ☃", "{path} %s"}

func passesArguments(c *hostCase) {
	output := c.output(c.script(`printf '[%s]' "$@"`, awkwardWords...))
	assert.Equal(c, output, "["+strings.Join(awkwardWords, "][")+"]")
}

func passesOnlyItsEnvironment(c *hostCase) {
	command := c.command("/usr/bin/perl", "-e", `print "$_=$ENV{$_}\0" for keys %ENV`)
	command.Env = []string{"dotted.name=a b", "UID=7", "IFS=x", "status=mine", "LARGE=" + strings.Repeat("x", 100_000)}
	for i, word := range awkwardWords {
		command.Env = append(command.Env, fmt.Sprintf("V%d=%s", i, word))
	}
	got := slices.DeleteFunc(strings.Split(c.output(command), "\x00"), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains([]string{"", "PWD", "SHLVL", "_", "CUEBOX_PROCESS", "__CF_USER_TEXT_ENCODING"}, name)
	})
	assert.DeepEqual(c, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(command.Env)))
}

func keepsVariablesOffCommandLines(c *hostCase) {
	command, secret := c.script("ps -A -ww -o args; exit"), rand.Text()
	command.Env = append(command.Env, "SECRET="+secret)
	output := c.output(command)
	assert.Check(c, is.Contains(output, "ps -A"))
	assert.Check(c, !strings.Contains(output, secret))
}

func looksProgramsUp(c *hostCase) {
	dir := c.scratch()
	c.output(c.script(`cd "$1" && mkdir bin && echo 'echo found' | tee bin/tool >bin/data && chmod +x bin/tool`, dir))
	for _, test := range []struct {
		program, path string
		want          int
	}{{"tool", dir + "/bin", 0}, {"bin/tool", "/none", 0}, {"tool", "/none", 127}, {"./bin/data", "/none", 126}, {"./bin", "/none", 126}} {
		command := c.command(test.program)
		command.Dir, command.Env = dir, []string{"PATH=" + test.path}
		status, output := c.run(command)
		assert.Check(c, is.Equal(status, test.want), "%v: %s", test, output)
		assert.Check(c, (output == "found\n") == (test.want == 0), "%v: %s", test, output)
	}
}

func carriesStreams(c *hostCase) {
	input := make([]byte, 1<<20)
	rand.Read(input)
	input[len(input)-1] = 0xff
	var stdout, stderr bytes.Buffer
	command := c.script("cat; printf problem >&2")
	command.Streams = runners.Streams{Stdin: bytes.NewReader(input), Stdout: &stdout, Stderr: &stderr}
	assert.Equal(c, c.wait(c.start(command)), 0)
	assert.Check(c, bytes.Equal(stdout.Bytes(), input), "got %d bytes", stdout.Len())
	assert.Equal(c, stderr.String(), "problem")

	assert.Equal(c, c.wait(c.start(c.script("cat && echo out && echo err >&2"))), 0, "with nil streams")

	endless, writer := io.Pipe()
	defer writer.Close()
	command = c.script("true")
	command.Stdin = endless
	assert.Equal(c, c.wait(c.start(command)), 0, "with input that never ends")
}

func keepsOrder(c *hostCase) {
	output := c.output(c.script(`i=0; while [ $((i += 1)) -le 300 ]; do echo out; echo err >&2; done`))
	assert.Equal(c, output, strings.Repeat("out\nerr\n", 300))
}

func writesToFiles(c *hostCase) {
	path := filepath.Join(c.TempDir(), "log")
	log, err := os.Create(path)
	assert.NilError(c, err)
	defer log.Close()
	command := c.script("echo out; echo err >&2; exit 3")
	command.Stdout, command.Stderr = log, log
	assert.Equal(c, c.wait(c.start(command)), 3)
	text, err := os.ReadFile(path)
	assert.NilError(c, err)
	assert.Equal(c, string(text), "out\nerr\n")
}

func leavesBackgroundChildren(c *hostCase) {
	dir := c.scratch()
	output := c.output(c.script(`cd "$1"
		(until [ -e go ]; do sleep 0.02; done; perl -e 'print "x" x 999999' && echo late >&2 && : >survived) &
		echo early`, dir))
	assert.Equal(c, output, "early\n")
	c.output(c.script(`cd "$1"; : >go; until [ -e survived ]; do sleep 0.02; done`, dir))
}

func givesTerminal(c *hostCase) {
	keys, keyboard := io.Pipe()
	defer keyboard.Close()
	sizes := make(chan runners.WindowSize, 1)
	command := c.script(`[ -t 0 ] && [ -t 1 ] && stty size </dev/tty >&2
		until [ "$(stty size)" = "50 120" ]; do sleep 0.02; done
		read -r line; echo "got $line in $SHELL"; exit 4`)
	command.Env = append(command.Env, "SHELL=/my/shell")
	command.Stdin, command.Terminal = keys, &runners.Terminal{Size: runners.WindowSize{Rows: 30, Columns: 100}, Resized: sizes}
	process, output := c.watch(command, 1)
	assert.Equal(c, output.String(), "30 100\r\n")
	sizes <- runners.WindowSize{Rows: 50, Columns: 120}
	fmt.Fprintln(keyboard, "hello")
	assert.Equal(c, c.wait(process), 4)
	assert.Check(c, is.Contains(output.String(), "got hello in /my/shell\r\n"))
}

// Twelve is more sessions than sshd allows on one connection.
func runsMany(c *hostCase) {
	var (
		processes [12]runners.Process
		outputs   [12]bytes.Buffer
		inputs    [12]io.Closer
	)
	for i := range processes {
		command := c.script(`cat; echo "$1"`, strconv.Itoa(i))
		command.Stdin, inputs[i] = io.Pipe()
		command.Stdout, command.Stderr = &outputs[i], &outputs[i]
		processes[i] = c.start(command)
	}
	for i, process := range processes {
		inputs[i].Close()
		assert.Equal(c, c.wait(process), 0)
		assert.Equal(c, outputs[i].String(), fmt.Sprintln(i))
	}
}
