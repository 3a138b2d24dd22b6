package main

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// A job does a workload once, and cleans up even if ctx ends.
type job func(context.Context) error

// A contender does a workload once, and says how long the part that counts took.
type contender func(context.Context) (time.Duration, error)

// timed counts all of a job. No job makes no contender.
func timed(j job) contender {
	if j == nil {
		return nil
	}
	return func(ctx context.Context) (time.Duration, error) {
		began := time.Now()
		err := j(ctx)
		return time.Since(began), err
	}
}

// race returns each contender's median, or zero for a nil one. They take turns and each
// round has another go first, so that a change in the machine's load hits them alike.
func race(ctx context.Context, rounds int, contenders ...contender) ([]time.Duration, error) {
	samples := make([][]time.Duration, len(contenders))
	for round := range rounds {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			if contenders[i] == nil {
				continue
			}
			took, err := contenders[i](ctx)
			if err != nil {
				return nil, err
			}
			samples[i] = append(samples[i], took)
		}
	}
	medians := make([]time.Duration, len(contenders))
	for i := range samples {
		medians[i] = median(samples[i])
	}
	return medians, nil
}

func median(samples []time.Duration) time.Duration {
	if len(samples) == 0 {
		return 0
	}
	slices.Sort(samples)
	return (samples[(len(samples)-1)/2] + samples[len(samples)/2]) / 2
}

// eightAtOnce runs eight copies of a job together.
func eightAtOnce(j job) job {
	if j == nil {
		return nil
	}
	return func(ctx context.Context) error {
		errs := make([]error, 8)
		var group sync.WaitGroup
		for i := range errs {
			group.Go(func() { errs[i] = j(ctx) })
		}
		group.Wait()
		return errors.Join(errs...)
	}
}
