package runnertest

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/runners"
)

func checkEngineInfo(c *engineCase) {
	info := c.engine.Info()
	assert.Check(c, is.Contains([]string{"docker", "podman"}, info.Name))
	assert.Check(c, is.Regexp(`^\d+\.\d+`, info.Version))
	assert.Check(c, info.Endpoint != "" && len(info.Env) > 0)
	assert.Equal(c, info.PublishHost, "127.0.0.1")
}

func checkAbsentResources(c *engineCase) {
	name := c.newName()
	_, createErr := c.engine.CreateContainer(c.ctx, c.complete(runners.Container{Image: name}))
	_, imageErr := c.engine.InspectImage(c.ctx, name)
	_, inspectErr := c.engine.Inspect(c.ctx, name)
	_, waitErr := c.engine.Wait(c.ctx, name)
	_, execErr := c.engine.Exec(c.ctx, name, runners.Exec{Args: []string{"true"}})
	for _, err := range []error{
		createErr, imageErr, inspectErr, waitErr, execErr,
		c.engine.Start(c.ctx, name),
		c.engine.Stop(c.ctx, name, 0),
		c.engine.SetPaused(c.ctx, name, true),
		c.engine.TagImage(c.ctx, name, c.newName()),
		c.engine.Logs(c.ctx, name, false, nil, nil),
		c.engine.CopyTo(c.ctx, name, "/", c.archive(nil)),
		c.engine.CopyFrom(c.ctx, name, "/bin", io.Discard),
	} {
		assert.ErrorIs(c, err, runners.ErrNotFound)
		assert.Check(c, is.Regexp(`^[^\n]*`+name+`[^\n]*$`, err.Error()))
	}
	for _, kind := range []runners.Kind{runners.KindContainer, runners.KindNetwork, runners.KindVolume, runners.KindImage} {
		assert.Check(c, c.engine.Remove(c.ctx, runners.Resource{Kind: kind, Name: name}))
	}
}

func checkResources(c *engineCase) {
	name := c.newName()
	for kind, create := range map[runners.Kind]func() error{
		runners.KindNetwork: func() error { return c.engine.CreateNetwork(c.ctx, runners.Network{Name: name, Labels: c.labels()}) },
		runners.KindVolume:  func() error { return c.engine.CreateVolume(c.ctx, runners.Volume{Name: name, Labels: c.labels()}) },
		runners.KindContainer: func() error {
			_, err := c.engine.CreateContainer(c.ctx, c.complete(runners.Container{Name: name, Command: []string{"true"}}))
			return err
		},
	} {
		assert.NilError(c, create())
		assert.ErrorIs(c, create(), runners.ErrConflict)
		found := c.list(kind)
		assert.Assert(c, is.Len(found, 1))
		resource := found[0]
		assert.Check(c, resource.Kind == kind && resource.Name == name && resource.ID != "" && resource.Labels[ownerLabel] == c.id, "%+v", resource)
		assert.Check(c, time.Since(resource.Created).Abs() < time.Hour, "%+v", resource)
		for _, label := range []string{ownerLabel, ""} {
			all, err := c.engine.List(c.ctx, kind, label)
			assert.NilError(c, err)
			assert.Check(c, slices.ContainsFunc(all, func(r runners.Resource) bool { return r.Name == name }))
		}
		assert.NilError(c, c.engine.Remove(c.ctx, resource))
		assert.NilError(c, c.engine.Remove(c.ctx, resource))
	}
}

// Wherever the cancellation lands, a container exists exactly if its create said so.
func checkCancelledCreate(c *engineCase) {
	created := 0
	for _, delay := range []time.Duration{0, 5 * time.Millisecond, 20 * time.Millisecond, 80 * time.Millisecond} {
		ctx, cancel := context.WithTimeout(c.ctx, delay)
		_, err := c.engine.CreateContainer(ctx, c.complete(runners.Container{Command: []string{"true"}}))
		cancel()
		if err == nil {
			created++
		}
		assert.Check(c, err == nil || errors.Is(err, context.DeadlineExceeded), "%v", err)
	}
	c.create(runners.Container{Command: []string{"true"}})
	assert.Check(c, is.Len(c.list(runners.KindContainer), created+1))
}

