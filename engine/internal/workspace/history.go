package workspace

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
	"github.com/cuebox/cuebox/runners/atomicfile"
)

const (
	applicationFormat = 1
	applicationFile   = "apply.json"
)

// storedPath survives JSON even when it is not UTF-8.
type storedPath string

func (p storedPath) MarshalText() ([]byte, error) {
	quoted := strconv.Quote(string(p))
	return []byte(quoted[1 : len(quoted)-1]), nil
}

func (p *storedPath) UnmarshalText(text []byte) error {
	plain, err := strconv.Unquote(`"` + string(text) + `"`)
	*p = storedPath(plain)
	return err
}

// application is what one apply did. The contents lie beside it, named by digest.
type application struct {
	Format int `json:"format"`
	// Taken is how each file that the sandbox had changed looked by then.
	Taken  []takenFile `json:"taken"`
	Edits  []edit      `json:"edits,omitempty"`
	Branch string      `json:"branch,omitempty"`
	Commit string      `json:"commit,omitempty"`
}

type takenFile struct {
	Path    storedPath `json:"path"`
	Version *version   `json:"version"`
}

// contents returns the versions whose content has to be kept.
func (a *application) contents() []*version {
	var versions []*version
	for _, taken := range a.Taken {
		versions = append(versions, taken.Version)
	}
	for _, e := range a.Edits {
		versions = append(versions, e.Before)
	}
	return slices.DeleteFunc(versions, func(v *version) bool { return v == nil || v.isFolder() })
}

// history lists the applies that have not been rolled back, oldest first.
type history []*application

func (h history) last() *application {
	if len(h) == 0 {
		return nil
	}
	return h[len(h)-1]
}

func (h history) toCheckout() history {
	return slices.DeleteFunc(slices.Clone(h), func(a *application) bool { return a.Branch != "" })
}

// applyLog stores the history in a workspace's home.
type applyLog struct{ home string }

func (l applyLog) dir(n int) string { return filepath.Join(l.home, appliedDir, strconv.Itoa(n)) }

// read takes the record afresh, as another process may have applied since.
func (l applyLog) read() (history, error) {
	r, err := readRecord(l.home)
	if err != nil {
		return nil, err
	}
	var h history
	for n := range r.Applies {
		var a application
		if err := readStored(filepath.Join(l.dir(n), applicationFile), &a, &a.Format, applicationFormat); err != nil {
			return nil, err
		}
		for _, v := range a.contents() {
			v.dir, v.name = l.dir(n), v.Digest
		}
		h = append(h, &a)
	}
	return h, nil
}

// remember stores the nth apply. It counts only once the record says so.
func (l applyLog) remember(n int, c *comparison, a application) error {
	a.Format = applicationFormat
	for rel, v := range c.changed {
		a.Taken = append(a.Taken, takenFile{storedPath(rel), v})
	}
	dir := l.dir(n)
	if err := errors.Join(mirror.RemoveAll(dir), os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, v := range a.contents() {
		if err := v.store(root, v.Digest, 0o600); err != nil && !errors.Is(err, os.ErrExist) {
			return fmt.Errorf("keep what a rollback needs: %w", err)
		}
	}
	data, err := json.Marshal(a)
	if err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(dir, applicationFile), data, 0o600, true)
}

// countApplies is the one step that makes an apply, or its rollback, final.
func countApplies(home string, applies int) error {
	r, err := readRecord(home)
	if err != nil {
		return err
	}
	r.Applies = applies
	return r.write(home, true)
}
