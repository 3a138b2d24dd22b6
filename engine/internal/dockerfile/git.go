package dockerfile

import "regexp"

// missesGit matches a path in .git, and what git and the usual version tools say without a repository or its objects.
var missesGit = regexp.MustCompile(`(?i)(^|[\s"'/=])\.git([\s"'/:,]|$)|not a git repo|InvalidGitRepository|bad object HEAD|alternate object path|` +
	`setuptools.scm was unable|error obtaining VCS status`)

// GitAdvice returns the fix for a build whose output shows that it missed the repository's .git, and else nothing.
func GitAdvice(strategy, output string) string {
	if strategy == "none" || !missesGit.MatchString(output) {
		return ""
	}
	lack := "The workspace is a copy without .git."
	if strategy == "git_worktree" {
		lack = "The workspace's .git borrows its history from the host."
	}
	return lack + ` If the build needs it, set workspace.strategy to "none", which uses the checkout itself.`
}
