package watch

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"
)

const gitignore = ".gitignore"

// ignoreRule is one line of a .gitignore.
type ignoreRule struct {
	folder string // where it applies
	glob   string
	// anchored rules match the path below folder, the others any name.
	anchored, negated, foldersOnly bool
}

// readIgnoreRules finds no rules in a file that is missing or unreadable, as git does.
func readIgnoreRules(file, folder string) []ignoreRule {
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	data, _ := os.ReadFile(file)
	var rules []ignoreRule
	for line := range strings.Lines(strings.TrimPrefix(string(data), "\ufeff")) {
		line = strings.TrimRight(line, "\r\n")
		glob := strings.TrimRight(line, " ")
		if strings.HasSuffix(glob, `\`) && glob != line {
			glob += " "
		}
		if glob == "" || glob[0] == '#' {
			continue
		}
		rule := ignoreRule{folder: folder}
		glob, rule.negated = strings.CutPrefix(glob, "!")
		glob, rule.foldersOnly = strings.CutSuffix(glob, "/")
		rule.anchored = strings.Contains(glob, "/")
		if strings.HasSuffix(glob, "/**") { // To git this is what is inside a folder, without the folder.
			glob += "/*"
		}
		rule.glob = strings.NewReplacer(`\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`).Replace(strings.TrimPrefix(glob, "/"))
		if doublestar.ValidatePattern(rule.glob) {
			rules = append(rules, rule)
		}
	}
	return rules
}

// gitIgnores lets the last rule that matches decide.
func gitIgnores(rules []ignoreRule, path string, isFolder bool) bool {
	name := filepath.Base(path)
	for _, rule := range slices.Backward(rules) {
		subject := name
		if rule.anchored {
			subject, _ = below(rule.folder, path)
		}
		if (isFolder || !rule.foldersOnly) && doublestar.MatchUnvalidated(rule.glob, subject) {
			return !rule.negated
		}
	}
	return false
}

// gitFile returns the path of a file in the git folder of the checkout that holds folder, or "" if there is none.
func gitFile(folder, name string) string {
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
