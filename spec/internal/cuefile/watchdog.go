package cuefile

import (
	"context"
	"fmt"
	"runtime/metrics"
	"time"

	"github.com/cuebox/cuebox/spec/internal/source"
)

const (
	maxTime = 20 * time.Second
	maxHeap = 1 << 30
)

// watchdog gives up on an evaluation that takes too long or grows the heap too far.
// CUE cannot be interrupted, so the evaluation goes on until it or the program ends.
type watchdog struct {
	time time.Duration
	heap uint64
}

func (w watchdog) run(ctx context.Context, file string, evaluate func() (Result, error)) (Result, error) {
	at := source.Position{File: file}
	type outcome struct {
		result Result
		err    error
	}
	done := make(chan outcome, 1)
	ceiling := heapSize() + w.heap
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				done <- outcome{err: source.Problems{{Pos: at, Message: fmt.Sprint("CUE cannot evaluate the spec: ", cause)}}}
			}
		}()
		result, err := evaluate()
		done <- outcome{result, err}
	}()

	runaway := func(message string) error {
		return source.Problems{{Pos: at, Message: message, Fix: "look for a comprehension, range or disjunction that multiplies out", Runaway: true}}
	}
	deadline, tick := time.After(w.time), time.Tick(20*time.Millisecond)
	for {
		select {
		case o := <-done:
			return o.result, o.err
		case <-ctx.Done():
			return Result{}, context.Cause(ctx)
		case <-deadline:
			return Result{}, runaway(fmt.Sprintf("evaluation takes longer than the limit of %s", w.time))
		case <-tick:
			if heapSize() > ceiling {
				return Result{}, runaway(fmt.Sprintf("evaluation takes more memory than the limit of %d MiB", w.heap>>20))
			}
		}
	}
}

func heapSize() uint64 {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
