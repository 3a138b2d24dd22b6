//go:build unix

package workspace

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
)

// Run with: go test -run '^$' -bench . -benchtime 3x ./engine/internal/workspace
func Benchmark50000Files(b *testing.B) {
	p := newProject(b, nil)
	for i := range 50_000 {
		file := filepath.Join(p.source, fmt.Sprintf("%d/%d/%d.js", i/1000, i/20, i))
		assert.NilError(b, os.MkdirAll(filepath.Dir(file), 0o755))
		assert.NilError(b, os.WriteFile(file, []byte(strings.Repeat("some line\n", i%400)), 0o644))
	}
	awaitTrustedStamps(b, p.source)
	// Copies pile up until the end, as a filesystem that has just deleted many files is slow to make more.
	b.Run("cp -a", func(b *testing.B) {
		for b.Loop() {
			assert.NilError(b, exec.Command("cp", "-a", p.source, tempDir(p.t)).Run())
		}
	})
	b.Run("first copy", func(b *testing.B) {
		for b.Loop() {
			project{b, p.source, NewStore(tempDir(p.t))}.create("box", Options{})
		}
	})
	for _, track := range []bool{false, true} {
		b.Run(fmt.Sprint("repeat and release/track=", track), func(b *testing.B) {
			p := project{b, p.source, p.store}
			p.create("box", Options{Track: track})
			p.release("box")
			for b.Loop() {
				p.create("box", Options{Track: track})
				p.release("box")
			}
		})
	}
	w := p.create("box", Options{Track: true, Watch: true})
	b.Run("sync one file", func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			files{"0/0/0.js": fmt.Sprint("edit", i)}.write(b, p.source)
			assert.Equal(b, synced(b, w, "0/0/0.js"), "0/0/0.js")
		}
	})
	b.Run("diff", func(b *testing.B) {
		files{"new": ""}.write(b, w.Dir())
		for b.Loop() {
			assert.Equal(b, summary(b, w.Diff), "added new")
		}
	})
}
