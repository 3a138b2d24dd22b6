package source

import (
	"context"
	"runtime"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"
)

func TestWatchdog(t *testing.T) {
	// hold stands for an evaluation that takes some memory and does not end.
	hold := func(size int) func() error {
		return func() error {
			memory := make([]byte, size)
			<-t.Context().Done()
			runtime.KeepAlive(memory)
			return nil
		}
	}
	err := watchdog{time.Millisecond, maxHeap}.run(t.Context(), "cuebox.cue", hold(0))
	assert.ErrorContains(t, err, "cuebox.cue: evaluation takes longer than the limit of 1ms")

	err = watchdog{time.Minute, 1 << 20}.run(t.Context(), "cuebox.cue", hold(32<<20))
	assert.ErrorContains(t, err, "cuebox.cue: evaluation takes more memory than the limit of 1 MiB")

	assert.Assert(t, cmp.Panics(func() {
		_ = watchdog{time.Minute, maxHeap}.run(t.Context(), "cuebox.cue", func() error { panic("a bug") })
	}))

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	err = watchdog{time.Minute, maxHeap}.run(ctx, "cuebox.cue", hold(0))
	assert.ErrorIs(t, err, context.Canceled)
}
