package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// ownLimit is how much a run on a warm sandbox may add to its steps.
const ownLimit = 150 * time.Millisecond

func measureReuse(ctx context.Context, l *lab, s *section) (err error) {
	e, dir := l.engines[0], l.newPath()
	if err := os.CopyFS(dir, os.DirFS(l.example("chain"))); err != nil {
		return err
	}
	cold := l.cueboxOn(e, "run", dir)
	warm, git := cold.and("--reuse"), command("git", "-c", "user.name=bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0").in(dir)
	down := l.cuebox("down").in(dir).with(e.Env()...)
	// All that is not the step's own time is cuebox's.
	own := func(ctx context.Context) (time.Duration, error) {
		began := time.Now()
		step, err := timeOperation(ctx, warm.and("--json"), "step")
		return time.Since(began) - step, err
	}
	// Each size of the tree gets a sandbox of its own, which has been reused once.
	compare := func(contenders ...contender) ([]time.Duration, error) {
		for _, step := range []program{git.and("init", "-q"), git.and("add", "."), git.and("commit", "-qm", "files"), warm, warm} {
			if err := step.run(ctx); err != nil {
				return nil, err
			}
		}
		medians, err := race(ctx, s.rounds, contenders...)
		return medians, errors.Join(err, down.run(context.WithoutCancel(ctx)))
	}

	small, err := compare(timed(cold.run), timed(warm.run), own)
	if err != nil {
		return err
	}
	if err := plant(filepath.Join(dir, "files"), l.files); err != nil {
		return err
	}
	large, err := compare(timed(git.and("status", "--porcelain").run), own)
	if err != nil {
		return err
	}
	many := fmt.Sprint(l.files, " files")
	s.columns("", "Measured")
	s.times("A cold run", small[0])
	s.times("`--reuse`", small[1])
	s.times("`git status`, "+many, large[0])
	s.fasterBy("Speed against a cold run", ratio(small[0], small[1]), 8)
	s.atMost("cuebox's own time", milliseconds(small[2]), milliseconds(ownLimit), "ms")
	s.atMost("cuebox's own time, "+many, milliseconds(large[1]), milliseconds((large[0]*3/2 + ownLimit).Round(time.Millisecond)), "ms")
	return nil
}
