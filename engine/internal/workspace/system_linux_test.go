package workspace

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
	"gotest.tools/v3/assert"
	"gotest.tools/v3/icmd"

	"github.com/cuebox/cuebox/e2e/testbed"
)

// mount mounts something on dir until the test ends or the returned function is called.
func mount(t *testing.T, dir string, args ...string) (unmount func()) {
	t.Helper()
	if os.Geteuid() != 0 {
		testbed.Missing(t, "mounting needs root")
	}
	assert.NilError(t, os.MkdirAll(dir, 0o755))
	// The mount is reached through a descriptor, as a release renames the folders above it.
	parent, err := os.Open(filepath.Dir(dir))
	assert.NilError(t, err)
	icmd.RunCommand(testbed.Tool(t, "mount"), append(args, dir)...).Assert(t, icmd.Success)
	unmount = sync.OnceFunc(func() {
		defer parent.Close()
		assert.Check(t, unix.Unmount(fmt.Sprintf("/proc/self/fd/%d/%s", parent.Fd(), filepath.Base(dir)), unix.MNT_DETACH))
	})
	t.Cleanup(unmount)
	return unmount
}

func freeBytes(t *testing.T, dir string) int64 {
	t.Helper()
	var stat unix.Statfs_t
	assert.NilError(t, unix.Statfs(dir, &stat))
	return int64(stat.Bfree) * stat.Bsize
}

func TestApplyOnAFullDisk(t *testing.T) {
	for _, full := range []string{"repo", "state"} {
		t.Run(full, func(t *testing.T) {
			p := newProject(t, nil)
			disk := filepath.Join(p.source, "..", full)
			mount(t, disk, "-t", "tmpfs", "-o", "size=512k", "tmpfs")
			before := files{"a": "old", "b": "old", "c": "old", "../" + full + "/.git/filler": ""}
			before.write(t, p.source)
			before = read(t, p.source)
			w := p.sandbox(files{"a": "new", "b": strings.Repeat("b", 20_000), "c": gone, "d/e": "new"})

			// Every amount of room fails at another point, until one is enough.
			for room := int64(0); !w.Applied(); room += 4096 {
				assert.NilError(t, os.Truncate(disk+"/.git/filler", 0))
				assert.NilError(t, os.WriteFile(disk+"/.git/filler", make([]byte, freeBytes(t, disk)-room), 0o644))
				if _, err := w.Apply(t.Context(), ApplyOptions{}); err != nil || room == 0 {
					assert.ErrorIs(t, err, syscall.ENOSPC)
					holds(t, p.source, before)
					assert.Equal(t, p.recover(), "")
				}
			}
			holds(t, p.source, read(t, w.Dir()))
		})
	}
}

func TestReflinksOnXFS(t *testing.T) {
	image, disk := tempDir(t)+"/xfs.img", tempDir(t)
	assert.NilError(t, errors.Join(os.WriteFile(image, nil, 0o600), os.Truncate(image, 320<<20)))
	icmd.RunCommand(testbed.Tool(t, "mkfs.xfs"), "-q", "-m", "reflink=1", image).Assert(t, icmd.Success)
	mount(t, disk, "-o", "loop", image)
	p := project{t, disk + "/repo", NewStore(disk + "/state/workspaces")}
	const size = 16 << 20
	big := strings.Repeat(rand.Text()[:16], size/16)
	files{"big": big}.write(t, p.source)

	untouched, memory := attributes(t, disk), tempDir(t)
	mount(t, memory, "-t", "tmpfs", "tmpfs")
	assert.Assert(t, Reflinks(p.source, p.store.dir))
	assert.Assert(t, !Reflinks(p.source, memory))
	assert.Assert(t, !Reflinks(memory, memory))
	assert.DeepEqual(t, attributes(t, disk), untouched)

	free := freeBytes(t, disk)
	w := p.sandbox(nil)
	assert.Assert(t, free-freeBytes(t, disk) < size/4, "the copies took space of their own")
	assert.Assert(t, read(t, w.Dir())["big"] == big)
	assert.NilError(t, os.WriteFile(w.Dir()+"/big", []byte("box"), 0o644))
	assert.Assert(t, read(t, p.source)["big"] == big)
}

func TestMountsAreNeverEntered(t *testing.T) {
	p := newProject(t, files{"dir/a": "1", "../precious/file": "1"})
	precious := p.source + "/../precious"
	w := p.sandbox(nil)
	unmount := mount(t, w.Dir()+"/dir", "--bind", precious)
	assert.ErrorContains(t, w.Rollback(t.Context()), "something is mounted there")
	p.release("box")

	_, err := p.store.Prune(t.Context(), true)
	assert.NilError(t, err)
	holds(t, p.create("next", Options{}).Dir(), files{"dir/a": "1"})
	_, err = p.store.Prune(t.Context(), false)
	assert.ErrorContains(t, err, "something is mounted there")
	holds(t, precious, files{"file": "1"})

	unmount()
	_, err = p.store.Prune(t.Context(), false)
	assert.NilError(t, err)
	assert.Equal(t, len(p.store.list(trashDir)), 0)
}

const nobody = 65534

