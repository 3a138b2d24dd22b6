// Package git drives the git program. It fires no hook, and never touches a repository's index or files.
package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Repo is a repository, named by the top folder of a checkout.
type Repo struct {
	Dir string
	env []string
}

// Find returns the repository that holds dir. It needs no git program.
func Find(dir string) (Repo, bool) {
	for ; ; dir = filepath.Dir(dir) {
		if repo, ok := At(dir); ok || dir == filepath.Dir(dir) {
			return repo, ok
		}
	}
}

// At returns the repository whose top folder is dir.
func At(dir string) (Repo, bool) {
	info, err := os.Stat(filepath.Join(dir, ".git"))
	if err == nil && info.IsDir() {
		_, err = os.Lstat(filepath.Join(dir, ".git", "HEAD"))
	}
	return Repo{Dir: dir}, err == nil
}

func (r Repo) with(env ...string) Repo {
	r.env = slices.Concat(r.env, env)
	return r
}

// redirects reports whether a variable would point git at another repository, as those in a hook do.
func redirects(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return slices.Contains([]string{
		"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY",
		"GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_NAMESPACE", "GIT_PREFIX", "GIT_SHALLOW_FILE", "GIT_CONFIG",
	}, name)
}

func (r Repo) run(ctx context.Context, args ...string) (string, error) {
	return r.feed(ctx, "", args...)
}

// feed runs git on the input, and returns its output without the last line end.
func (r Repo) feed(ctx context.Context, input string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", append([]string{
		"-c", "core.hooksPath=" + os.DevNull, "-c", "core.fsmonitor=false", "-c", "core.splitIndex=false",
	}, args...)...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stdin, cmd.Stderr, cmd.WaitDelay = r.Dir, strings.NewReader(input), &stderr, 5*time.Second
	cmd.Env = slices.Concat(slices.DeleteFunc(cmd.Environ(), redirects), []string{"GIT_OPTIONAL_LOCKS=0", "GIT_TERMINAL_PROMPT=0"}, r.env)
	out, err := cmd.Output()
	switch {
	case err == nil:
		return strings.TrimSuffix(string(out), "\n"), nil
	case ctx.Err() != nil:
		return "", ctx.Err()
	case errors.Is(err, exec.ErrNotFound):
		return "", errors.New("git is not on PATH; install it")
	}
	return "", fmt.Errorf("git %s in %s: %s (%w)", strings.Join(args, " "), r.Dir, strings.TrimSpace(stderr.String()), err)
}

func records(out string) []string {
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 })
}

// Check reports why git cannot work with the repository.
func (r Repo) Check(ctx context.Context) error {
	_, err := r.run(ctx, "rev-parse", "--git-dir")
	return err
}

// Resolve returns the commit that a ref names, or "" if there is none.
func (r Repo) Resolve(ctx context.Context, ref string) string {
	if strings.HasPrefix(ref, "-") {
		return ""
	}
	commit, _ := r.run(ctx, "rev-parse", "--verify", "--quiet", ref+"^{commit}")
	return commit
}

// path returns where the repository keeps one of its files, which for a worktree may be elsewhere.
func (r Repo) path(ctx context.Context, name string) (string, error) {
	file, err := r.run(ctx, "rev-parse", "--git-path", name)
	return r.absolute(file), err
}

func (r Repo) absolute(file string) string {
	if filepath.IsAbs(file) {
		return filepath.Clean(file)
	}
	return filepath.Join(r.Dir, file)
}

// Excludes returns the ignore patterns that are in no .gitignore: the user's, then the repository's.
// Without git it looks in the usual places.
func (r Repo) Excludes(ctx context.Context) string {
	global, err := r.run(ctx, "config", "--path", "core.excludesFile")
	if err != nil {
		config := os.Getenv("XDG_CONFIG_HOME")
		if home, err := os.UserHomeDir(); config == "" && err == nil {
			config = filepath.Join(home, ".config")
		}
		global = filepath.Join(config, "git", "ignore")
	}
	local, err := r.path(ctx, "info/exclude")
	if err != nil {
		local = filepath.Join(r.Dir, ".git", "info", "exclude")
	}
	first, _ := os.ReadFile(r.absolute(global)) // Both files are optional.
	second, _ := os.ReadFile(local)
	return string(first) + "\n" + string(second)
}

// Entry is a path that a commit or the index holds.
type Entry struct{ Mode, Object, Path string }

// Submodule reports whether the entry is a commit of another repository.
func (e Entry) Submodule() bool { return e.Mode == "160000" }

// Entries lists a commit, or the index if commit is "".
func (r Repo) Entries(ctx context.Context, commit string) ([]Entry, error) {
	args, objectField := []string{"ls-tree", "-rz", commit}, 2
	if commit == "" {
		args, objectField = []string{"ls-files", "--stage", "-z"}, 1
	}
	out, err := r.run(ctx, args...)
	var entries []Entry
	for _, record := range records(out) {
		head, file, _ := strings.Cut(record, "\t")
		if fields := strings.Fields(head); len(fields) == 3 {
			entries = append(entries, Entry{fields[0], fields[objectField], file})
		}
	}
	return entries, err
}

// Blob returns the text of a small object, such as the target of a link.
func (r Repo) Blob(ctx context.Context, object string) (string, error) {
	return r.run(ctx, "cat-file", "blob", object)
}

// identity returns who commits in this repository, or a stand-in if git has not been told.
func (r Repo) identity(ctx context.Context) (name, email string) {
	if ident, err := r.run(ctx, "-c", "user.useConfigOnly=true", "var", "GIT_COMMITTER_IDENT"); err == nil {
		name, rest, _ := strings.Cut(ident, " <")
		email, _, _ = strings.Cut(rest, ">")
		return name, email
	}
	return "cuebox", "cuebox@localhost"
}
