//go:build unix

package workspace

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/icmd"
	"pgregory.net/rapid"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/engine/internal/pathutil"
)

// editor draws random edits. It never writes the same line twice, so nothing looks renamed by chance.
type editor struct {
	t     *rapid.T
	fresh int
}

func (e *editor) line() string {
	e.fresh++
	return fmt.Sprintf("line %04d\n", e.fresh)
}

// scramble adds, replaces and deletes whole files, among so few names that files and folders clash.
func (e *editor) scramble(tree files, most int) files {
	tree = maps.Clone(tree)
	for range rapid.IntRange(most/3, most).Draw(e.t, "edits") {
		name := strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "a b", "é\n", "z\"\\"}), 1, 3).Draw(e.t, "path"), "/")
		if len(tree) > 0 && rapid.Bool().Draw(e.t, "existing") {
			name = rapid.SampledFrom(slices.Sorted(maps.Keys(tree))).Draw(e.t, "name")
		}
		maps.DeleteFunc(tree, func(other, _ string) bool { return pathutil.Overlap(other, name) })
		if kind := rapid.SampledFrom([]string{"", gone, "#!", "-> ", "\x00"}).Draw(e.t, "kind"); kind != gone {
			tree[name] = kind + strings.TrimSuffix(e.line(), rapid.SampledFrom([]string{"", "\n"}).Draw(e.t, "end"))
		}
	}
	return tree
}

// modelMerge is the rule for whole files: a change wins over none, and two different ones conflict.
func modelMerge(base, ours, theirs files) (merged files, clean bool) {
	merged, clean = files{}, true
	for _, tree := range []files{base, ours, theirs} {
		for name := range tree {
			pick := ours[name]
			if pick == base[name] {
				pick = theirs[name]
			} else if theirs[name] != base[name] && theirs[name] != pick {
				clean = false
			}
			if pick != "" {
				merged[name] = pick
			}
		}
	}
	for name := range merged {
		for dir := range parents(name) {
			clean = clean && merged[dir] == ""
		}
	}
	return merged, clean
}

func TestApplyAgreesWithTheModel(t *testing.T) {
	t.Parallel()
	testbed.Tool(t, "git")
	rapid.Check(t, func(t *rapid.T) {
		e := editor{t: t}
		base := e.scramble(files{}, 12)
		ours, theirs := e.scramble(base, 3), e.scramble(base, 6)
		p := newProject(t, base)
		w := p.sandbox(nil)
		base.become(t, w.Dir(), theirs)
		base.become(t, p.source, ours)

		elsewhere := newProject(t, base).source
		gitApply(t, elsewhere, patchOf(t, w))
		holds(t, elsewhere, theirs)

		_, err := w.Apply(t.Context(), ApplyOptions{})
		if merged, clean := modelMerge(base, ours, theirs); clean {
			assert.NilError(t, err)
			holds(t, p.source, merged)
		} else {
			assert.Assert(t, len(conflicts(t, err)) > 0)
			holds(t, p.source, ours)
			p.apply(w, ApplyOptions{Prefer: rapid.SampledFrom([]string{"ours", "theirs"}).Draw(t, "prefer")})
		}
		assert.Equal(t, summary(t, w.Unapplied), "")
		if w.Applied() {
			assert.NilError(t, w.Rollback(t.Context()))
		}
		holds(t, p.source, ours)
		holds(t, w.Dir(), theirs)
		assert.NilError(t, w.Rollback(t.Context()))
		holds(t, w.Dir(), base)
	})
}

