package filewatch

import (
	"os"
	"path/filepath"
	"strings"
	"time"
)

// gitLock returns the file that exists while git changes the checkout that holds folder, or "" if there is none.
func gitLock(folder string) string {
	const name = "index.lock"
	for {
		dotGit := filepath.Join(folder, ".git")
		if info, err := os.Stat(dotGit); err == nil && info.IsDir() {
			return filepath.Join(dotGit, name)
		}
		if link, err := os.ReadFile(dotGit); err == nil { // A worktree or a submodule.
			return filepath.Join(absolute(folder, strings.TrimSpace(strings.TrimPrefix(string(link), "gitdir:"))), name)
		}
		parent := filepath.Dir(folder)
		if parent == folder {
			return ""
		}
		folder = parent
	}
}

// gitIsWriting reports whether git may be in the middle of a checkout, however
// long it pauses. An old lock is that of a crash, or of a commit that waits for its message.
func gitIsWriting(lock string, now time.Time) bool {
	info, err := os.Lstat(lock)
	return err == nil && now.Sub(info.ModTime()).Abs() < maxWait
}
