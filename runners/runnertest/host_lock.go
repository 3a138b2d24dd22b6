package runnertest

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/runners"
)

func (c *hostCase) canLock(name string) bool {
	c.Helper()
	lock, err := c.host.Lock(c.ctx, name)
	if errors.Is(err, runners.ErrConflict) {
		return false
	}
	assert.NilError(c, err)
	assert.NilError(c, lock.Close())
	return true
}

func locks(c *hostCase) {
	name := c.sandbox + ` ../'$(x)':*` + "\x00" + strings.Repeat("long", 100)
	lock, err := c.host.Lock(c.ctx, name)
	assert.NilError(c, err)
	assert.Check(c, !c.canLock(name))
	assert.Check(c, c.canLock(name+"2"))
	assert.NilError(c, lock.Close())
	assert.Check(c, c.canLock(name))
	assert.NilError(c, lock.Close(), "a second time")
}

func keepsLocksApartFromConnections(c *hostCase) {
	holder := c.open(c.T)
	lock, err := holder.Lock(c.ctx, c.sandbox)
	assert.NilError(c, err)
	assert.NilError(c, holder.Close())
	assert.Check(c, !c.canLock(c.sandbox))
	assert.NilError(c, lock.Close())
	assert.Check(c, c.canLock(c.sandbox))
}

func passesLockOn(c *hostCase) {
	lock, err := c.host.Lock(c.ctx, c.sandbox)
	assert.NilError(c, err)
	// Every system can pass a file on as a standard stream.
	heir := exec.CommandContext(c.ctx, "cat")
	if runtime.GOOS == "windows" {
		heir = exec.CommandContext(c.ctx, os.Getenv("ComSpec"), "/q")
	}
	heir.Stderr = lock.File()
	input, err := heir.StdinPipe()
	assert.NilError(c, err)
	assert.NilError(c, heir.Start())
	assert.NilError(c, lock.File().Close()) // This is all that the holder's death would do.

	assert.Check(c, !c.canLock(c.sandbox))
	input.Close()
	_ = heir.Wait()
	c.eventually("the lock", func() bool { return c.canLock(c.sandbox) })
}
