package posix

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
)

const workspaceScript = `
mkdir -p src/deep empty frozen; head -c 1200000 /dev/zero >large
for name in edited kept linked read-only src/deep/file frozen/file 'a\nb' 'new
line' "it's" "$(printf 'latin\344')" '-x|y' '[*]' "$(printf %0200d 1)"; do echo one >"./$name"; done
ln -s /etc link; chmod 444 read-only; chmod 555 frozen; chmod 755 kept
`

func here(t testing.TB, dir, script string) {
	t.Helper()
	output, err := exec.Command("sh", "-ec", "cd "+Quote(dir)+"\n"+script).CombinedOutput()
	assert.NilError(t, err, "%s", output)
}

func there(t testing.TB, host *Host, dir, script string) {
	t.Helper()
	_, err := host.output(t.Context(), "set -e; PATH=/usr/bin:/bin; cd "+Quote(dir)+"\n"+script)
	assert.NilError(t, err)
}

func workspace(t testing.TB) string {
	dir := publicDir(t)
	here(t, dir, workspaceScript)
	return dir
}

func send(t testing.TB, host *Host, sandbox, dir string, paths ...string) string {
	t.Helper()
	far, err := host.Push(t.Context(), sandbox, dir, paths...)
	assert.NilError(t, err)
	return far
}

// contents describes every entry of a folder by its mode and what it holds.
func contents(t *testing.T, dir string) map[string]string {
	entries := map[string]string{}
	assert.NilError(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		text, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			data, _ := os.ReadFile(path)
			text = fmt.Sprintf("%d %.20q", len(data), data)
		}
		entries[path[len(dir):]] = fmt.Sprint(info.Mode(), text)
		return nil
	}))
	return entries
}

func stamp(t *testing.T, host *Host, path string) string {
	text, err := host.Output(t.Context(), "stat", "-c", "%i %z", path)
	assert.NilError(t, err)
	return text
}

func TestLaterRunGetsCleanCopyFromCache(t *testing.T) {
	onEachSystem(t, func(t *testing.T, host *Host) {
		dir, outside := workspace(t), publicDir(t)
		far := send(t, host, "first", dir)
		assert.DeepEqual(t, contents(t, far), contents(t, dir))
		before := stamp(t, host, far+"/large")
		there(t, host, far, `outside=`+outside+`
			cp -p kept ref; echo two >kept; touch -r ref kept
			rm -r src; ln -s $outside src; echo mine >$outside/file; ln -f $outside/file linked
			rmdir empty; mkfifo empty; mkdir -p junk/ro; : >junk/ro/file; chmod 555 junk/ro; chmod 600 "it's"`)
		assert.NilError(t, host.Clear(t.Context(), "first"))

		here(t, dir, `touch -r edited ref; echo two >edited; touch -r ref edited; rm ref link; mkdir link
			chmod u+w read-only frozen; echo two >read-only; : >frozen/new; chmod u-w read-only frozen`)
		want := contents(t, outside)
		far = send(t, host, "second", dir)
		assert.DeepEqual(t, contents(t, far), contents(t, dir))
		assert.Equal(t, stamp(t, host, far+"/large"), before, "an unchanged file was sent again")
		assert.DeepEqual(t, contents(t, outside), want)
	})
}

func TestPullMirrorsChangesOnce(t *testing.T) {
	onEachSystem(t, func(t *testing.T, host *Host) {
		dir := workspace(t)
		far := send(t, host, "box", dir)
		there(t, host, far, `for name in *; do [ ! -f "$name" ] || [ ! -w "$name" ] || echo two >"./$name"; done
			rm -r src link kept; echo file >src; mkdir link kept; ln -s ../gone link/dangling; ln edited twin
			mkdir many; for i in $(seq 250); do echo $i >many/$i; done; chmod 555 many`)
		assert.NilError(t, host.Pull(t.Context(), "box", dir))
		assert.DeepEqual(t, contents(t, dir), contents(t, far))
		before := stamp(t, host, far+"/src")
		send(t, host, "box", dir)
		assert.Equal(t, stamp(t, host, far+"/src"), before, "a pulled file was sent back")
	})
}

func TestPullKeepsWhatChangedHere(t *testing.T) {
	host, dir, outside := connect(t, direct{publicDir(t), "/usr/bin:/bin"}), workspace(t), t.TempDir()
	far := send(t, host, "box", dir)
	here(t, dir, "echo mine >edited; echo mine >src/deep/new; rm -r kept empty; ln -s "+outside+" out")
	there(t, host, far, "rm -r src; chmod 0 frozen; mkdir out; : >out/file; echo x >setuid; chmod 4755 setuid; mkfifo fifo")
	assert.NilError(t, host.Pull(t.Context(), "box", dir))
	here(t, dir, `grep mine edited; [ -e src/deep/new ]; [ ! -e src/deep/file ]; [ ! -e kept ]; [ ! -e empty ]
		[ -e frozen/file ]; [ -x setuid ]; [ ! -u setuid ]; [ ! -e fifo ]; [ -e out/file ]`)
	assert.Check(t, is.Len(contents(t, outside), 1))
}

