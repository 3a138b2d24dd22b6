package engineapi

import (
	"bytes"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/cuebox/cuebox/runners"
)

// How much followed output is held back, and for how long.
const (
	heldWrites = 32
	heldFor    = 200 * time.Millisecond
)

// Logs implements [runners.Access.Logs] on an engine's own call. When a container exits, engines
// stop following it with lines unsent, and Podman even skips some just before the end. So the last
// lines are held back for a moment, and what follows the exit is taken from a second, plain reading.
func Logs(read func(follow bool, stdout, stderr io.Writer) error, follow bool, stdout, stderr io.Writer) error {
	if !follow {
		return read(false, stdout, stderr)
	}
	out, errOut := &resumingWriter{to: OrDiscard(stdout)}, &resumingWriter{to: OrDiscard(stderr)}
	held := &holdback{}
	held.timer = time.AfterFunc(heldFor, func() { _ = held.flush() })
	defer held.timer.Stop()
	if err := read(true, heldWriter{held, out}, heldWriter{held, errOut}); err != nil {
		_ = held.flush()
		return err
	}
	doubtful, err := held.take()
	if err != nil {
		return err
	}
	out.repeat, errOut.repeat = out.written, errOut.written
	sent := out.written + errOut.written
	err = read(false, out, errOut)
	if removed := errors.Is(err, runners.ErrNotFound) || Says(err, "marked for removal", "already been removed"); !removed {
		return err
	}
	if out.written+errOut.written > sent {
		return nil
	}
	out.repeat, errOut.repeat = 0, 0
	return (&holdback{writes: doubtful}).flush()
}

// holdback delays the writes to several writers, and keeps their order.
type holdback struct {
	mu     sync.Mutex
	writes []heldWrite
	timer  *time.Timer
	err    error
}

type heldWrite struct {
	to   io.Writer
	data []byte
	at   time.Time
}

type heldWriter struct {
	*holdback
	to io.Writer
}

func (w heldWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer.Stop()
	defer w.timer.Reset(heldFor)
	now := time.Now()
	w.writes = append(w.writes, heldWrite{w.to, bytes.Clone(p), now})
	for len(w.writes) > heldWrites || now.Sub(w.writes[0].at) > heldFor {
		w.releaseOne()
	}
	return len(p), w.err
}

func (h *holdback) releaseOne() {
	if h.err == nil {
		_, h.err = h.writes[0].to.Write(h.writes[0].data)
	}
	h.writes = h.writes[1:]
}

func (h *holdback) flush() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	for len(h.writes) > 0 {
		h.releaseOne()
	}
	return h.err
}

func (h *holdback) take() ([]heldWrite, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	writes := h.writes
	h.writes = nil
	return writes, h.err
}

// resumingWriter passes on what follows the first repeat bytes.
type resumingWriter struct {
	to              io.Writer
	written, repeat int64
}

func (w *resumingWriter) Write(p []byte) (int, error) {
	known := int(min(w.repeat, int64(len(p))))
	if w.repeat -= int64(known); known == len(p) {
		return known, nil
	}
	n, err := w.to.Write(p[known:])
	w.written += int64(n)
	return known + n, err
}
