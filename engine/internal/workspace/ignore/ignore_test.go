package ignore_test

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/icmd"
	"pgregory.net/rapid"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/engine/internal/workspace/ignore"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	m.Run()
}

func TestAgreesWithGit(t *testing.T) {
	git, dir := testbed.Tool(t, "git"), t.TempDir()
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	icmd.RunCommand(git, "init", "--quiet", "--template=", dir).Assert(t, icmd.Success)
	var files []string
	for _, folder := range []string{"", "a/", "a/b/", "a/b/a/", "c/", "c/a/"} {
		assert.NilError(t, os.MkdirAll(filepath.Join(dir, folder), 0o755))
		for _, name := range []string{"x.log", "keep.log", "x1", "#x", "!x", "{x,y}", "y ", "x", ".env", "é"} {
			files = append(files, folder+name)
			assert.NilError(t, os.WriteFile(filepath.Join(dir, folder, name), nil, 0o644))
		}
	}
	patterns := rapid.SliceOfN(rapid.SampledFrom([]string{
		"*.log", "!keep.log", "/x", "x/", "a", "a/", "/a/", "!a/", "a/b", "b/", "a/**", "**/a", "**/b/x", "a/**/x", "a/*", "!a/b",
		"*", "!*/", "x?", "x[0-9]", "x[!2]", "x[[:digit:]]", "#x", `\#x`, `\!x`, "{x,y}", `y\ `, "x  ", ".*", "", "x[", "[Xx]1", "é", "/*", "a/**/",
	}), 0, 5)

	rapid.Check(t, func(t *rapid.T) {
		for _, folder := range []string{".", "a"} {
			text := rapid.SampledFrom([]string{"", "\ufeff"}).Draw(t, "bom") +
				strings.Join(patterns.Draw(t, folder), rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "line end"))
			assert.NilError(t, os.WriteFile(filepath.Join(dir, folder, ".gitignore"), []byte(text), 0o644))
		}
		listed := icmd.RunCommand(git, "-C", dir, "ls-files", "--others", "--exclude-standard", "-z").Assert(t, icmd.Success)
		kept := strings.Split(listed.Stdout(), "\x00")
		ignored := new(ignore.Rules).In(dir)
		for _, file := range files {
			assert.Equal(t, ignored(file, false), !slices.Contains(kept, file), file)
		}
	})
}