func TestPullLosesNoEditThatBothSidesMade(t *testing.T) {
	host, dir := connect(t, direct{publicDir(t), "/usr/bin:/bin"}), workspace(t)
	far := send(t, host, "box", dir)
	there(t, host, far, "echo theirs | tee edited new >linked; rm kept; touch src/deep/file")
	here(t, dir, "echo mine | tee edited new kept >src/deep/file")
	assert.NilError(t, host.Pull(t.Context(), "box", dir))
	here(t, dir, "for name in edited new kept src/deep/file; do grep mine $name; done; grep theirs linked")
	send(t, host, "box", dir)
	assert.DeepEqual(t, contents(t, far), contents(t, dir))
}

func TestPullRefusesAfterBrokenPush(t *testing.T) {
	host, dir := connect(t, direct{publicDir(t), toolbox(t, "")}), workspace(t)
	send(t, host, "box", dir)
	here(t, host.far.path, `rm tar; printf '#!/bin/sh\n: >edited; echo disk full >&2; exit 2' >tar; chmod 755 tar`)
	here(t, dir, "echo mine >edited")
	_, err := host.Push(t.Context(), "box", dir)
	assert.ErrorContains(t, err, "disk full")
	assert.ErrorContains(t, host.Pull(t.Context(), "box", dir), "never sent there in full")
}

func TestPushOfPathsFollowsNoFarLink(t *testing.T) {
	host, dir, outside := connect(t, direct{publicDir(t), "/usr/bin:/bin"}), workspace(t), publicDir(t)
	far := send(t, host, "box", dir)
	there(t, host, far, "rm -r src; ln -s "+outside+" src; mkdir src/deep; : >src/deep/theirs")
	want := contents(t, outside)
	send(t, host, "box", dir, "src/deep")
	assert.DeepEqual(t, contents(t, far), contents(t, dir))
	assert.DeepEqual(t, contents(t, outside), want)
	_, err := host.Push(t.Context(), "box", dir, "../x")
	assert.ErrorContains(t, err, "is not inside")
}

func TestCacheIsBounded(t *testing.T) {
	onEachSystem(t, func(t *testing.T, host *Host) {
		for range 6 {
			dir := t.TempDir()
			here(t, dir, "head -c 1200000 /dev/urandom >large")
			send(t, host, "box", dir)
			assert.NilError(t, host.Clear(t.Context(), "box"))
		}
		for folder, want := range map[string]int{host.far.root + "/cache": 4, host.manifests: 4, host.far.root + "/sandboxes": 0} {
			entries, err := os.ReadDir(folder)
			assert.NilError(t, err)
			assert.Check(t, is.Len(entries, want), folder)
		}
	})
}

func TestUnpackStaysInItsFolder(t *testing.T) {
	for name, headers := range map[string][]tar.Header{
		"parent":          {{Name: "../escaped"}},
		"absolute":        {{Name: "/escaped"}},
		"not asked for":   {{Name: "other"}},
		"through a link":  {{Name: "a", Typeflag: tar.TypeSymlink, Linkname: ".."}, {Name: "a/escaped"}},
		"an inward link":  {{Name: "a", Typeflag: tar.TypeSymlink, Linkname: "."}, {Name: "a/escaped"}},
		"hard link":       {{Name: "escaped", Typeflag: tar.TypeLink, Linkname: "../secret"}},
		"device":          {{Name: "escaped", Typeflag: tar.TypeChar}},
		"link, then copy": {{Name: "a", Typeflag: tar.TypeSymlink, Linkname: "../secret"}, {Name: "escaped", Typeflag: tar.TypeLink, Linkname: "a"}},
	} {
		t.Run(name, func(t *testing.T) {
			parent := t.TempDir()
			here(t, parent, "mkdir dir; echo secret >secret")
			root, err := os.OpenRoot(filepath.Join(parent, "dir"))
			assert.NilError(t, err)
			defer root.Close()
			var stream bytes.Buffer
			archive := tar.NewWriter(&stream)
			for _, header := range headers {
				assert.NilError(t, archive.WriteHeader(&header))
			}
			in := inbox{root: root, known: map[string]agreed{}}
			err = in.unpack(&stream, []string{"../escaped", "a", "a/escaped", "escaped"})
			assert.Check(t, err != nil || in.err() != nil)
			here(t, parent, `[ "$(find . ! -type d ! -type l)" = ./secret ]`)
		})
	}
}

func BenchmarkPush(b *testing.B) {
	host, dir := connect(b, direct{publicDir(b), "/usr/bin:/bin"}), b.TempDir()
	here(b, dir, "head -c 40000000 /dev/urandom | split -b 4000 -a 3")
	send(b, host, "box", dir)
	b.Run("10000 unchanged files", func(b *testing.B) {
		for b.Loop() {
			send(b, host, "box", dir)
		}
	})
	b.Run("one path", func(b *testing.B) {
		for b.Loop() {
			assert.NilError(b, os.WriteFile(filepath.Join(dir, "xaaa"), nil, 0o600))
			send(b, host, "box", dir, "xaaa")
		}
	})
}