func checkLifecycle(c *engineCase) {
	name := c.create(runners.Container{Command: inShell(`trap 'exit 7' USR1; echo up; sleep 600 & wait`), StopSignal: "SIGUSR1"})
	state := c.inspect(name)
	assert.Check(c, state.ID != "" && !state.Running && state.StartedAt.IsZero(), "%+v", state)
	assert.NilError(c, c.engine.Start(c.ctx, state.ID))
	state = c.inspect(name)
	assert.Check(c, state.Running && state.PID > 0 && !state.StartedAt.IsZero(), "%+v", state)

	brief, cancel := context.WithTimeout(c.ctx, 50*time.Millisecond)
	defer cancel()
	_, err := c.engine.Wait(brief, name)
	assert.ErrorIs(c, err, context.DeadlineExceeded)

	c.until("the trap is set", func() bool { return c.logs(name) == "up\n" })
	assert.NilError(c, c.engine.Stop(c.ctx, name, time.Minute))
	assert.Equal(c, c.wait(name), 7)
	assert.NilError(c, c.engine.Stop(c.ctx, name, 0))
	_, err = c.engine.Exec(c.ctx, name, runners.Exec{Args: []string{"true"}})
	assert.ErrorIs(c, err, runners.ErrNotRunning)

	deaf := c.idle(runners.Container{Restart: "unless-stopped"})
	checkPause(c, deaf)
	assert.NilError(c, c.engine.Stop(c.ctx, deaf, 0))
	state = c.inspect(deaf)
	assert.Check(c, !state.Running && !state.Restarting && state.ExitCode == 137, "%+v", state)
}

func checkPause(c *engineCase, name string) {
	err := c.engine.SetPaused(c.ctx, name, true)
	if err != nil && c.engine.Info().Rootless && !c.engine.Info().Enforces.Pids {
		return // Without a cgroup of its own there is nothing to freeze.
	}
	assert.NilError(c, err)
	_, err = c.engine.Exec(c.ctx, name, runners.Exec{Args: []string{"true"}})
	assert.Check(c, err != nil, "a frozen container ran a command")
	assert.Check(c, c.inspect(name).Running, "a frozen container has not ended")
	assert.NilError(c, c.engine.SetPaused(c.ctx, name, false))
	code, _ := c.exec(name, runners.Exec{Args: []string{"true"}})
	assert.Equal(c, code, 0)
}

func checkRestartPolicy(c *engineCase) {
	name := c.start(runners.Container{Command: inShell("echo again; exit 3"), Restart: "on-failure", MaxRestarts: 1})
	var state runners.State
	c.until("it stays down", func() bool { state = c.inspect(name); return !state.Running && !state.Restarting })
	assert.Check(c, state.Restarts == 1 && state.ExitCode == 3, "%+v", state)
	assert.Equal(c, c.logs(name), "again\nagain\n")
}

func checkLogs(c *engineCase) {
	name := c.start(runners.Container{Command: inShell(`echo oops >&2; until [ -e /go ]; do sleep 0.05; done; seq 5000; printf end`)})
	var stdout, stderr strings.Builder
	release := onFirstWrite(&stderr, func() { assert.Check(c, c.engine.CopyTo(c.ctx, name, "/", c.archive(map[string]string{"go": ""}))) })
	assert.NilError(c, c.engine.Logs(c.ctx, name, true, &stdout, release))
	assert.Equal(c, stderr.String(), "oops\n")
	var want strings.Builder
	for i := range 5000 {
		fmt.Fprintln(&want, i+1)
	}
	want.WriteString("end")
	assert.Equal(c, stdout.String(), want.String())

	var again strings.Builder
	assert.NilError(c, c.engine.Logs(c.ctx, name, true, &again, nil))
	assert.Equal(c, again.String(), want.String())
}

func checkCopy(c *engineCase) {
	name := c.create(runners.Container{
		User:    "5:5",
		Mounts:  []runners.Mount{{Type: runners.MountVolume, Target: "/data"}},
		Command: inShell("stat -c %u:%g /data/dir/file; cat /data/dir/file"),
	})
	assert.NilError(c, c.engine.CopyTo(c.ctx, name, "/data", c.archive(map[string]string{"dir/file": "hello\n"})))
	assert.NilError(c, c.engine.Start(c.ctx, name))
	c.wait(name)
	assert.Equal(c, c.logs(name), "12:34\nhello\n")

	var copied bytes.Buffer
	assert.NilError(c, c.engine.CopyFrom(c.ctx, name, "/data/dir", &copied))
	var entries []string
	for archive := tar.NewReader(&copied); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		assert.NilError(c, err)
		entries = append(entries, strings.TrimSuffix(header.Name, "/"))
	}
	assert.DeepEqual(c, entries, []string{"dir", "dir/file"})
	assert.ErrorIs(c, c.engine.CopyFrom(c.ctx, name, "/data/missing", io.Discard), runners.ErrNotFound)
}

// archive returns a tar stream of files that belong to 12:34.
func (c *engineCase) archive(files map[string]string) io.Reader {
	var stream bytes.Buffer
	archive := tar.NewWriter(&stream)
	for name, text := range files {
		assert.Check(c, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(text)), Uid: 12, Gid: 34}))
		_, err := io.WriteString(archive, text)
		assert.Check(c, err)
	}
	assert.Check(c, archive.Close())
	return &stream
}
