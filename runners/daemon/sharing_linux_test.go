package daemon

import (
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/fs"

	"github.com/cuebox/cuebox/runners"
)

func TestASandboxKeepsTheAnswerItWasMadeWith(t *testing.T) {
	var finder sharingFinder // It has no engine to ask.
	sharing, err := finder.ofSandbox(t.Context(), place{}, "testdata/format1")
	assert.NilError(t, err)
	assert.Equal(t, sharing, runners.Sharing{CarriesPorts: true, Tested: true})

	plain := t.TempDir()
	assert.NilError(t, pendingIn(plain).during("network", func() error { return nil }))
	sharing, err = finder.ofSandbox(t.Context(), place{}, plain)
	assert.NilError(t, err)
	assert.Equal(t, sharing, runners.Sharing{})
}

func TestAFolderIsPlacedByItsInnermostMount(t *testing.T) {
	const mounts = `20 1 8:1 / / rw - ext4 /dev/sda1 rw
21 20 8:2 /users /home rw - ext4 /dev/sda2 rw
22 21 0:40 / /home/a\040b rw - tmpfs tmpfs rw
23 22 0:41 / /home/a\040b rw - tmpfs tmpfs rw
`
	for dir, want := range map[string]string{"/homely": "8:1/homely", "/home/me": "8:2/users/me", "/home/a b/state": "0:41/state"} {
		assert.Equal(t, placeOf(dir, mounts), want)
	}
}

func TestAThreadInAContainersNetworkDoesNotSpeakForTheEngine(t *testing.T) {
	process := fs.NewDir(t, "process",
		fs.WithDir("task",
			fs.WithDir("10", fs.WithDir("net", fs.WithFile("dev", "a container's"))),
			fs.WithDir("11", fs.WithDir("net", fs.WithFile("dev", "the machine's"))),
			fs.WithDir("12", fs.WithSymlink("net", "../11/net")),
			fs.WithDir("13"), fs.WithDir("14"), fs.WithDir("15"),
		))
	thread, network := usualThread(process.Path())
	assert.Equal(t, thread, process.Join("task", "12"))
	assert.Equal(t, network, networkOf(process.Join("task", "11")))
}
