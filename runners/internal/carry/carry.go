// Package carry joins this machine to a place that sees neither its files nor its loopback.
//
// All that it needs there is an [Exec] that runs BusyBox's programs. A [Workspace] keeps a copy of the
// mounted files there, a [Dialer] connects from there, and [Ports] makes what listens there answer here.
// What they know is in the sandbox's scratch folder, so that any program can go on with it.
package carry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/rogpeppe/go-internal/robustio"

	"github.com/cuebox/cuebox/runners/atomicfile"
	"github.com/cuebox/cuebox/runners/internal/posix"
)

// Exec runs a command in the far place, and returns its exit status. The end of the command's input must reach it.
type Exec = posix.Exec

// Owner is a user and a group of the far place.
type Owner = posix.Owner

const format = 1

// File is the path of a JSON file with a version.
type File[Content any] string

type stored[Content any] struct {
	Format  int     `json:"format"`
	Content Content `json:"content"`
}

// Read returns the zero value, and false, if there is no file.
func (f File[Content]) Read() (content Content, exists bool, err error) {
	data, err := robustio.ReadFile(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return content, false, nil
	}
	var found stored[Content]
	if err == nil {
		err = json.Unmarshal(data, &found)
	}
	if err != nil {
		return content, false, fmt.Errorf("read %s: %w", f, err)
	}
	if found.Format != format {
		return content, false, fmt.Errorf("%s has format %d: use the cuebox that made it", f, found.Format)
	}
	return found.Content, true, nil
}

// Write makes the folder too.
func (f File[Content]) Write(content Content) error {
	data, err := json.Marshal(stored[Content]{format, content})
	if err := errors.Join(err, os.MkdirAll(filepath.Dir(string(f)), 0o700)); err != nil {
		return err
	}
	return atomicfile.Write(string(f), data, 0o600, false)
}

// guarded is a file that goroutines and programs take turns with.
type guarded[Content any] struct {
	File[Content]
	turn chan struct{}
}

func guard[Content any](path string) guarded[Content] {
	return guarded[Content]{File[Content](path), make(chan struct{}, 1)}
}

// with calls use with the file's content. If there is no file it does so only with create.
func (g guarded[Content]) with(ctx context.Context, create bool, use func(Content) error) error {
	select {
	case g.turn <- struct{}{}:
		defer func() { <-g.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	path := string(g.File)
	if _, err := os.Stat(path); err != nil && !create {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	lock := flock.New(path + ".lock")
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return err
	}
	defer lock.Close()
	content, _, err := g.Read()
	if err != nil {
		return err
	}
	return use(content)
}
