package runnertest

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/runners"
)

func checkDescription(c *sandboxCase) {
	traits := c.runner.Traits()
	assert.Check(c, traits.Name != "" && traits == c.reopened().runner.Traits())
	probed, err := c.runner.Probe(c.ctx, c.to)
	assert.NilError(c, err)
	assert.Check(c, probed.Host.OS != "")
	assert.Check(c, is.Equal(probed.Engine != nil, traits.Containers))
	offered := c.reopened().sandbox.Capabilities()
	assert.Check(c, is.DeepEqual(offered.Host, probed.Host))
	assert.Check(c, is.DeepEqual(offered.Engine, probed.Engine))
	for _, command := range c.runner.RemovalCommands(c.to.Locator, c.identity.ID) {
		assert.Check(c, is.Contains(command, c.identity.ID))
	}
	assert.Check(c, is.Len(c.owned(), 0), "opening created something")
	_, err = os.Stat(c.identity.Scratch)
	assert.Check(c, is.ErrorIs(err, os.ErrNotExist), "opening created the scratch folder")
}

func checkWithoutContainers(with *sandboxCase) {
	c := with.neighbor(false)
	offered := c.sandbox.Capabilities()
	assert.Check(c, offered.Engine == nil && offered.Volumes == nil)
	for _, kind := range []runners.Kind{runners.KindContainer, runners.KindNetwork} {
		neighbors, err := c.sandbox.Neighbors(c.ctx, kind)
		assert.Check(c, err == nil && len(neighbors) == 0, "%v, %v", neighbors, err)
	}
	assert.Check(c, c.sandbox.Reclaim(c.ctx, &runners.ForeignError{Dir: c.TempDir(), Files: []string{"a"}}, nil) != nil)
	for method, err := range map[string]error{
		"Image":  errorOf(c.sandbox.Image(c.ctx, runners.ImageRequest{Ref: c.options.Image, Policy: "never"})),
		"Build":  c.sandbox.Build(c.ctx, runners.Build{Tag: c.name("image")}, buildSource{c.options.Image}, io.Discard),
		"Ensure": c.sandbox.Ensure(c.ctx, c.volume("data")),
		"Create": c.sandbox.Create(c.ctx, c.workload("a", "true")),
		"Start":  errorOf(c.sandbox.Start(c.ctx, c.name("a"))),
		"Attach": errorOf(c.sandbox.Attach(c.name("a"))),
		"Remove": c.sandbox.Remove(c.ctx, runners.KindContainer, c.name("a")),
	} {
		assert.Check(c, is.ErrorIs(err, errors.ErrUnsupported), method)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func checkSandboxLocks(c *sandboxCase) {
	mine, theirs := c.sandbox.Machine(), c.neighbor(false).sandbox.Machine()
	lock, err := mine.Lock(c.ctx, c.name("lock"))
	assert.NilError(c, err)
	assert.Check(c, is.ErrorIs(errorOf(theirs.Lock(c.ctx, c.name("lock"))), runners.ErrConflict))
	assert.NilError(c, lock.Close())
	next, err := theirs.Lock(c.ctx, c.name("lock"))
	assert.NilError(c, err)
	defer next.Close()
	assert.NilError(c, lock.Close(), "a second time")
	assert.Check(c, is.ErrorIs(errorOf(mine.Lock(c.ctx, c.name("lock"))), runners.ErrConflict))
}

func (c *sandboxCase) hasShell() bool { return c.sandbox.Capabilities().Host.OS != "windows" }

// spawn starts a script on the machine.
func (c *sandboxCase) spawn(dir, script string, streams runners.Streams) runners.Process {
	c.Helper()
	host := c.sandbox.Capabilities().Host
	process, err := c.sandbox.Machine().Start(c.ctx, runners.Command{
		Sandbox: c.identity.ID, Args: []string{host.Sh, "-c", script}, Dir: dir, Env: host.Env, Streams: streams,
	})
	assert.NilError(c, err)
	return process
}

func (c *sandboxCase) push(dir string, paths ...string) string {
	c.Helper()
	root, err := c.sandbox.Push(c.ctx, dir, paths...)
	assert.NilError(c, err)
	return root
}

func checkSandboxProcesses(c *sandboxCase) {
	if !c.hasShell() {
		return
	}
	root := c.push(c.TempDir())
	exit, err := c.spawn(root, "exit 3", runners.Streams{}).Wait()
	assert.Check(c, exit == 3 && err == nil, "%d, %v", exit, err)

	killed := c.spawn(root, "sleep 120", runners.Streams{})
	assert.NilError(c, killed.Kill(c.ctx))
	exit, _ = killed.Wait()
	assert.Check(c, exit > 128, "status %d", exit)

	other := c.neighbor(false)
	var output liveOutput
	input, feed := io.Pipe()
	defer feed.Close()
	spared := other.spawn(other.push(c.TempDir()), "cat", runners.Streams{Stdin: input, Stdout: &output})
	doomed := c.spawn(root, "sleep 120", runners.Streams{})
	assert.NilError(c, c.reopened().sandbox.Destroy(c.ctx, runners.Cleanup{}))
	exit, err = doomed.Wait()
	assert.Check(c, exit != 0 || err != nil, "a process outlived its sandbox")
	go func() {
		_, _ = io.WriteString(feed, "alive")
		feed.Close()
	}()
	exit, err = spared.Wait()
	assert.Check(c, exit == 0 && err == nil && output.String() == "alive", "another sandbox's process: %d, %v, %q", exit, err, &output)
}

func checkWorkspace(c *sandboxCase) {
	// An engine may run as another user, who cannot reach a test's own folders.
	dir, err := os.MkdirTemp("", "conform")
	assert.NilError(c, err)
	c.Cleanup(func() { assert.Check(c, os.RemoveAll(dir)) })
	assert.NilError(c, os.Chmod(dir, 0o777))
	write := func(name, text string) {
		assert.NilError(c, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	write("a", "old")
	c.push(dir)
	write("a", "new")
	root := c.push(dir, "a")
	if !c.hasShell() {
		return
	}
	exit, err := c.spawn(root, "cat a > b", runners.Streams{}).Wait()
	assert.Assert(c, exit == 0 && err == nil, "%d, %v", exit, err)
	assert.NilError(c, c.sandbox.Pull(c.ctx, dir))
	pulled, err := os.ReadFile(filepath.Join(dir, "b"))
	assert.Check(c, string(pulled) == "new", "%q, %v", pulled, err)

	if engine := c.sandbox.Capabilities().Engine; engine == nil || engine.Distant {
		return
	}
	copier := c.workload("copier", "cat /work/b > /work/c")
	copier.Workspace = c.push(dir)
	copier.Container.Mounts = []runners.Mount{{Type: runners.MountBind, Source: copier.Workspace, Target: "/work", Relabel: true}}
	instance := c.start(copier)
	assert.Equal(c, c.wait(instance), 0, c.logs(instance, false))
	assert.NilError(c, runners.Reclaiming(c.ctx, c.sandbox, []string{c.options.Image}, func() error { return c.sandbox.Pull(c.ctx, dir) }))
	pulled, err = os.ReadFile(filepath.Join(dir, "c"))
	assert.Check(c, string(pulled) == "new", "%q, %v", pulled, err)
}

// buildSource is a context whose Dockerfile only labels its base. It says that it fetches, so that no cache keeps the image.
type buildSource struct{ base string }

func (s buildSource) Bases() []string       { return []string{s.base} }
func (buildSource) ReadEverything()         {}
func (buildSource) Digest() (string, error) { return "conformance", nil }
func (buildSource) Fetches() bool           { return true }

func (s buildSource) Pack(w io.Writer) error {
	_, err := w.Write(tarOf("Dockerfile", "FROM "+s.base+"\nLABEL "+ownerLabel+".built=yes\n"))
	return err
}

// tarOf returns an archive of one file.
func tarOf(name, text string) []byte {
	var archive bytes.Buffer
	out := tar.NewWriter(&archive)
	_ = out.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(text))}) // a buffer takes everything
	_, _ = io.WriteString(out, text)
	_ = out.Close()
	return archive.Bytes()
}

func checkSandboxImages(c *sandboxCase) {
	store, err := c.runner.Images(c.ctx, c.to)
	assert.NilError(c, err)
	tag := "localhost/" + c.name("app") + ":latest"
	for _, source := range []runners.ImageSource{store, c.sandbox} {
		image, err := source.Image(c.ctx, runners.ImageRequest{Ref: c.options.Image, Policy: "missing"})
		assert.Check(c, err == nil && strings.HasPrefix(image.ID, "sha256:"), "%q, %v", image.ID, err)
		assert.Check(c, is.ErrorIs(errorOf(source.Image(c.ctx, runners.ImageRequest{Ref: tag, Policy: "never"})), runners.ErrNotFound))
	}
	pruned, err := store.Prune(c.ctx, time.Unix(0, 0), true)
	assert.Check(c, pruned == 0 && err == nil, "%d images are older than any, %v", pruned, err)

	// A place may have no builder.
	err = c.sandbox.Build(c.ctx, runners.Build{Tag: tag, Dockerfile: "Dockerfile"}, buildSource{c.options.Image}, io.Discard)
	if errors.Is(err, errors.ErrUnsupported) {
		return
	}
	assert.NilError(c, err)
	built := runners.ImageRequest{Ref: tag, Policy: "never"}
	assert.Check(c, errorOf(c.sandbox.Image(c.ctx, built)))
	assert.NilError(c, c.sandbox.Destroy(c.ctx, runners.Cleanup{Built: true}))
	assert.Check(c, is.ErrorIs(errorOf(c.reopened().sandbox.Image(c.ctx, built)), runners.ErrNotFound))
}

func (c *sandboxCase) volume(short string) runners.Shared {
	return runners.Shared{Volume: &runners.Volume{Name: c.name(short), Labels: c.labels()}}
}

func (c *sandboxCase) network(short string) runners.Shared {
	return runners.Shared{Network: &runners.Network{Name: c.name(short), Labels: c.labels()}}
}

func (c *sandboxCase) exists(shared runners.Shared) bool {
	shared.External = true
	return c.sandbox.Ensure(c.ctx, shared) == nil
}

// withVolume returns a container that has a volume at /data.
func (c *sandboxCase) withVolume(short, script string) runners.Workload {
	c.Helper()
	assert.NilError(c, c.sandbox.Ensure(c.ctx, c.volume(short+"-data")))
	workload := c.workload(short, script)
	workload.Container.Mounts = []runners.Mount{{Type: runners.MountVolume, Source: c.name(short + "-data"), Target: "/data"}}
	return workload
}

func checkDestroy(c *sandboxCase) {
	other := c.neighbor(true)
	maker := c.reopened()
	// This runner is closed by hand, which must leave its sandbox alone.
	runner := c.open(c.T)
	var err error
	maker.sandbox, err = runner.Open(c.ctx, c.to, c.identity)
	assert.NilError(c, err)
	for _, each := range []*sandboxCase{maker, other} {
		assert.NilError(c, each.sandbox.Ensure(c.ctx, each.network("net")))
		each.start(each.withVolume("a", "sleep 600"))
	}
	assert.NilError(c, maker.sandbox.Create(c.ctx, c.workload("unstarted", "true")))
	assert.NilError(c, runner.Close())
	assert.Check(c, c.status(c.attach("a")).Running)
	assert.Check(c, c.exists(c.network("net")) && c.exists(c.volume("a-data")))

	ownError := errors.New("the caller's own")
	err = c.sandbox.Destroy(c.ctx, runners.Cleanup{Files: func(ctx context.Context) error {
		status, _ := c.attach("a").Status(ctx)
		assert.Check(c, !status.Running, "a container runs while files are removed")
		return ownError
	}})
	assert.Check(c, is.ErrorIs(err, ownError))
	for range 2 {
		assert.NilError(c, c.sandbox.Destroy(c.ctx, runners.Cleanup{}))
	}
	assert.Check(c, is.Len(c.owned(), 0))
	assert.Check(c, !c.exists(c.network("net")) && !c.exists(c.volume("a-data")))
	assert.Check(c, is.ErrorIs(errorOf(c.attach("a").Status(c.ctx)), runners.ErrNotFound))

	assert.Check(c, other.status(other.attach("a")).Running)
	assert.Check(c, other.exists(other.network("net")) && other.exists(other.volume("a-data")))
	for _, each := range []struct {
		kind  runners.Kind
		short string
	}{{runners.KindContainer, "a"}, {runners.KindVolume, "a-data"}, {runners.KindNetwork, "net"}} {
		assert.NilError(c, other.sandbox.Remove(c.ctx, each.kind, other.name(each.short)))
	}
	assert.Check(c, len(other.owned()) == 0 && !other.exists(other.volume("a-data")))
}
