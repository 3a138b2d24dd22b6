package runnertest

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/poll"

	"github.com/cuebox/cuebox/runners"
)

// hostPatience bounds every wait. No case comes near it unless it has failed.
const hostPatience = 90 * time.Second

// Host proves a [runners.Host]. Each call of open makes a new connection to the same host,
// with the same state folder. The suite runs the calling test again in a child process,
// so whatever open relies on must come from [Shared].
//
// A host other than Windows needs sh, ps and perl. On Windows only the cases that need
// no shell are run.
func Host(t *testing.T, open func(*testing.T) runners.Host) {
	cases := map[string]func(*hostCase){
		"info":           describesItself,
		"missing":        reportsMissingPrograms,
		"bad start":      refusesBadStarts,
		"lock":           locks,
		"clear unknown":  clearsNothing,
		"close and open": keepsLocksApartFromConnections,
	}
	shellCases := map[string]func(*hostCase){
		"status":          reportsStatuses,
		"arguments":       passesArguments,
		"environment":     passesOnlyItsEnvironment,
		"secrets":         keepsVariablesOffCommandLines,
		"look-up":         looksProgramsUp,
		"streams":         carriesStreams,
		"order":           keepsOrder,
		"files as output": writesToFiles,
		"background":      leavesBackgroundChildren,
		"terminal":        givesTerminal,
		"many at once":    runsMany,
		"kill":            killsTree,
		"kill forking":    killsForkingTree,
		"find":            findsProcesses,
		"clear":           clearsOnlyItsSandbox,
		"starter exits":   outlivesStarter,
		"starter killed":  clearsAfterKilledStarter,
		"inherited lock":  passesLockOn,
		"read file":       readsFiles,
		"push and pull":   pushesAndPulls,
		"push paths":      pushesPaths,
		"dial":            dials,
	}
	host := connect(t, open)
	if host.Info().OS != "windows" {
		maps.Copy(cases, shellCases)
	}
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		t.Run(name, func(t *testing.T) { cases[name](newHostCase(t, open, host)) })
	}
}

// hostCase is one test, with a sandbox of its own.
type hostCase struct {
	*testing.T
	ctx     context.Context
	open    func(*testing.T) runners.Host
	host    runners.Host
	sandbox string
}

// connect opens a connection that lasts as long as the test.
func connect(t *testing.T, open func(*testing.T) runners.Host) runners.Host {
	host := open(t)
	t.Cleanup(func() { assert.Check(t, host.Close()) })
	return host
}

func newHostCase(t *testing.T, open func(*testing.T) runners.Host, host runners.Host) *hostCase {
	ctx, cancel := context.WithTimeout(context.Background(), hostPatience)
	c := &hostCase{T: t, ctx: ctx, open: open, host: host, sandbox: "test/" + rand.Text()}
	t.Cleanup(func() {
		cancel()
		assert.Check(t, c.host.Clear(context.Background(), c.sandbox))
	})
	return c
}

// other returns a second connection, with another sandbox.
func (c *hostCase) other() *hostCase { return newHostCase(c.T, c.open, connect(c.T, c.open)) }

func (c *hostCase) command(args ...string) runners.Command {
	return runners.Command{Sandbox: c.sandbox, Args: args, Dir: "/", Env: slices.Clone(c.host.Info().Env)}
}

func (c *hostCase) script(text string, args ...string) runners.Command {
	return c.command(append([]string{c.host.Info().Sh, "-c", text, "sh"}, args...)...)
}

func (c *hostCase) start(command runners.Command) runners.Process {
	c.Helper()
	process, err := c.host.Start(c.ctx, command)
	assert.NilError(c, err)
	return process
}

func (c *hostCase) wait(process runners.Process) int {
	c.Helper()
	defer context.AfterFunc(c.ctx, func() { _ = c.host.Clear(context.Background(), c.sandbox) })()
	status, err := process.Wait()
	assert.NilError(c, cmp.Or(err, c.ctx.Err()))
	return status
}

// run returns the command's status and all its output.
func (c *hostCase) run(command runners.Command) (int, string) {
	c.Helper()
	var output bytes.Buffer
	command.Stdout, command.Stderr = &output, &output
	return c.wait(c.start(command)), output.String()
}

// output returns what a command prints that must succeed.
func (c *hostCase) output(command runners.Command) string {
	c.Helper()
	status, output := c.run(command)
	assert.Equal(c, status, 0, output)
	return output
}

// scratch returns an empty folder on the host.
func (c *hostCase) scratch() string {
	c.Helper()
	dir, err := c.host.Push(c.ctx, c.sandbox, c.TempDir())
	assert.NilError(c, err)
	return dir
}

func (c *hostCase) eventually(what string, done func() bool) {
	c.Helper()
	poll.WaitOn(c, func(poll.LogT) poll.Result {
		if done() {
			return poll.Success()
		}
		return poll.Continue("waiting for %s", what)
	}, poll.WithTimeout(hostPatience), poll.WithDelay(10*time.Millisecond))
}

// liveOutput is output that can be read while it is written.
type liveOutput struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *liveOutput) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *liveOutput) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// watch starts a command and waits until it has printed so many lines.
func (c *hostCase) watch(command runners.Command, lines int) (runners.Process, *liveOutput) {
	c.Helper()
	output := &liveOutput{}
	command.Stdout, command.Stderr = output, output
	process := c.start(command)
	c.eventually("output", func() bool { return strings.Count(output.String(), "\n") >= lines })
	return process, output
}
