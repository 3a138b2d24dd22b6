package daemon

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/cuebox/cuebox/runners"
)

// How long an engine may be silent.
const (
	// pingAfter is when it is asked for a sign of life, and silenceLimit when every call is given up.
	pingAfter    = 5 * time.Second
	silenceLimit = 20 * time.Second
	// quickCall and slowCall are for one kind of call, while the engine answers others.
	quickCall = 25 * time.Second
	slowCall  = 2 * time.Minute
	// endless is for a call that lasts as long as the user's work.
	endless time.Duration = 0
	// hungMemory is how long calls that have just hung fail at once, so that teardown does not wait for each again.
	hungMemory = 15 * time.Second

	tick = time.Second
)

// watchdog ends the calls that an engine does not answer. It counts ticks and reads
// no clock, so that the time for which cuebox itself was suspended does not count.
type watchdog struct {
	engine runners.Containers

	mu      sync.Mutex
	calls   map[*watchedCall]bool
	ticking bool
	// silent is for how long no call has been answered.
	silent time.Duration
	// hung holds the latest hang of each method, and under "" that of the whole engine.
	hung map[string]hang
}

type hang struct {
	at  time.Time
	err error
}

type watchedCall struct {
	dog    *watchdog
	method string
	cancel context.CancelCauseFunc
	// silent grows up to patience, except while the call waits for our own side of a stream.
	patience, silent time.Duration
	streaming        int
}

func newWatchdog(engine runners.Containers) *watchdog {
	return &watchdog{engine: engine, calls: map[*watchedCall]bool{}, hung: map[string]hang{}}
}

// watch returns the context for a call. It ends with [runners.ErrHung] as its cause if no call of that method is answered within patience.
func (w *watchdog) watch(ctx context.Context, method string, patience time.Duration) (context.Context, *watchedCall) {
	ctx, cancel := context.WithCancelCause(ctx)
	call := &watchedCall{dog: w, method: method, cancel: cancel, patience: patience}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, key := range []string{"", method} {
		if last, ok := w.hung[key]; ok && time.Since(last.at) < hungMemory {
			cancel(last.err)
		}
	}
	w.calls[call] = true
	if !w.ticking {
		w.ticking, w.silent = true, 0
		time.AfterFunc(tick, w.check)
	}
	return ctx, call
}

func (w *watchdog) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ticking = len(w.calls) > 0
	if !w.ticking {
		return
	}
	time.AfterFunc(tick, w.check)
	w.silent += tick
	if w.silent%silenceLimit == pingAfter {
		go w.ping()
	}
	for call := range w.calls {
		if call.streaming == 0 {
			call.silent += tick
		}
		switch {
		case w.silent >= silenceLimit:
			w.giveUp(call, "", fmt.Errorf("%w: it has been silent for %s", runners.ErrHung, silenceLimit))
		case call.patience != endless && call.silent >= call.patience:
			w.giveUp(call, call.method, fmt.Errorf("%w: a call (%s) got no reply in %s", runners.ErrHung, call.method, call.patience))
		}
	}
}

func (w *watchdog) giveUp(call *watchedCall, key string, err error) {
	w.hung[key] = hang{time.Now(), err}
	call.cancel(err)
}

// ping asks for a container that does not exist. Any answer will do.
func (w *watchdog) ping() {
	ctx, cancel := context.WithTimeout(context.Background(), slowCall)
	defer cancel()
	_, _ = w.engine.Inspect(ctx, "cuebox-ping")
	if ctx.Err() == nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.silent = 0
		delete(w.hung, "")
	}
}

// end notes that the call has returned. If it was answered, others of its method may only be waiting for their turn.
func (c *watchedCall) end(answered bool) {
	c.cancel(nil)
	w := c.dog
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.calls, c)
	if !answered {
		return
	}
	w.silent = 0
	for other := range w.calls {
		if other.method == c.method {
			other.silent = 0
		}
	}
}

// flow is deferred as `defer c.flow()()` around a read or write, which is a sign of life.
func (c *watchedCall) flow() func() {
	add := func(n int) {
		c.dog.mu.Lock()
		defer c.dog.mu.Unlock()
		c.streaming, c.silent, c.dog.silent = c.streaming+n, 0, 0
	}
	add(1)
	return func() { add(-1) }
}

type watchedWriter struct {
	call *watchedCall
	to   io.Writer
}

func (c *watchedCall) writer(to io.Writer) io.Writer {
	if to == nil {
		to = io.Discard
	}
	return watchedWriter{c, to}
}

func (w watchedWriter) Write(p []byte) (int, error) {
	defer w.call.flow()()
	return w.to.Write(p)
}

type watchedReader struct {
	call *watchedCall
	from io.Reader
}

func (r watchedReader) Read(p []byte) (int, error) {
	defer r.call.flow()()
	return r.from.Read(p)
}
