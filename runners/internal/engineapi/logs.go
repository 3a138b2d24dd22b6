package engineapi

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/cuebox/cuebox/runners"
)

// How much followed output is held back, and how often it is looked at.
const (
	heldBytes = 256 << 10
	heldFor   = 150 * time.Millisecond
)

var errExited = errors.New("the container has exited")

// Logs implements [runners.Access.Logs] for one container. When it exits, engines stop following it
// with lines unsent, and Podman even skips some of those that remain. So lines are held back
// until the container is seen to run on, and what follows its exit comes from a second, plain reading.
type Logs struct {
	Engine    runners.Lifecycle
	Container string
	// Read is the engine's own call.
	Read func(follow bool, stdout, stderr io.Writer) error
}

// Copy writes the container's output.
func (l Logs) Copy(ctx context.Context, follow bool, stdout, stderr io.Writer) error {
	if !follow {
		return l.Read(false, stdout, stderr)
	}
	out, errOut := &resumingWriter{to: OrDiscard(stdout)}, &resumingWriter{to: OrDiscard(stderr)}
	held := holdback{running: func() bool {
		state, err := l.Engine.Inspect(ctx, l.Container)
		return err == nil && state.Running
	}}
	watching, stop := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for Pause(watching, heldFor) {
			_ = held.confirm() // A failure comes up again with the next write, or at the end.
		}
	})
	err := l.Read(true, heldWriter{&held, out}, heldWriter{&held, errOut})
	stop()
	watcher.Wait()
	if err != nil && !errors.Is(err, errExited) || held.err != nil {
		return cmp.Or(held.release(held.received), err)
	}
	out.repeat, errOut.repeat = out.written, errOut.written
	err = l.Read(false, out, errOut)
	if errors.Is(err, runners.ErrNotFound) || Says(err, "marked for removal", "already been removed") {
		out.repeat, errOut.repeat = 0, 0
		return held.release(held.received)
	}
	return err
}

// holdback delays the writes to several writers, and keeps their order.
type holdback struct {
	running func() bool

	mu sync.Mutex
	// writes holds the latest of all that were received.
	writes   []heldWrite
	received int
	size     int
	err      error
}

type heldWrite struct {
	to   io.Writer
	data []byte
}

// confirm passes on what is held, if the container is still running.
func (h *holdback) confirm() error {
	h.mu.Lock()
	received, waiting := h.received, len(h.writes)
	h.mu.Unlock()
	if waiting > 0 && !h.running() {
		return errExited
	}
	return h.release(received)
}

// release passes on what is still held of the first count writes.
func (h *holdback) release(count int) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	for ; h.received-len(h.writes) < count; h.writes = h.writes[1:] {
		h.size -= len(h.writes[0].data)
		if h.err == nil {
			_, h.err = h.writes[0].to.Write(h.writes[0].data)
		}
	}
	return h.err
}

type heldWriter struct {
	*holdback
	to io.Writer
}

func (w heldWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	w.writes = append(w.writes, heldWrite{w.to, bytes.Clone(p)})
	w.received++
	w.size += len(p)
	full, err := w.size > heldBytes, w.err
	w.mu.Unlock()
	if full {
		err = w.confirm()
	}
	return len(p), err
}

// resumingWriter passes on what follows the first repeat bytes.
type resumingWriter struct {
	to              io.Writer
	written, repeat int64
}

func (w *resumingWriter) Write(p []byte) (int, error) {
	known := int(min(w.repeat, int64(len(p))))
	w.repeat -= int64(known)
	if known == len(p) {
		return known, nil
	}
	n, err := w.to.Write(p[known:])
	w.written += int64(n)
	return known + n, err
}