func TestCopiesAgreeWithTheModel(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		e := editor{t: t}
		first := e.scramble(files{}, 12)
		second := e.scramble(first, 6)
		p := newProject(t, first)
		w := p.create("first", Options{Track: true, Watch: true})

		first.become(t, p.source, second)
		differing := map[string]bool{}
		for _, name := range slices.Concat(slices.Collect(maps.Keys(first)), slices.Collect(maps.Keys(second))) {
			if first[name] != second[name] {
				differing[name] = true
			}
		}
		assert.Equal(t, synced(t, w, "."), strings.Join(slices.Sorted(maps.Keys(differing)), " "))
		holds(t, w.Dir(), second)

		left := e.scramble(second, 6)
		second.become(t, w.Dir(), left)
		var archive bytes.Buffer
		assert.NilError(t, w.Archive(t.Context(), &archive))
		restored, err := p.store.Restore(t.Context(), "restored", &archive)
		assert.NilError(t, err)
		holds(t, restored.Dir(), left)
		assert.DeepEqual(t, attributes(t, restored.Dir()), attributes(t, w.Dir()))
		assert.Equal(t, patchOf(t, restored), patchOf(t, w))

		p.release("first")
		third := e.scramble(second, 6)
		second.become(t, p.source, third)
		w = p.create("second", Options{Track: true})
		holds(t, w.Dir(), third)
		assert.DeepEqual(t, attributes(t, w.Dir()), attributes(t, p.source))
		assert.Equal(t, summary(t, w.Diff), "")
	})
}

// revise edits lines, flips modes, and renames and deletes files.
func (e *editor) revise(tree files) files {
	tree = maps.Clone(tree)
	for range rapid.IntRange(1, 3).Draw(e.t, "edits") {
		name := rapid.SampledFrom(slices.Sorted(maps.Keys(tree))).Draw(e.t, "name")
		text, executable := strings.CutPrefix(tree[name], "#!")
		lines := slices.Collect(strings.Lines(text))
		at := rapid.IntRange(0, len(lines)-1).Draw(e.t, "line")
		delete(tree, name)
		switch rapid.SampledFrom([]string{"replace", "insert", "cut", "rename", "chmod", "delete"}).Draw(e.t, "edit") {
		case "replace":
			lines[at] = e.line()
		case "insert":
			lines = slices.Insert(lines, at+1, e.line())
		case "cut":
			lines = slices.Delete(lines, at, at+1)
		case "rename":
			name += rapid.SampledFrom([]string{"x", "y"}).Draw(e.t, "suffix")
		case "chmod":
			executable = !executable
		case "delete":
			continue
		}
		if tree[name] = strings.Join(lines, ""); executable {
			tree[name] = "#!" + tree[name]
		}
	}
	return tree
}

// importStream describes three commits for git fast-import, which spares a process for each.
func importStream(base, ours, theirs files) string {
	var stream strings.Builder
	for i, tree := range []files{base, ours, theirs} {
		fmt.Fprintf(&stream, "commit refs/heads/%s\ncommitter T <t@example.com> 0 +0000\ndata 0\n", []string{"base", "ours", "theirs"}[i])
		if i > 0 {
			stream.WriteString("from refs/heads/base\ndeleteall\n")
		}
		for name, content := range tree {
			text, executable := strings.CutPrefix(content, "#!")
			fmt.Fprintf(&stream, "M %s inline %s\ndata %d\n%s\n", map[bool]Mode{false: Regular, true: Executable}[executable], name, len(text), text)
		}
	}
	return stream.String()
}

func TestApplyAgreesWithGit(t *testing.T) {
	t.Parallel()
	reference := newRepository(t, nil).source
	rapid.Check(t, func(t *rapid.T) {
		e := editor{t: t}
		base := files{}
		for _, name := range []string{"a", "b", "dir/c"} {
			for range 10 {
				base[name] += e.line()
			}
		}
		ours, theirs := e.revise(base), e.revise(base)

		fastImport := icmd.Command("git", "-C", reference, "-c", "core.fsync=none", "fast-import", "--force")
		icmd.RunCmd(fastImport, icmd.WithStdin(strings.NewReader(importStream(base, ours, theirs)))).Assert(t, icmd.Success)
		runGit(t, reference, "checkout", "--force", "--detach", "ours")
		out, gitErr := tryGit(t, reference, "merge", "theirs")

		p := newProject(t, base)
		w := p.sandbox(nil)
		base.become(t, w.Dir(), theirs)
		base.become(t, p.source, ours)
		_, err := w.Apply(t.Context(), ApplyOptions{})
		if gitErr != nil {
			assert.Assert(t, strings.Contains(out, "CONFLICT"), out)
			assert.Assert(t, len(conflicts(t, err)) > 0)
			holds(t, p.source, ours)
			return
		}
		assert.NilError(t, err)
		holds(t, p.source, read(t, reference))
	})
}
