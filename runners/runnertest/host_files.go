package runnertest

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
)

func (c *hostCase) writeLocal(dir, name, content string) {
	c.Helper()
	path := filepath.Join(dir, name)
	assert.NilError(c, os.MkdirAll(filepath.Dir(path), 0o755))
	assert.NilError(c, os.WriteFile(path, []byte(content), 0o644))
}

func (c *hostCase) push(dir string, paths ...string) string {
	c.Helper()
	far, err := c.host.Push(c.ctx, c.sandbox, dir, paths...)
	assert.NilError(c, err)
	return far
}

// in runs a script in a folder of the host.
func (c *hostCase) in(dir, script string) string {
	c.Helper()
	command := c.script("set -e; " + script)
	command.Dir = dir
	return c.output(command)
}

func readsFiles(c *hostCase) {
	dir := c.scratch()
	c.in(dir, `printf 'a\0\377' >"it's"`)
	data, err := c.host.ReadFile(c.ctx, dir+"/it's")
	assert.NilError(c, err)
	assert.Equal(c, string(data), "a\x00\xff")
	_, err = c.host.ReadFile(c.ctx, dir+"/absent")
	assert.ErrorIs(c, err, fs.ErrNotExist)
}

func pushesAndPulls(c *hostCase) {
	dir := c.TempDir()
	for _, name := range []string{"edited", "old/removed", "sub/größe 1", "-rf"} {
		c.writeLocal(dir, name, name+"\n")
	}
	c.writeLocal(dir, "run", "echo ran")
	assert.NilError(c, os.Chmod(filepath.Join(dir, "run"), 0o755))
	far := c.push(dir)
	assert.Equal(c, c.in(far, "cat edited sub/* ./-rf; sh ./run"), "edited\nsub/größe 1\n-rf\nran\n")
	if runtime.GOOS != "windows" {
		c.in(far, "[ -x run ]; [ ! -x edited ]")
	}

	c.in(far, "echo EDITED >edited; rm -r old; mkdir -p new/empty; echo report >new/report")
	assert.NilError(c, c.other().host.Pull(c.ctx, c.sandbox, dir))
	for name, want := range map[string]string{"edited": "EDITED\n", "new/report": "report\n", "-rf": "-rf\n"} {
		data, err := os.ReadFile(filepath.Join(dir, name))
		assert.Check(c, err)
		assert.Check(c, is.Equal(string(data), want))
	}
	_, err := os.Stat(filepath.Join(dir, "new/empty"))
	assert.Check(c, err)
	_, err = os.Stat(filepath.Join(dir, "old"))
	assert.ErrorIs(c, err, fs.ErrNotExist)

	assert.NilError(c, os.RemoveAll(filepath.Join(dir, "new")))
	assert.Equal(c, c.push(dir), far)
	c.in(far, "[ ! -e new ]")
}

// An open descriptor sees what a container sees that has the one file mounted.
func pushesPaths(c *hostCase) {
	dir := c.TempDir()
	c.writeLocal(dir, "a/mounted", "old\n")
	c.writeLocal(dir, "a/removed", "")
	far := c.push(dir)
	reader := c.script(`exec 3<a/mounted; echo open; until [ -e go ]; do sleep 0.02; done; cat <&3`)
	reader.Dir = far
	process, output := c.watch(reader, 1)

	c.in(far, ": >a/built")
	c.writeLocal(dir, "a/mounted", "new\n")
	c.writeLocal(dir, "b/c/added", "")
	assert.NilError(c, os.Remove(filepath.Join(dir, "a/removed")))
	c.push(dir, "a/mounted", "a/removed", "b/c/added", "never/there")
	c.in(far, "[ -e a/built ]; [ ! -e a/removed ]; [ -e b/c/added ]; : >go")
	assert.Equal(c, c.wait(process), 0)
	assert.Equal(c, output.String(), "open\nnew\n")
}
