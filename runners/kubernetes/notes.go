package kubernetes

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/cuebox/cuebox/runners/internal/carry"
)

// notesContent is what the cluster does not know of a sandbox.
type notesContent struct {
	// Shared holds the names of its networks and volumes.
	Shared []string `json:"shared,omitempty"`
	// Built maps the tag of each built image to its name in the registry. Builder is the local engine that has those tags.
	Built   map[string]string `json:"built,omitempty"`
	Builder string            `json:"builder,omitempty"`
	// Clone is the saved data that its volumes began as.
	Clone string `json:"clone,omitempty"`
}

// notes keeps that in the scratch folder. Only the sandbox's owner changes it.
type notes struct {
	mu   sync.Mutex
	file carry.File[notesContent]
}

func newNotes(scratch string) *notes {
	if scratch == "" {
		return &notes{}
	}
	return &notes{file: carry.File[notesContent](filepath.Join(scratch, "kubernetes.json"))}
}

func (n *notes) read() (notesContent, error) {
	content, _, err := n.file.Read()
	return content, err
}

func (n *notes) change(edit func(*notesContent)) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	content, err := n.read()
	if err != nil {
		return err
	}
	edit(&content)
	return n.file.Write(content)
}

func (n *notes) remove() error {
	if err := os.Remove(string(n.file)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
