package workspace

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
	"github.com/cuebox/cuebox/runners/atomicfile"
)

const (
	journalFormat = 1
	stagePrefix   = ".cuebox-apply-"
	rescueSuffix  = ".cuebox-orig"
)

// edit replaces what is at one path of the checkout.
type edit struct {
	Path   storedPath `json:"path"`
	Before *version   `json:"before"`
	After  *version   `json:"after"`
}

// transaction changes a checkout entirely or not at all. It writes every new file to a stage inside
// the checkout, and from then on only renames: old entries into the stage, new ones out of it. So the
// stage shows how far it got, and undoing it needs no free space. The transaction is its own journal.
type transaction struct {
	Format int        `json:"format"`
	Root   storedPath `json:"root"`
	Stage  string     `json:"stage"`
	Edits  []edit     `json:"edits"` // parents first
	// Applies is the count that the workspace's record shows once the transaction is final.
	Applies int `json:"applies"`

	home, journal string
	root          *os.Root
	rescued       []string
}

func (w *Workspace) transaction(edits []edit, applies int) *transaction {
	return &transaction{
		Format: journalFormat, Root: storedPath(w.record.Root), Stage: stagePrefix + rand.Text()[:8], Edits: edits, Applies: applies,
		home: w.home, journal: w.store.journal(w.id()),
	}
}

func (t *transaction) incoming(i int) string { return path.Join(t.Stage, "new-"+strconv.Itoa(i)) }
func (t *transaction) outgoing(i int) string { return path.Join(t.Stage, "old-"+strconv.Itoa(i)) }

// marker exists from when the stage is complete until the checkout is whole again.
func (t *transaction) marker() string { return path.Join(t.Stage, "moving") }

func (t *transaction) run(ctx context.Context) (err error) {
	if t.root, err = os.OpenRoot(string(t.Root)); err != nil {
		return err
	}
	defer t.root.Close()
	for _, step := range t.steps() {
		if err = ctx.Err(); err == nil {
			err = step()
		}
		if err != nil {
			break
		}
	}
	if _, failure := t.cleanUp(); failure != nil {
		return errors.Join(err, fmt.Errorf("tidy up %s, which the next cuebox command tries again: %w", t.Root, failure))
	}
	if err != nil {
		return fmt.Errorf("the checkout was left as it was: %w", err)
	}
	return nil
}

// steps returns the work in order. After any number of them, cleanUp leaves a whole checkout.
func (t *transaction) steps() []func() error {
	var stage, take, put []func() error
	for i, e := range t.Edits {
		if e.Before != nil {
			take = append(take, func() error { return t.take(i, e) })
		}
		if e.After != nil {
			stage = append(stage, func() error { return t.stage(i, e) })
			put = append(put, func() error { return t.put(i, e) })
		}
	}
	slices.Reverse(take)
	return slices.Concat([]func() error{t.open}, stage, []func() error{t.mark}, take, put, []func() error{t.commit})
}

func (t *transaction) open() error {
	data, err := json.Marshal(t)
	if err != nil {
		return err
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(t.journal), 0o700), atomicfile.Write(t.journal, data, 0o600, true)); err != nil {
		return err
	}
	if err := t.root.Mkdir(t.Stage, 0o700); err != nil {
		return err
	}
	return t.root.WriteFile(path.Join(t.Stage, ".gitignore"), []byte("*\n"), 0o600)
}

func (t *transaction) stage(i int, e edit) error {
	if err := e.After.create(t.root, t.incoming(i)); err != nil {
		return fmt.Errorf("write %q: %w", e.Path, err)
	}
	for _, model := range []string{string(e.Path), "."} {
		if info, err := t.root.Lstat(model); err == nil {
			mirror.InheritOwner(t.root, t.incoming(i), info)
			break
		}
	}
	return nil
}

func (t *transaction) mark() error {
	t.sync(t.Stage)
	err := t.root.WriteFile(t.marker(), nil, 0o600)
	t.sync(t.Stage)
	return err
}

// take looks at an entry after moving it, so that not even a last-moment edit is lost.
func (t *transaction) take(i int, e edit) error {
	if err := t.root.Rename(string(e.Path), t.outgoing(i)); err != nil {
		return err
	}
	if !t.holds(t.outgoing(i), e.Before) {
		return fmt.Errorf("%q changed meanwhile; try again", e.Path)
	}
	return nil
}

func (t *transaction) put(i int, e edit) error {
	if t.has(string(e.Path)) {
		return fmt.Errorf("%q appeared meanwhile, or differs from another name only in case", e.Path)
	}
	return t.root.Rename(t.incoming(i), string(e.Path))
}

func (t *transaction) commit() error {
	t.syncEdited()
	return countApplies(t.home, t.Applies)
}

// cleanUp undoes the transaction unless it is final, and then removes its traces. It can be repeated.
func (t *transaction) cleanUp() (final bool, err error) {
	r, err := readRecord(t.home)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	final = err == nil && r.Applies == t.Applies
	marker, err := mirror.Lstat(t.root, t.marker())
	if err == nil && marker != nil && !final {
		err = t.undo()
	}
	if err == nil && marker != nil {
		err = t.root.Remove(t.marker())
		t.sync(t.Stage)
	}
	if err == nil && t.has(t.Stage) {
		err = mirror.Remove(t.root, t.Stage)
	}
	if err == nil {
		err = mirror.RemoveAll(t.journal)
	}
	return final, err
}

// undo renames everything back. What the user has edited since a kill stays, with the original beside it.
func (t *transaction) undo() error {
	for i, e := range slices.Backward(t.Edits) {
		if e.After != nil && !t.has(t.incoming(i)) && t.holds(string(e.Path), e.After) {
			if err := t.root.Rename(string(e.Path), t.incoming(i)); err != nil {
				return err
			}
		}
	}
	for i, e := range t.Edits {
		if t.has(t.outgoing(i)) {
			if err := t.restoreOriginal(i, e); err != nil {
				return err
			}
		}
	}
	t.syncEdited()
	return nil
}

func (t *transaction) restoreOriginal(i int, e edit) error {
	rel := string(e.Path)
	if info, err := t.root.Lstat(rel); err == nil && info.IsDir() && e.Before.isFolder() && t.holds(t.outgoing(i), e.Before) {
		return nil
	}
	if t.root.MkdirAll(path.Dir(rel), 0o755) != nil {
		rel = path.Base(rel) + rescueSuffix // A file stands where its folder was.
	}
	for t.has(rel) {
		rel += rescueSuffix
	}
	if rel != string(e.Path) {
		t.rescued = append(t.rescued, rel)
	}
	return t.root.Rename(t.outgoing(i), rel)
}

func (t *transaction) has(name string) bool {
	_, err := t.root.Lstat(name)
	return err == nil
}

// holds reports whether an entry is that version, and in the case of a folder is empty.
func (t *transaction) holds(name string, v *version) bool {
	info, err := t.root.Lstat(name)
	if err != nil {
		return false
	}
	if info.IsDir() {
		entries, err := mirror.List(t.root, name)
		return v.isFolder() && err == nil && len(entries) == 0
	}
	now, err := readVersion(t.root, name, info)
	return err == nil && now.Mode.Type() == v.Mode.Type() && now.Digest == v.Digest
}

func (t *transaction) sync(dir string) { syncFolder(filepath.Join(string(t.Root), dir)) }

func (t *transaction) syncEdited() {
	dirs := map[string]bool{t.Stage: true}
	for _, e := range t.Edits {
		dirs[path.Dir(string(e.Path))] = true
	}
	for dir := range dirs {
		t.sync(dir)
	}
}
