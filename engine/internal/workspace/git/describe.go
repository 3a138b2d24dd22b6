package git

import (
	"context"
	"errors"
	"fmt"
)

// Describe returns a text that changes with what git says in the checkout: its branch, refs, index and settings.
func (r Repo) Describe(ctx context.Context) (string, error) {
	entries, entriesErr := r.Entries(ctx, "")
	shared, sharedErr := Part{Repo: r, Entries: entries}.Describe(ctx)
	refs, refsErr := r.run(ctx, "for-each-ref")
	settings, settingsErr := r.run(ctx, "config", "--local", "--list")
	branch, _ := r.run(ctx, "symbolic-ref", "--quiet", "HEAD") // A detached HEAD has none.
	return fmt.Sprintf("%q", []string{shared, refs, settings, branch}), errors.Join(entriesErr, sharedErr, refsErr, settingsErr)
}

// Describe returns a text that changes with what Export writes, and with what git says in a folder after Borrow.
func (p Part) Describe(ctx context.Context) (string, error) {
	files, err := p.sharedFiles(ctx, "cuebox/any")
	name, email := p.identity(ctx)
	var filters string
	if p.Commit != "" {
		filters, _ = p.run(ctx, "config", "--get-regexp", `^(core\.(autocrlf|eol|symlinks|attributesfile)$|filter\.)`) // It fails if none is set.
	}
	return fmt.Sprintf("%q %q %q", files, p.Entries, []string{name, email, filters}), err
}
