package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/engine/event"
)

// checkedOutput is standard output for what a caller must get, such as the id of a sandbox that is kept.
type checkedOutput struct {
	file io.Writer
	// cancel ends the command.
	cancel context.CancelFunc

	mu  sync.Mutex
	err error
	// kept says, for each sandbox that the command has made, whether it outlives the command.
	kept map[string]bool
}

func (o *checkedOutput) Write(p []byte) (int, error) {
	n, err := o.file.Write(p)
	if err != nil {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.err = cmp.Or(o.err, err)
		o.cancel()
	}
	return n, err
}

// note learns from an event which sandboxes are made and kept.
func (o *checkedOutput) note(e event.Event) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch body := e.Body.(type) {
	case event.Moved:
		if body.From == "" {
			o.kept[e.Sandbox] = false
		}
	case event.RunFinished:
		if _, made := o.kept[e.Sandbox]; made {
			o.kept[e.Sandbox] = !body.KeptUntil.IsZero()
		}
	}
}

// catchSIGPIPE makes a write to a closed pipe fail. Otherwise it ends the process, and nobody removes a kept sandbox.
func catchSIGPIPE() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

// settle returns a command's error. If its output was lost it says so, and removes the sandboxes whose ids nobody saw.
func (o *checkedOutput) settle(e *engine.Engine, err error) error {
	o.mu.Lock()
	lost, kept := o.err, maps.Clone(o.kept)
	o.mu.Unlock()
	if lost == nil {
		return err
	}
	if errors.Is(err, lost) {
		err = nil
	}
	err = errors.Join(err, fmt.Errorf("cannot write to standard output: %w", lost))
	for id := range kept {
		if kept[id] {
			removed := fmt.Errorf("sandbox %s is removed, since its id could not be printed", id)
			err = errors.Join(err, cmp.Or(e.Down(context.Background(), id, engine.Options{}), removed))
		}
	}
	return err
}
