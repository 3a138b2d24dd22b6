package source

import (
	"context"
	"fmt"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	maxTime = 20 * time.Second
	maxHeap = 1 << 30
	// stackWeight makes deep recursion count early: a stack doubles as it grows, and Go crashes at 1 GB.
	stackWeight = 4
)

// watchdog gives up on work that takes too long or too much memory. It catches what no limit on a file's
// size or shape foresees. The parsers cannot be interrupted, so the work goes on until it or the program ends.
type watchdog struct {
	time time.Duration
	heap uint64
}

// Bounded runs evaluate, which reads file and what that refers to, within the limits on time and memory.
func Bounded[T any](ctx context.Context, file string, evaluate func() (T, error)) (T, error) {
	var result, none T
	err := watchdog{maxTime, maxHeap}.run(ctx, file, func() (err error) {
		result, err = evaluate()
		return err
	})
	if err != nil {
		return none, err
	}
	return result, nil
}

func (w watchdog) run(ctx context.Context, file string, evaluate func() error) error {
	done, panicked := make(chan error, 1), make(chan string, 1)
	ceiling := memoryInUse() + w.heap
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				panicked <- fmt.Sprintf("%v\n%s", cause, debug.Stack())
			}
		}()
		done <- evaluate()
	}()

	runaway := func(message string) error {
		const fix = "look for a comprehension, range, disjunction or reference that multiplies out, there or in a file that it reads"
		return Problems{{Pos: Position{File: file}, Message: message, Fix: fix, Runaway: true}}
	}
	deadline, tick := time.After(w.time), time.Tick(20*time.Millisecond)
	for {
		select {
		case err := <-done:
			return err
		case cause := <-panicked:
			panic(cause) // in the caller's goroutine, where it can be recovered
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-deadline:
			return runaway(fmt.Sprintf("evaluation takes longer than the limit of %s", w.time))
		case <-tick:
			if memoryInUse() > ceiling {
				return runaway(fmt.Sprintf("evaluation takes more memory than the limit of %d MiB", w.heap>>20))
			}
		}
	}
}

func memoryInUse() uint64 {
	samples := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64() + stackWeight*samples[1].Value.Uint64()
}
