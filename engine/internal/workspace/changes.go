package workspace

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
}

// ApplyOptions say how changes reach the checkout.
type ApplyOptions struct {
	DryRun bool
	// Branch names a new branch that gets the changes as a commit. The checkout's files stay as they are.
	Branch string
	// Prefer settles conflicts: "theirs" for the sandbox, "ours" for the checkout.
	Prefer string
}
