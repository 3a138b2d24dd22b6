package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

func measurePlan(ctx context.Context, l *lab, s *section) error {
	e, dir := l.engines[0], l.example("chain")
	took, err := race(ctx, s.rounds, timed(compose(e, dir).and("config").run), timed(l.cueboxOn(e, "plan", dir).run), timed(l.cuebox("version").run))
	if err != nil {
		return err
	}
	s.columns("", "`docker compose config`", "`cuebox plan`", "`cuebox version`")
	s.times("The chain", took...)
	s.atMost("Time against Compose", ratio(took[1], took[0]), 1.5, "×")
	return nil
}

// A shape is a spec of any size: a head, and a line that is repeated with its number in place of #.
type shape struct{ name, head, line string }

func stepsShape() shape {
	return shape{"Steps", "", `profiles: e2e: validate: steps: s#: run: "true #"`}
}

func checkShapes() []shape {
	const base = `profiles: base: {provision: compose: services: web: image: "busybox", validate: steps: test: run: "true"}`
	return []shape{
		stepsShape(),
		{"Profiles with one Compose project", base, `profiles: p#: {extends: "base", env: SHARD: "#"}`},
		{"Profiles with a Compose project each", base, `profiles: p#: {extends: "base", provision: compose: services: web: hostname: "h#"}`},
	}
}

// contenderFor runs a command of cuebox on a spec of that shape and size.
func (l *lab) contenderFor(verb string, sh shape, size int) (contender, error) {
	lines := []string{sh.head}
	for i := range size {
		lines = append(lines, strings.ReplaceAll(sh.line, "#", fmt.Sprint(i)))
	}
	dir, err := l.project("cuebox.cue", strings.Join(lines, "\n"))
	return timed(l.cuebox(verb, dir).run), err
}

func measureCheck(ctx context.Context, l *lab, s *section) error {
	s.columns("", "100", "1,000")
	for _, sh := range checkShapes() {
		small, smallErr := l.contenderFor("check", sh, 100)
		large, largeErr := l.contenderFor("check", sh, 1000)
		if err := errors.Join(smallErr, largeErr); err != nil {
			return err
		}
		took, err := race(ctx, s.rounds, small, large)
		if err != nil {
			return err
		}
		s.times(sh.name, took...)
		s.atMost(sh.name+": 1,000", took[1].Seconds(), 1, "s")
		s.atMost(sh.name+": 1,000 against 100", ratio(took[1], took[0]), 10, "×")
	}
	return nil
}

// measureStep takes a run of one step from a run of many, which leaves what each further step costs.
func measureStep(ctx context.Context, l *lab, s *section) error {
	const steps = 100
	one, oneErr := l.contenderFor("run", stepsShape(), 1)
	many, manyErr := l.contenderFor("run", stepsShape(), 1+steps)
	if err := errors.Join(oneErr, manyErr); err != nil {
		return err
	}
	shells := func(ctx context.Context) (err error) {
		for i := 0; i < steps && err == nil; i++ {
			err = command("bash", "--norc", "-e", "-o", "pipefail", "-c", "true").prepare(ctx).Run()
		}
		return err
	}
	took, err := race(ctx, s.rounds, timed(shells), one, many)
	if err != nil {
		return err
	}
	shell, step := took[0]/steps, (took[2]-took[1])/steps
	s.columns("", "The shell alone", "Each further step", "A whole run of one step")
	s.times("`true`", shell, step, took[1])
	s.atMost("A step's overhead", milliseconds(step-shell), 3, "ms")
	return nil
}