// asNobody runs f without root's rights. That affects the whole process, so no test here is parallel.
func asNobody(t *testing.T, f func()) {
	t.Helper()
	if os.Geteuid() != 0 {
		testbed.Missing(t, "changing user needs root")
	}
	assert.NilError(t, syscall.Setresuid(nobody, nobody, 0))
	defer func() { assert.NilError(t, syscall.Setresuid(0, 0, 0)) }()
	f()
}

func TestReadOnlyFoldersWithoutRoot(t *testing.T) {
	asNobody(t, func() {
		p := newProject(t, files{"locked/a": "1"})
		assert.NilError(t, errors.Join(os.Chmod(p.source+"/locked/a", 0o444), os.Chmod(p.source+"/locked", 0o555)))
		for i, content := range []string{"2", "3"} {
			w := p.create("box", Options{Track: true, Watch: true})
			files{"closed/in/file": ""}.write(t, w.Dir())
			assert.NilError(t, errors.Join(os.Chmod(w.Dir()+"/closed/in", 0o500), os.Chmod(w.Dir()+"/closed", 0)))
			file := p.source + "/locked/a"
			assert.NilError(t, errors.Join(os.Chmod(file, 0o644), os.WriteFile(file, []byte(content), 0), os.Chmod(file, 0o444)))
			assert.Equal(t, synced(t, w, "."), "locked/a")
			assert.Equal(t, read(t, w.Dir()+"/locked")["a"], content)
			if i == 0 {
				assert.NilError(t, w.Rollback(t.Context()))
				holds(t, w.Dir(), files{"locked/a": "1"})
			}
			p.release("box")
		}
		_, err := p.store.Prune(t.Context(), false)
		assert.NilError(t, err)

		assert.NilError(t, os.Mkdir(p.source+"/pgdata", 0))
		_, err = p.store.Create(t.Context(), "box", Options{Source: p.source})
		assert.ErrorContains(t, err, `"pgdata": permission denied; make it readable, or add it to workspace.exclude`)
		assert.Equal(t, synced(t, p.create("none", Options{Strategy: None, Watch: true}), "."), "")
	})
}

func TestFoldersOfOtherUsers(t *testing.T) {
	var p project
	var w *Workspace
	asNobody(t, func() {
		p = newProject(t, files{"src/a": "1"})
		w = p.create("box", Options{Shared: true})
	})
	files{"src/cache/deep/x": "", "mount point/": "", "src/secret": "", "src/a": "root's", "data/x": ""}.write(t, w.Dir())
	assert.NilError(t, errors.Join(os.Chmod(w.Dir()+"/src/secret", 0o600), os.Chmod(w.Dir()+"/data", 0o700)))

	asNobody(t, func() {
		foreign, err := Foreign(w.Dir())
		assert.NilError(t, err)
		assert.DeepEqual(t, foreign, []string{"data", "mount point", "src/cache", "src/cache/deep", "src/secret"})
		unreadable, err := w.Unreadable(func(string, bool) bool { return true })
		assert.NilError(t, err)
		assert.DeepEqual(t, unreadable, []string{"data", "src/secret"})
	})
	for _, paths := range [][]string{{"data", "src/cache", "src/cache/deep"}} {
		asNobody(t, func() {
			assert.DeepEqual(t, p.store.Release(t.Context(), "box"), error(&ForeignError{w.Dir(), paths}))
			assert.Equal(t, len(p.store.pooled()), 0)
		})
		for _, rel := range paths {
			assert.NilError(t, os.Chown(filepath.Join(w.Dir(), rel), nobody, -1))
		}
	}
	asNobody(t, func() {
		p.release("box")
		holds(t, p.create("next", Options{}).Dir(), files{"src/a": "1"})
		assert.Equal(t, len(p.store.list(trashDir)), 0)
	})
}

func TestSyncReplacesARunningProgram(t *testing.T) {
	program, err := os.ReadFile(testbed.Tool(t, "sleep"))
	assert.NilError(t, err)
	p := newProject(t, files{"sleep": "#!" + string(program)})
	w := p.create("box", Options{Watch: true})
	running := exec.CommandContext(t.Context(), w.Dir()+"/sleep", "60")
	assert.NilError(t, running.Start())
	t.Cleanup(func() { _ = running.Wait() })

	files{"sleep": "#!rebuilt"}.write(t, p.source)
	assert.Equal(t, synced(t, w, "."), "sleep")
	holds(t, w.Dir(), files{"sleep": "#!rebuilt"})
}

// Other systems refuse such names.
func TestNamesThatAreNotUTF8(t *testing.T) {
	t.Parallel()
	before := files{"caf\xe9/a\xff": "1", "caf\xe9/b": "2"}
	p := newProject(t, before)
	w := p.sandbox(files{"caf\xe9/a\xff": "3", "\xfe": "4"})
	var archive bytes.Buffer
	assert.NilError(t, w.Archive(t.Context(), &archive))
	restored, err := p.store.Restore(t.Context(), "restored", &archive)
	assert.NilError(t, err)
	p.apply(restored, ApplyOptions{})
	holds(t, p.source, read(t, w.Dir()))
	assert.Equal(t, summary(t, restored.Unapplied), "")
	assert.NilError(t, restored.Rollback(t.Context()))
	holds(t, p.source, before)
}
