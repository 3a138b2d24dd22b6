//go:build unix

package workspace

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

// With this variable the test binary applies sandbox "box" of that store, for a test to kill.
const applyVariable = "WORKSPACE_TEST_APPLY"

func TestMain(m *testing.M) {
	if dir := os.Getenv(applyVariable); dir != "" {
		w, err := NewStore(dir).Open("box")
		if err == nil {
			_, err = w.Apply(context.Background(), ApplyOptions{})
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	err := errors.Join(
		flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "40"), flag.Set("rapid.nofailfile", "true"),
		flag.Set("test.parallel", "8"), // These tests mostly wait for the disk.
		os.Setenv("GIT_CONFIG_GLOBAL", os.DevNull), os.Setenv("GIT_CONFIG_NOSYSTEM", "1"), os.Setenv("XDG_CONFIG_HOME", os.DevNull),
	)
	if err != nil {
		panic(err)
	}
	m.Run()
}

// testingT is what *testing.T and *rapid.T share.
type testingT interface {
	assert.TestingT
	Helper()
	Cleanup(func())
	Context() context.Context
}

// files describes a tree. A name that ends in a slash is an empty folder. A value that starts with
// "-> " is a link, one that starts with "#!" is executable, and gone deletes.
type files map[string]string

const gone = "\x00gone"

func (f files) write(t testingT, dir string) {
	t.Helper()
	for name, content := range f {
		if content == gone {
			assert.NilError(t, mirror.RemoveAll(filepath.Join(dir, name)))
		}
	}
	for name, content := range f {
		file := filepath.Join(dir, name)
		if content == gone {
			continue
		}
		assert.NilError(t, os.MkdirAll(filepath.Dir(file), 0o755))
		assert.NilError(t, mirror.RemoveAll(file))
		switch target, isLink := strings.CutPrefix(content, "-> "); {
		case strings.HasSuffix(name, "/"):
			assert.NilError(t, os.Mkdir(file, 0o755))
		case isLink:
			assert.NilError(t, os.Symlink(target, file))
		case strings.HasPrefix(content, "#!"):
			assert.NilError(t, os.WriteFile(file, []byte(content[2:]), 0o755))
		default:
			assert.NilError(t, os.WriteFile(file, []byte(content), 0o644))
		}
	}
}

// become changes the tree in dir, which is f, into the other, and leaves equal files alone.
func (f files) become(t testingT, dir string, other files) {
	t.Helper()
	for name := range f {
		if _, stays := other[name]; !stays {
			assert.NilError(t, os.Remove(filepath.Join(dir, name)))
			for parent := range parents(name) {
				_ = os.Remove(filepath.Join(dir, parent))
			}
		}
	}
	changed := maps.Clone(other)
	maps.DeleteFunc(changed, func(name, content string) bool { was, ok := f[name]; return ok && was == content })
	changed.write(t, dir)
}

// read describes the tree in dir, less any .git.
func read(t testingT, dir string) files {
	t.Helper()
	found := files{}
	assert.NilError(t, mirror.Walk(dir, func(parent *os.Root, rel string, info fs.FileInfo) error {
		switch {
		case info.Name() == ".git":
			return fs.SkipDir
		case info.IsDir():
			if entries, err := mirror.List(parent, info.Name()); err != nil || len(entries) > 0 {
				return err
			}
			found[rel+"/"] = ""
		case mirror.IsLink(info.Mode()):
			target, err := parent.Readlink(info.Name())
			found[rel] = "-> " + target
			return err
		case !info.Mode().IsRegular():
			found[rel] = info.Mode().String()
		default:
			content, err := parent.ReadFile(info.Name())
			if found[rel] = string(content); info.Mode()&0o100 != 0 {
				found[rel] = "#!" + found[rel]
			}
			return err
		}
		return nil
	}))
	return found
}

// attributes returns the mode and modification time of everything in dir.
func attributes(t testingT, dir string) map[string]string {
	t.Helper()
	found := map[string]string{}
	assert.NilError(t, mirror.Walk(dir, func(_ *os.Root, rel string, info fs.FileInfo) error {
		found[rel] = fmt.Sprint(info.Mode(), info.ModTime().UnixNano())
		return nil
	}))
	return found
}

func holds(t testingT, dir string, want files) {
	t.Helper()
	assert.DeepEqual(t, read(t, dir), want)
}

func tempDir(t testingT) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "workspace")
	assert.NilError(t, err)
	t.Cleanup(func() { assert.Check(t, mirror.RemoveAll(dir)) })
	return pathutil.Resolve(dir)
}

