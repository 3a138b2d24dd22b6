package main

import (
	"context"
	"errors"
)

// measureDistant takes its own two engines, which are the same Docker.
func measureDistant(ctx context.Context, l *lab, s *section) error {
	near, nearErr := findEngine(ctx, "docker28")
	far, farErr := findEngine(ctx, "distant")
	if err := errors.Join(nearErr, farErr); err != nil {
		return err
	}
	chain := l.example("chain")
	took, err := race(ctx, s.rounds, timed(l.cueboxOn(near, "run", chain).run), timed(l.cueboxOn(far, "run", chain).run))
	if err != nil {
		return err
	}
	s.columns("", "Local", "Elsewhere", "Added")
	s.times(far.title, took[0], took[1], took[1]-took[0])
	s.atMost(far.title+": time against the local run", ratio(took[1], took[0]), 1.5, "×")
	return nil
}
