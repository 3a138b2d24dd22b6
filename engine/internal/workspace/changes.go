package workspace

import "github.com/cuebox/cuebox/engine/internal/workspace/textdiff"

// Kind says what happened to a file.
type Kind string

// The kinds of change.
const (
	Added    Kind = "added"
	Modified Kind = "modified" // in content, mode or type
	Deleted  Kind = "deleted"
	Renamed  Kind = "renamed" // and perhaps modified too
)

// Mode is a file's mode as git writes it. It is empty for a file that does not exist.
type Mode string

// The modes.
const (
	Regular    Mode = "100644"
	Executable Mode = "100755"
	Symlink    Mode = "120000"
)

// Change is what happened to one file or link.
type Change struct {
	Path    string `json:"path"`
	OldPath string `json:"old_path,omitempty"` // of a renamed file
	Kind    Kind   `json:"kind"`
	OldMode Mode   `json:"old_mode,omitempty"`
	NewMode Mode   `json:"new_mode,omitempty"`
	Binary  bool   `json:"binary"`
	Added   int    `json:"added_lines"`
	Deleted int    `json:"deleted_lines"`
}

// Changes lists what a sandbox changed, in order of path.
type Changes struct {
	Entries []Change `json:"changes"`

	deltas []delta
	prefix string // that a path needs in a patch, as git reads those from the top of the repository
}

// delta is a change with its contents.
type delta struct {
	from, to      string // the same unless it is a rename
	before, after *version
}

func (d delta) binary() bool { return d.before.isBinary() || d.after.isBinary() }

func (d delta) texts() (before, after string, err error) {
	if before, err = d.before.text(); err == nil {
		after, err = d.after.text()
	}
	return before, after, err
}

func newChanges(deltas []delta, prefix string) (*Changes, error) {
	changes := &Changes{Entries: make([]Change, len(deltas)), deltas: deltas, prefix: prefix}
	for i, d := range deltas {
		var err error
		if changes.Entries[i], err = d.describe(); err != nil {
			return nil, err
		}
	}
	return changes, nil
}

func (d delta) describe() (Change, error) {
	change := Change{Path: d.to, Kind: Modified, OldMode: d.before.gitMode(), NewMode: d.after.gitMode(), Binary: d.binary()}
	switch {
	case d.before == nil:
		change.Kind = Added
	case d.after == nil:
		change.Kind = Deleted
	case d.from != d.to:
		change.Kind, change.OldPath = Renamed, d.from
	}
	if change.Binary {
		return change, nil
	}
	before, after, err := d.texts()
	for _, hunk := range textdiff.Diff(before, after) {
		change.Deleted += textdiff.CountLines(before[hunk.A0:hunk.A1])
		change.Added += textdiff.CountLines(after[hunk.B0:hunk.B1])
	}
	return change, err
}