func stampOf(t testingT, elements ...string) mirror.Stamp {
	t.Helper()
	info, err := os.Lstat(filepath.Join(elements...))
	assert.NilError(t, err)
	return mirror.StampOf("", info)
}

// awaitTrustedStamps waits until all below dir is old enough for a copy to trust its stamps.
func awaitTrustedStamps(t testingT, dir string) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	assert.NilError(t, mirror.Walk(dir, func(_ *os.Root, rel string, _ fs.FileInfo) error {
		for stamp := stampOf(t, dir, rel); !stamp.Trusted(time.Now()); time.Sleep(time.Millisecond) {
			assert.Assert(t, time.Now().Before(deadline), "%s has a time in the future", rel)
		}
		return nil
	}))
}

// project is a checkout with a store.
type project struct {
	t      testingT
	source string
	store  *Store
}

func newProject(t testingT, tree files) project {
	t.Helper()
	dir := tempDir(t)
	p := project{t, filepath.Join(dir, "repo"), NewStore(filepath.Join(dir, "state", "workspaces"))}
	assert.NilError(t, os.Mkdir(p.source, 0o755))
	tree.write(t, p.source)
	return p
}

func newRepository(t testingT, tree files) project {
	t.Helper()
	p := newProject(t, tree)
	runGit(t, p.source, "init", "--initial-branch=main")
	commitAll(t, p.source)
	return p
}

func (p project) create(id string, options Options) *Workspace {
	p.t.Helper()
	if options.Source == "" {
		options.Source = p.source
	}
	w, err := p.store.Create(p.t.Context(), id, options)
	assert.NilError(p.t, err)
	return w
}

// sandbox returns a tracked workspace in which the edits have been made, as a later process finds it.
func (p project) sandbox(edits files) *Workspace {
	p.t.Helper()
	edits.write(p.t, p.create("box", Options{Track: true}).Dir())
	w, err := NewStore(p.store.dir).Open("box")
	assert.NilError(p.t, err)
	return w
}

func (p project) release(id string) {
	p.t.Helper()
	assert.NilError(p.t, p.store.Release(p.t.Context(), id))
}

func (p project) apply(w *Workspace, options ApplyOptions) *Changes {
	p.t.Helper()
	changes, err := w.Apply(p.t.Context(), options)
	assert.NilError(p.t, err)
	return changes
}

func summary(t testingT, list func(context.Context) (*Changes, error)) string {
	t.Helper()
	changes, err := list(t.Context())
	assert.NilError(t, err)
	var lines []string
	for _, c := range changes.Entries {
		lines = append(lines, strings.TrimSpace(fmt.Sprint(c.Kind, " ", c.Path, " ", c.OldPath)))
	}
	return strings.Join(lines, ", ")
}

func conflicts(t testingT, err error) []string {
	t.Helper()
	conflict, ok := errors.AsType[*ConflictError](err)
	assert.Assert(t, ok, "want a conflict, got %v", err)
	return conflict.Paths
}

func tryGit(t testingT, dir string, args ...string) (string, error) {
	if t, ok := t.(testing.TB); ok { // A property test asks before it begins.
		testbed.Tool(t, "git")
	}
	cmd := exec.CommandContext(t.Context(), "git", slices.Concat(
		[]string{"-C", dir, "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "protocol.file.allow=always"},
		[]string{"-c", "maintenance.auto=false", "-c", "core.fsync=none"}, args)...)
	out, err := cmd.CombinedOutput()
	return strings.TrimSuffix(string(out), "\n"), err
}

func runGit(t testingT, dir string, args ...string) string {
	t.Helper()
	out, err := tryGit(t, dir, args...)
	assert.NilError(t, err, "git %v: %s", args, out)
	return out
}

func commitAll(t testingT, dir string) {
	t.Helper()
	runGit(t, dir, "add", "--all")
	runGit(t, dir, "commit", "--allow-empty", "--message=work")
}
