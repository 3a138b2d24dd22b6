package watch

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
)

func TestIgnoresWhatGitIgnores(t *testing.T) {
	t.Parallel()
	files := strings.Split("a.log,keep.log,top,sub/top,out/x,sub/out,doc/a.txt,doc/deep/a.txt,sub/doc/a.txt,gen/a,gen/keep,"+
		"x/cache/y,a/b,a/m/n/b,{p},p,#hash,!bang,n1,na,spaced,sub/a.log,sub/own,own,out/keep.log,Bin/x,[open", ",")
	f := newFixture(t, files...)
	f.put(".gitignore", "\ufeff*.log\r\n!keep.log\r\n# comment\n\n/top\nout/\ndoc/*.txt\ngen/**\n!gen/keep\n**/cache\n"+
		"a/**/b\n{p}\n\\#hash\n\\!bang\nn[0-9]\nspaced  \n[Bb]in/\n[open")
	f.put("sub/.gitignore", "!a.log\n/own\n")
	f.git("init", "-q")
	want := strings.Fields(f.git("ls-files", "--others", "--exclude-standard"))

	scope, err := newScope(Options{Root: f.root})
	assert.NilError(t, err)
	picture := &tree{scope: scope}
	picture.rebuild(nil)
	got := slices.DeleteFunc(append(files, ".gitignore", "sub/.gitignore"), func(name string) bool {
		return !picture.has(filepath.Join(scope.root, name))
	})
	slices.Sort(got)
	assert.DeepEqual(t, got, want)
}
