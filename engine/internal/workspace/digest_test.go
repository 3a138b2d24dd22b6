//go:build unix

package workspace

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	"pgregory.net/rapid"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

func digestOf(t testingT, options Options, skip ...string) string {
	t.Helper()
	digest, err := Digest(t.Context(), options, skip)
	assert.NilError(t, err)
	return digest
}

// readable creates a workspace, and returns what a step could read in it.
func (p project) readable(options Options) string {
	w := p.create("box", options)
	defer func() { assert.NilError(p.t, p.store.discard(w.home)) }()
	top := w.path(treeDir)
	if options.Strategy == None {
		top = w.Dir()
	}
	seen := fmt.Sprintln(read(p.t, top))
	assert.NilError(p.t, mirror.Walk(top, func(_ *os.Root, rel string, info fs.FileInfo) error {
		if info.Name() == ".git" {
			return fs.SkipDir
		}
		seen += fmt.Sprintln(rel, info.Mode())
		return nil
	}))
	if options.Strategy != CopyOnWrite {
		seen += runGit(p.t, w.Dir(), "log", "--all", "--format=%H %D") + runGit(p.t, w.Dir(), "ls-files", "--stage", ":/")
	}
	return seen
}

func TestDigestChangesWithWhatAStepCanRead(t *testing.T) {
	t.Parallel()
	testbed.Tool(t, "git")
	names := []string{"lib.txt", "new", "tracked.log", "untracked.log", "app/main", "app/new", "app/debug.log", "app/tmp/x", "app/empty/", "app/sub/file"}
	for name, options := range map[string]Options{
		"copy": {Strategy: CopyOnWrite}, "worktree": {Strategy: GitWorktree}, "ref": {Strategy: GitWorktree, Ref: "main"}, "none": {Strategy: None},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newRepository(t, files{"lib.txt": "good", "tracked.log": "", "app/main": "", "app/tmp/x": ""})
			files{".gitignore": "*.log"}.write(t, p.source)
			runGit(t, p.source, "submodule", "add", newRepository(t, files{"file": ""}).source, "app/sub")
			commitAll(t, p.source)
			options.Source, options.Exclude = filepath.Join(p.source, "app"), []string{"tmp"}
			// The changes add up, as a new repository for each would take too long.
			seen, digest, tags := p.readable(options), digestOf(t, options), 0
			rapid.Check(t, func(t *rapid.T) {
				name := rapid.SampledFrom(names).Draw(t, "name")
				change := rapid.SampledFrom([]string{"a", "b", "#!a", "-> main", "-> new", gone, "chmod", "add", "commit", "tag"}).Draw(t, "change")
				switch file := filepath.Join(p.source, name); change {
				case "chmod":
					if info, err := os.Lstat(file); err == nil && !mirror.IsLink(info.Mode()) {
						assert.NilError(t, os.Chmod(file, info.Mode()^0o040))
					}
				case "add":
					runGit(t, p.source, "add", "--all")
				case "commit":
					commitAll(t, filepath.Join(p.source, "app", "sub"))
					commitAll(t, p.source)
				case "tag":
					tags++
					runGit(t, p.source, "tag", fmt.Sprint("v", tags))
				default:
					files{name: change}.write(t, p.source)
				}
				before, digestBefore := seen, digest
				seen, digest = p.readable(options), digestOf(t, options)
				assert.Equal(t, digest != digestBefore, seen != before, "%s: %q\n%s\n%s", name, change, before, seen)
			})
		})
	}
}

func TestDigestLeavesOutPlaceAndOutputs(t *testing.T) {
	t.Parallel()
	for _, strategy := range []string{CopyOnWrite, None} {
		a, b := newProject(t, files{"file": "x", "link": "-> file"}), newProject(t, files{"file": "x", "link": "-> file", "out/report": ""})
		assert.Equal(t,
			digestOf(t, Options{Strategy: strategy, Source: a.source}),
			digestOf(t, Options{Strategy: strategy, Source: b.source}, filepath.Join(b.source, "out")))
	}
}

func TestDigestOfACheckoutFollowsLinksAndNestedRepositories(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"../outside/file": "one", "link": "-> ../outside/file", "nested/file": ""})
	nested, options := filepath.Join(p.source, "nested"), Options{Strategy: None, Source: p.source}
	runGit(t, nested, "init")
	digests := map[string]bool{digestOf(t, options): true}
	files{"../outside/file": "two"}.write(t, p.source)
	digests[digestOf(t, options)] = true
	for _, command := range []string{"add file", "commit -m one", "checkout -b other", "config some.key value"} {
		runGit(t, nested, strings.Fields(command)...)
		digests[digestOf(t, options)] = true
	}
	assert.Equal(t, len(digests), 6)

	files{"link": "-> ../outside"}.write(t, p.source)
	_, err := Digest(t.Context(), options, nil)
	assert.ErrorContains(t, err, "link is a link that leaves the repository")
}
