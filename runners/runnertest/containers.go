// Package runnertest proves implementations of the interfaces in package runners against real
// machines and engines. Each suite removes what it made.
package runnertest

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/poll"

	"github.com/cuebox/cuebox/runners"
)

const (
	ownerLabel = "cuebox.conformance"
	// engineTimeout only ends a case that hangs.
	engineTimeout = 3 * time.Minute
)

// Containers proves a [runners.Containers] on this machine by what its containers really get.
// image must be present, and hold busybox. The cases run once the calling test has returned,
// so close the engine with [testing.T.Cleanup]. They pull nothing.
func Containers(t *testing.T, engine runners.Containers, image string) {
	for name, check := range map[string]func(*engineCase){
		"Info":            checkEngineInfo,
		"Absent":          checkAbsentResources,
		"Resources":       checkResources,
		"CancelledCreate": checkCancelledCreate,
		"Lifecycle":       checkLifecycle,
		"Restart":         checkRestartPolicy,
		"Logs":            checkLogs,
		"Copy":            checkCopy,
		"Exec":            checkExec,
		"ExecKill":        checkExecKill,
		"Defaults":        checkContainerDefaults,
		"Process":         checkContainerProcess,
		"Mounts":          checkMounts,
		"Networks":        checkNetworks,
		"Isolation":       checkIsolation,
		"Namespaces":      checkNamespaces,
		"Limits":          checkLimits,
		"Build":           checkBuild,
		"FailedBuild":     checkFailedBuild,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), engineTimeout)
			defer cancel()
			c := &engineCase{T: t, ctx: ctx, engine: engine, image: image, id: "conform-" + strings.ToLower(rand.Text()[:10])}
			t.Cleanup(c.removeAll)
			check(c)
		})
	}
}

// engineCase is one case of the suite. All that it makes carries its label.
type engineCase struct {
	*testing.T
	ctx       context.Context
	engine    runners.Containers
	image, id string
	names     atomic.Int32
}

func (c *engineCase) newName() string           { return fmt.Sprintf("%s-%d", c.id, c.names.Add(1)) }
func (c *engineCase) labels() map[string]string { return map[string]string{ownerLabel: c.id} }

func (c *engineCase) list(kind runners.Kind) []runners.Resource {
	c.Helper()
	found, err := c.engine.List(c.ctx, kind, ownerLabel+"="+c.id)
	assert.NilError(c, err)
	return found
}

func (c *engineCase) removeAll() {
	ctx, cancel := context.WithTimeout(context.Background(), engineTimeout)
	defer cancel()
	c.ctx = ctx
	for _, kind := range []runners.Kind{runners.KindContainer, runners.KindNetwork, runners.KindVolume, runners.KindImage} {
		found := c.list(kind)
		for _, resource := range found {
			assert.Check(c, c.engine.Remove(ctx, resource))
		}
		assert.Check(c, len(found) == 0 || len(c.list(kind)) == 0, "a %s is left", kind)
	}
}

// complete fills in what a case does not care about. Going without a network saves time.
func (c *engineCase) complete(container runners.Container) runners.Container {
	container.Labels = c.labels()
	if container.Name == "" {
		container.Name = c.newName()
	}
	if container.Image == "" {
		container.Image = c.image
	}
	if container.Networking.Mode == "" && len(container.Networking.Networks) == 0 {
		container.Networking.Mode = "none"
	}
	return container
}

func (c *engineCase) create(container runners.Container) string {
	c.Helper()
	container = c.complete(container)
	_, err := c.engine.CreateContainer(c.ctx, container)
	assert.NilError(c, err)
	return container.Name
}

func (c *engineCase) start(container runners.Container) string {
	c.Helper()
	name := c.create(container)
	assert.NilError(c, c.engine.Start(c.ctx, name))
	return name
}

// idle starts a container that does nothing.
func (c *engineCase) idle(container runners.Container) string {
	c.Helper()
	container.Command = []string{"sleep", "600"}
	return c.start(container)
}

// output runs a container to its end and returns what it printed.
func (c *engineCase) output(container runners.Container) string {
	c.Helper()
	name := c.start(container)
	c.wait(name)
	return c.logs(name)
}

// sees runs a container that tries each script, and compares what they print with the text that follows each.
func (c *engineCase) sees(container runners.Container, scriptsAndTexts ...string) {
	c.Helper()
	var script, want strings.Builder
	for i := 0; i < len(scriptsAndTexts); i += 2 {
		fmt.Fprintf(&script, "echo %d: $( (%s) 2>/dev/null || echo fails)\n", i/2, scriptsAndTexts[i])
		fmt.Fprintln(&want, strings.TrimSpace(fmt.Sprintf("%d: %s", i/2, scriptsAndTexts[i+1])))
	}
	container.Command = inShell(script.String())
	assert.Equal(c, strings.ReplaceAll(c.output(container), "\r", ""), want.String(), "from\n%s", script.String())
}

func (c *engineCase) wait(name string) int {
	c.Helper()
	code, err := c.engine.Wait(c.ctx, name)
	assert.NilError(c, err)
	return code
}

func (c *engineCase) logs(name string) string {
	c.Helper()
	var all strings.Builder
	assert.NilError(c, c.engine.Logs(c.ctx, name, false, &all, &all))
	return all.String()
}

func (c *engineCase) inspect(name string) runners.State {
	c.Helper()
	state, err := c.engine.Inspect(c.ctx, name)
	assert.NilError(c, err)
	return state
}

// exec returns a command's exit status and all that it printed.
func (c *engineCase) exec(name string, exec runners.Exec) (int, string) {
	c.Helper()
	var all strings.Builder
	exec.Stdout, exec.Stderr = &all, &all
	code, err := c.engine.Exec(c.ctx, name, exec)
	assert.NilError(c, err)
	return code, strings.TrimSpace(all.String())
}

func (c *engineCase) until(what string, holds func() bool) {
	c.Helper()
	poll.WaitOn(c, func(poll.LogT) poll.Result {
		if holds() {
			return poll.Success()
		}
		return poll.Continue("waiting until %s", what)
	}, poll.WithTimeout(time.Minute), poll.WithDelay(50*time.Millisecond))
}

func inShell(script string) []string { return []string{"sh", "-c", script} }
