package local

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/rogpeppe/go-internal/robustio"

	"github.com/cuebox/cuebox/runners/internal/hostwide"
	"github.com/cuebox/cuebox/runners/internal/proctree"
)

const ledgerFormat = 1

type ledgerLine struct {
	Format int `json:"format"`
	proctree.Tree
}

// ledger is the path of a sandbox's list of trees. Lines are only ever appended, so several
// programs can write at once; a later line about a tree replaces the earlier ones.
type ledger string

func (l ledger) add(t proctree.Tree) error {
	line, err := json.Marshal(ledgerLine{ledgerFormat, t})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(string(l)), 0o700); err != nil {
		return err
	}
	return l.write(os.O_CREATE, line)
}

// update never brings back a ledger that Clear removed. It may fail: the token alone finds most of a tree.
func (l ledger) update(t proctree.Tree) {
	if line, err := json.Marshal(ledgerLine{ledgerFormat, t}); err == nil {
		_ = l.write(0, line)
	}
}

func (l ledger) write(flag int, line []byte) error {
	file, err := os.OpenFile(string(l), os.O_WRONLY|os.O_APPEND|flag, 0o600)
	if err != nil {
		return err
	}
	// The newline comes first, to end a line that a full disk cut short.
	_, err = file.Write(append([]byte{'\n'}, line...))
	return errors.Join(err, file.Close())
}

func (l ledger) read() ([]proctree.Tree, error) {
	data, err := os.ReadFile(string(l))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	trees := map[hostwide.Token]proctree.Tree{}
	for line := range bytes.Lines(data) {
		var t ledgerLine
		if json.Unmarshal(line, &t) != nil || t.Token == 0 {
			continue
		}
		if t.Format != ledgerFormat {
			return nil, fmt.Errorf("%s has format %d: remove the sandbox with the cuebox that made it", l, t.Format)
		}
		trees[t.Token] = t.Tree
	}
	return slices.Collect(maps.Values(trees)), nil
}

// remove waits for a last update on Windows, where an open file cannot be removed.
func (l ledger) remove() error { return robustio.RemoveAll(string(l)) }
