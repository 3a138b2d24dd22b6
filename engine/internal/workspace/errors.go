package workspace

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

var (
	// ErrNotFound means that a workspace was never completed, or has been released.
	ErrNotFound = errors.New("the sandbox has no workspace")
	// ErrNoCopy means that the strategy is none.
	ErrNoCopy = errors.New(`the workspace strategy is "none": steps change the checkout itself and no earlier state is kept; use copy_on_write or git_worktree`)
	// ErrUntracked means that the workspace was created without Options.Track.
	ErrUntracked = errors.New("the workspace's state at creation was not kept; start the sandbox with `cuebox up` or `cuebox run --keep`")
	// ErrApplied means that every change has been applied before.
	ErrApplied = errors.New("the sandbox's changes are already applied, and it has made none since")
	// ErrPinned means that the workspace holds a ref, and so cannot follow the checkout.
	ErrPinned = errors.New("the workspace is a checkout of workspace.ref and does not follow your edits; remove workspace.ref to watch")
)

// MoveError says that an operation is illegal for a workspace as it is. It wraps one of the errors above.
type MoveError struct {
	Move   string // "diff", "apply", "roll back" or "snapshot"
	Reason error
}

func (e *MoveError) Error() string { return fmt.Sprintf("cannot %s: %v", e.Move, e.Reason) }
func (e *MoveError) Unwrap() error { return e.Reason }

// ForeignError names folders that belong to another user and so cannot be emptied.
type ForeignError struct {
	Dir   string
	Paths []string // slash-separated, from Dir
}

func (e *ForeignError) Error() string {
	return fmt.Sprintf("%s holds folders of another user: %s", e.Dir, quoteAll(e.Paths))
}

// ConflictError names the files that kept an apply or a rollback from happening. Nothing was changed.
type ConflictError struct {
	Paths    []string
	Rollback bool
}

func (e *ConflictError) Error() string {
	if e.Rollback {
		return fmt.Sprintf("nothing was rolled back, because these have changed since the apply: %s", quoteAll(e.Paths))
	}
	return fmt.Sprintf("nothing was applied, because both the sandbox and the checkout changed %s; "+
		"resolve it with --strategy theirs (the sandbox wins) or ours, or use --branch", quoteAll(e.Paths))
}

func quoteAll(paths []string) string {
	quoted := make([]string, len(paths))
	for i, rel := range paths {
		quoted[i] = strconv.Quote(rel)
	}
	return strings.Join(quoted, ", ")
}
