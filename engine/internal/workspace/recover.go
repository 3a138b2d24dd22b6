package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

func (s *Store) journal(id string) string { return filepath.Join(s.dir, journalDir, id+".json") }

func (s *Store) journals() []string {
	return slices.DeleteFunc(s.list(journalDir), func(file string) bool { return filepath.Ext(file) != ".json" })
}

// lock makes applies and rollbacks take turns, as two sandboxes may share a checkout.
func (s *Store) lock(ctx context.Context) (unlock func(), err error) {
	lock := flock.New(filepath.Join(s.dir, "apply.lock"))
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return nil, fmt.Errorf("wait for another apply: %w", err)
	}
	return func() { _ = lock.Unlock() }, nil
}

// Recover finishes or undoes each apply or rollback that was killed, and returns a sentence about each
// for the user. With nothing to do it reads one folder.
func (s *Store) Recover(ctx context.Context) ([]string, error) {
	if len(s.journals()) == 0 {
		return nil, nil
	}
	unlock, err := s.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	return s.recoverAll()
}

// recoverFor finishes or undoes a workspace's pending transaction, while its record can still say how that ended.
func (s *Store) recoverFor(ctx context.Context, id string) error {
	if !exists(s.journal(id)) {
		return nil
	}
	if _, err := s.Recover(ctx); exists(s.journal(id)) {
		return err
	}
	return nil
}

func (s *Store) recoverAll() (notes []string, err error) {
	for _, journal := range s.journals() {
		id := strings.TrimSuffix(filepath.Base(journal), ".json")
		if note, failure := s.recoverOne(id); failure != nil {
			err = errors.Join(err, fmt.Errorf("recover from the interrupted change in %s: %w", journal, failure))
		} else {
			notes = append(notes, note)
		}
	}
	return notes, err
}

func (s *Store) recoverOne(id string) (note string, err error) {
	t := transaction{home: filepath.Join(s.dir, liveDir, id), journal: s.journal(id)}
	if err := readStored(t.journal, &t, &t.Format, journalFormat); err != nil {
		return "", err
	}
	if !strings.HasPrefix(t.Stage, stagePrefix) {
		return "", errors.New("it is damaged")
	}
	what := fmt.Sprintf("the interrupted change of %s by sandbox %s", t.Root, id)
	if t.root, err = os.OpenRoot(string(t.Root)); errors.Is(err, fs.ErrNotExist) {
		return "forgot " + what + ", as that folder is gone", os.Remove(t.journal)
	} else if err != nil {
		return "", err
	}
	defer t.root.Close()
	final, err := t.cleanUp()
	switch {
	case final:
		return "finished " + what, err
	case len(t.rescued) > 0:
		return "undid " + what + "; files edited since were kept, and their originals are " + quoteAll(t.rescued), err
	}
	return "undid " + what, err
}
