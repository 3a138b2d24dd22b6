package runnertest

import (
	"io"
	"strconv"
	"strings"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/runners"
)

// escapes returns a command whose children each try another way out of its tree, and how many
// they are. Each prints its pid once it is out.
func (c *hostCase) escapes(then string) (runners.Command, int) {
	children := []string{
		`/usr/bin/perl -e "$stay" &`,
		`(/usr/bin/perl -e "$leave" &)`,
		`(env -i /usr/bin/perl -e "$stay" &)`,
		`(env -i /usr/bin/perl -e "$leave"; :) &`,
	}
	if c.host.Info().OS == "linux" {
		children = append(children, `(env -i /usr/bin/perl -e "$leave" &)`)
	}
	command := c.script(`read -r go
		stay='syswrite STDOUT, "$$\n"; sleep 300' leave="use POSIX; setsid; $stay"
		` + strings.Join(children, "\n") + "\n" + then)
	command.Stdin = strings.NewReader("\n")
	return command, len(children)
}

// living returns those of the pids in text that are running.
func (c *hostCase) living(text string) []string {
	c.Helper()
	var pids []string
	_, table := c.run(c.command("ps", "-o", "pid=", "-o", "stat=", "-p", strings.Join(strings.Fields(text), ",")))
	for row := range strings.Lines(table) {
		pid, state, _ := strings.Cut(strings.TrimSpace(row), " ")
		_, err := strconv.Atoi(pid)
		assert.NilError(c, err, table)
		if !strings.Contains(state, "Z") {
			pids = append(pids, pid)
		}
	}
	return pids
}

func killsTree(c *hostCase) {
	_, sibling := c.watch(c.script("echo $$; exec sleep 300"), 1)
	command, children := c.escapes("wait")
	process, pids := c.watch(command, children)
	assert.Assert(c, is.Len(c.living(pids.String()), children))

	assert.NilError(c, process.Kill(c.ctx))
	assert.Equal(c, c.wait(process), 137)
	assert.Check(c, is.Len(c.living(pids.String()), 0))
	assert.Check(c, is.Len(c.living(sibling.String()), 1), "another process of the sandbox must stay")
	assert.NilError(c, process.Kill(c.ctx), "a second time")
}

func killsForkingTree(c *hostCase) {
	process, pids := c.watch(c.command("perl", "-MPOSIX", "-e",
		`for (1 .. 200) { fork or do { setsid; syswrite STDOUT, "$$\n"; sleep 300; exit }; select undef, undef, undef, 0.002 } sleep 300`), 3)
	assert.NilError(c, process.Kill(c.ctx))
	assert.Equal(c, c.wait(process), 137)
	assert.Check(c, is.Len(c.living(pids.String()), 0))
}

func clearsOnlyItsSandbox(c *hostCase) {
	other := c.other()
	_, stranger := other.watch(other.script("echo $$; exec sleep 300"), 1)
	// The keeper waits for the stranger to go, and so ends with the test.
	_, keeper := c.watch(c.script(`CUEBOX_KEEPER=1 perl -MPOSIX -e 'setsid; syswrite STDOUT, "$$\n";
		select undef, undef, undef, 0.05 while kill 0, $ARGV[0]' $1; :`, strings.TrimSpace(stranger.String())), 1)

	// This process has ended by the time of Clear, and left only its children.
	command, children := c.escapes("read -r done")
	input, feed := io.Pipe()
	command.Stdin = io.MultiReader(command.Stdin, input)
	process, pids := c.watch(command, children)
	feed.Close()
	c.wait(process)
	assert.Assert(c, is.Len(c.living(pids.String()), children))

	assert.NilError(c, other.host.Clear(c.ctx, c.sandbox))
	assert.Check(c, is.Len(other.living(pids.String()), 0))
	assert.Check(c, is.Len(other.living(stranger.String()+keeper.String()), 2))
}

func clearsNothing(c *hostCase) {
	assert.NilError(c, c.host.Clear(c.ctx, c.sandbox))
	assert.NilError(c, c.host.Clear(c.ctx, "../"+c.sandbox))
}

// findsProcesses is for a host that is a [runners.Finder]. Any other has nothing to prove.
func findsProcesses(c *hostCase) {
	starter, ok := c.host.(runners.Finder)
	if !ok {
		return
	}
	sibling, _ := c.watch(c.script("echo $$; exec sleep 300"), 1)
	process, pids := c.watch(c.script("sleep 300 & echo $!; wait"), 1)
	finder := connect(c.T, c.open).(runners.Finder)
	isRunning := func(process runners.Process) bool {
		running, err := finder.Running(c.ctx, c.sandbox, starter.Mark(process))
		assert.NilError(c, err)
		return running
	}
	assert.Assert(c, isRunning(process))
	assert.NilError(c, finder.Kill(c.ctx, c.sandbox, starter.Mark(process)))
	assert.Check(c, !isRunning(process))
	assert.Check(c, is.Len(c.living(pids.String()), 0))
	assert.Check(c, isRunning(sibling), "another process of the sandbox must stay")
}
