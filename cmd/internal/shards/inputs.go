package shards

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/cmd/internal/report/owned"
)

// Inputs returns a digest of a project that is the same on every machine: of the commit's tree and the files that Git tracks.
// Outside Git it covers all files but reports, the absolute paths in outputs, and the folders that tools fill.
func Inputs(ctx context.Context, dir string, outputs []string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	git := func(args ...string) string {
		output, _ := exec.CommandContext(ctx, "git", append([]string{"-C", dir}, args...)...).Output() // nothing, outside Git
		return string(output)
	}
	digest := sha256.New()
	names := strings.FieldsFunc(git("ls-files", "-z"), func(r rune) bool { return r == 0 })
	if len(names) > 0 {
		fmt.Fprint(digest, git("rev-parse", "HEAD^{tree}"))
	} else if names, err = ownFiles(dir, outputs); err != nil {
		return "", fmt.Errorf("list the shard's inputs: %w", err)
	}
	for _, name := range names {
		if ctx.Err() != nil {
			return "", context.Cause(ctx)
		}
		fmt.Fprintf(digest, "%q %q\n", name, contentOf(filepath.Join(dir, name)))
	}
	return fmt.Sprintf("sha256:%x", digest.Sum(nil)), nil
}

func ownFiles(dir string, outputs []string) (names []string, err error) {
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		file, base := filepath.Join(dir, name), entry.Name()
		isOutput := slices.Contains(outputs, file)
		if entry.IsDir() && (isOutput || base[0] == '.' || base == "node_modules" || base == "__pycache__" || owned.Manages(file)) {
			return fs.SkipDir
		} else if !entry.IsDir() && !isOutput {
			names = append(names, name)
		}
		return nil
	})
	return names, err
}

// contentOf stands for a file's content. What cannot be read is empty: the run will say so if it matters.
func contentOf(name string) string {
	if info, err := os.Lstat(name); err != nil || !info.Mode().IsRegular() {
		target, _ := os.Readlink(name)
		return target
	}
	file, err := os.Open(name)
	if err != nil {
		return ""
	}
	defer file.Close()
	digest := sha256.New()
	_, _ = io.Copy(digest, file)
	return string(digest.Sum(nil))
}
