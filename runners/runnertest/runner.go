package runnertest

import (
	"context"
	"crypto/rand"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/poll"

	"github.com/cuebox/cuebox/runners"
)

// RunnerOptions says where [Runner] makes its sandboxes, and of what.
type RunnerOptions struct {
	// Locator is the place. The zero value is the runner's default.
	Locator runners.Locator
	// Image must be present there, and hold busybox. A runner without containers needs none.
	Image string
}

// Runner proves a [runners.Runner], with its sandboxes and their instances. Each call of open makes a new runner
// that leads to the same place, as another program would. The suite closes them. Its cases run once the calling test has returned.
//
// What the runner's traits and capabilities rule out is not tried. Containers and the machine run only
// sh, cat, echo, httpd, pwd, sleep, touch and true; a Windows machine runs nothing.
func Runner(t *testing.T, open func(*testing.T) runners.Runner, options RunnerOptions) {
	cases := map[string]func(*sandboxCase){
		"Describes":         checkDescription,
		"WithoutContainers": checkWithoutContainers,
		"Locks":             checkSandboxLocks,
		"Processes":         checkSandboxProcesses,
		"Workspace":         checkWorkspace,
	}
	withContainers := map[string]func(*sandboxCase){
		"Images":   checkSandboxImages,
		"Absent":   checkAbsentWorkloads,
		"Exit":     checkExit,
		"Stop":     checkStop,
		"Restarts": checkRestarts,
		"Exec":     checkInstanceExec,
		"Ports":    checkPorts,
		"Volumes":  checkVolumes,
		"Destroy":  checkDestroy,
	}
	first := open(t)
	traits := first.Traits()
	assert.NilError(t, first.Close())
	run := func(cases map[string]func(*sandboxCase)) {
		for name, check := range cases {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				check(newSandboxCase(t, open, options, traits.Containers))
			})
		}
	}
	run(cases)
	if traits.Containers {
		run(withContainers)
	}
}

// sandboxCase is one case of the suite, with a runner and a sandbox of its own.
type sandboxCase struct {
	*testing.T
	ctx      context.Context
	open     func(*testing.T) runners.Runner
	options  RunnerOptions
	to       runners.Connection
	identity runners.Identity
	runner   runners.Runner
	sandbox  runners.Sandbox
}

func newSandboxCase(t *testing.T, open func(*testing.T) runners.Runner, options RunnerOptions, containers bool) *sandboxCase {
	ctx, cancel := context.WithTimeout(t.Context(), engineTimeout)
	t.Cleanup(cancel)
	c := &sandboxCase{
		T: t, ctx: ctx, open: open, options: options, to: runners.Connection{Locator: options.Locator, Containers: containers},
		identity: runners.Identity{ID: "conform" + strings.ToLower(rand.Text()[:8]), Scratch: filepath.Join(t.TempDir(), "scratch")},
	}
	c.connect()
	if engine := c.sandbox.Capabilities().Engine; engine != nil {
		c.to.Endpoint = engine.Endpoint
	}
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), engineTimeout)
		defer cancel()
		assert.Check(t, c.sandbox.Destroy(ctx, runners.Cleanup{}))
	})
	return c
}

// connect opens the sandbox through a new runner.
func (c *sandboxCase) connect() {
	c.Helper()
	runner := c.open(c.T)
	c.Cleanup(func() { assert.Check(c, runner.Close()) })
	sandbox, err := runner.Open(c.ctx, c.to, c.identity)
	assert.NilError(c, err)
	c.runner, c.sandbox = runner, sandbox
}

// reopened returns the same sandbox as another program finds it.
func (c *sandboxCase) reopened() *sandboxCase {
	c.Helper()
	again := *c
	again.connect()
	return &again
}

// neighbor returns another sandbox in the same place.
func (c *sandboxCase) neighbor(containers bool) *sandboxCase {
	return newSandboxCase(c.T, c.open, c.options, containers)
}

func (c *sandboxCase) name(short string) string {
	return runners.ProjectName(c.identity.ID) + "-" + short
}

func (c *sandboxCase) labels() map[string]string {
	return map[string]string{runners.Label: c.identity.ID}
}

// workload returns a container that runs a script. Going without a network saves time, where that can be had.
func (c *sandboxCase) workload(short, script string) runners.Workload {
	workload := runners.Workload{Container: runners.Container{
		Name: c.name(short), Image: c.options.Image, Labels: c.labels(), Command: inShell(script), Networking: runners.Networking{Mode: "none"},
	}}
	if refuser := c.sandbox.Capabilities().Refuser; refuser != nil && len(refuser.Refusals(runners.Need{Workload: &workload})) > 0 {
		workload.Container.Networking.Mode = "bridge"
	}
	return workload
}

func (c *sandboxCase) start(workload runners.Workload) runners.Instance {
	c.Helper()
	assert.NilError(c, c.sandbox.Create(c.ctx, workload))
	instance, err := c.sandbox.Start(c.ctx, workload.Container.Name)
	assert.NilError(c, err)
	return instance
}

func (c *sandboxCase) attach(short string) runners.Instance {
	c.Helper()
	instance, err := c.sandbox.Attach(c.name(short))
	assert.NilError(c, err)
	return instance
}

func (c *sandboxCase) status(instance runners.Instance) runners.Status {
	c.Helper()
	status, err := instance.Status(c.ctx)
	assert.NilError(c, err)
	return status
}

func (c *sandboxCase) wait(instance runners.Instance) int {
	c.Helper()
	exit, err := instance.Wait(c.ctx, c.status(instance).StartedAt)
	assert.NilError(c, err)
	return exit
}

// logs returns both streams as one, since a place may not keep them apart.
func (c *sandboxCase) logs(instance runners.Instance, follow bool) string {
	c.Helper()
	var all liveOutput
	assert.NilError(c, instance.Logs(c.ctx, follow, &all, &all))
	return all.String()
}

// exec returns a command's exit status and its standard output.
func (c *sandboxCase) exec(instance runners.Instance, args ...string) (int, string) {
	c.Helper()
	var output strings.Builder
	exit, err := instance.Exec(c.ctx, runners.Exec{Args: args, Streams: runners.Streams{Stdout: &output}})
	assert.NilError(c, err)
	return exit, output.String()
}

// owned lists the sandbox's containers and networks among the neighbors.
func (c *sandboxCase) owned() (names []string) {
	c.Helper()
	for _, kind := range []runners.Kind{runners.KindContainer, runners.KindNetwork} {
		neighbors, err := c.sandbox.Neighbors(c.ctx, kind)
		assert.NilError(c, err)
		for _, neighbor := range neighbors {
			if neighbor.Labels[runners.Label] == c.identity.ID {
				names = append(names, neighbor.Name)
			}
		}
	}
	slices.Sort(names)
	return names
}

func (c *sandboxCase) until(what string, holds func() bool) {
	c.Helper()
	poll.WaitOn(c, func(poll.LogT) poll.Result {
		if holds() {
			return poll.Success()
		}
		return poll.Continue("waiting until %s", what)
	}, poll.WithTimeout(time.Minute), poll.WithDelay(20*time.Millisecond))
}
