package workspace

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/cuebox/cuebox/runners/atomicfile"
)

const recordFormat = 1

// The entries of a workspace's own folder.
const (
	recordFile = "workspace.json"
	treeDir    = "tree"       // what the sandbox works on
	treeIndex  = "tree.index" // from the source to the tree
	baseDir    = "base"       // the tree as it was at creation
	baseIndex  = "base.index" // from the tree to the base
	appliedDir = "applied"    // what each apply did, for undoing it
	scratchDir = "scratch"
	sizeFile   = "size" // of a pooled copy, once measured
)

// record is what a later process needs to pick a workspace up.
type record struct {
	Format int `json:"format"`
	Options
	Root    string `json:"root"`             // the folder that the tree stands for
	Commit  string `json:"commit,omitempty"` // where the repository stood at creation
	Links   []Link `json:"links,omitempty"`
	Ready   bool   `json:"ready"`             // false while it is being created
	Applies int    `json:"applies,omitempty"` // made and not rolled back
}

func readRecord(home string) (record, error) {
	var r record
	err := readStored(filepath.Join(home, recordFile), &r, &r.Format, recordFormat)
	return r, err
}

// readStored decodes a JSON file into value, whose field format must then be the known one.
func readStored[T any](file string, value *T, format *int, known int) error {
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, value); err != nil && (*format == 0 || *format == known) {
		return fmt.Errorf("%s is damaged: %w", file, err)
	}
	return checkFormat(file, *format, known)
}

func checkFormat(what string, found, known int) error {
	if found != known {
		return fmt.Errorf("%s has format %d and this cuebox reads format %d; use the version that wrote it", what, found, known)
	}
	return nil
}

// write replaces the record in one step. A durable one also outlasts a power cut.
func (r record) write(home string, durable bool) error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(home, recordFile), append(data, '\n'), 0o600, durable)
}

// syncFolder makes a folder's entries durable where the system can; Windows and some filesystems cannot.
func syncFolder(dir string) {
	if f, err := os.Open(dir); err == nil {
		_ = f.Sync()
		f.Close()
	}
}
