package e2e

import (
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/e2e/testbed"
)

func TestWatchFollowsTheWorkspaceRoot(t *testing.T) {
	t.Parallel()
	for _, strategy := range []string{"copy_on_write", "git_worktree", "none"} {
		t.Run(strategy, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, noEngine, `
-- .gitignore --
*.log
-- web/cuebox.cue --
profiles: e2e: {
	workspace: root: ".."
	watch: ignore: ["../notes"]
	validate: steps: {
		lib: {run: "cat ../libs/*", sources: ["../libs/**"]}
		own: {run: "cat file", sources: ["file"]}
		any: run: "true"
	}
}
-- web/file --
own
-- libs/a --
one
`)
			testbed.Tool(t, "git")
			f.exec("git", "init", "-q").exits(0)
			s := f.watch("web", "--set", "workspace.strategy="+strategy)
			assert.Equal(t, s.gives("passed").printed("lib"), "one")
			f.save("libs/a", "two\n")
			assert.Equal(t, s.redoes("passed", "lib any").printed("lib"), "two")
			f.save("notes/today", "noise")
			f.save("debug.log", "noise")
			f.save("web/file", "edited\n")
			assert.Equal(t, s.redoes("passed", "own any").printed("own"), "edited")
			f.save("other/file", "")
			s.redoes("passed", "any")
			s.stop()
		})
	}
}
