package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"
)

// figure is one result of BenchmarkWatch in the package e2e.
type figure struct {
	files, kind string
	value       float64
}

func measureWatch(ctx context.Context, l *lab, s *section) error {
	e := l.engines[0]
	trees := fmt.Sprintf("^BenchmarkWatch$/^files=(10|%d)$", l.files)
	output, err := command("go", "test", "-vet=off", "-run", "^$", "-bench", trees, "-benchtime", fmt.Sprint(s.rounds, "x"), "./e2e").
		in(l.repository).with("CUEBOX_TEST_BINARY="+l.binary, "CUEBOX_TEST_ENGINES="+e.Name, "CUEBOX_TEST_STRICT=1").output(ctx)
	if err != nil {
		return err
	}
	figures := parseWatch(output)
	if len(figures) == 0 {
		return errors.New("BenchmarkWatch reported nothing")
	}
	afresh, err := l.composeAfresh(ctx, e, s.rounds)
	if err != nil {
		return err
	}
	s.columns("", "Measured")
	s.times("Compose: up, a test in the service, down", afresh)
	for _, f := range figures {
		f.report(s, afresh)
	}
	return nil
}

func (f figure) report(s *section, afresh time.Duration) {
	if f.kind == "Idle" {
		name := fmt.Sprintf("Idle, %s files", f.files)
		s.row(name, fmt.Sprintf("%.2f %% of a core", f.value))
		s.atMost(name, f.value, 1, "%")
		return
	}
	name, limit, took := fmt.Sprintf("A host step, %s files", f.files), 100.0, time.Duration(f.value)
	if f.kind == "Service" {
		name, limit = fmt.Sprintf("A step in a service, %s files", f.files), 250
		s.fasterBy(name+": speed against Compose", ratio(afresh, took), 20)
	}
	s.times(name, took)
	s.atMost(name, milliseconds(took), limit, "ms")
}

// composeAfresh times what a rerun takes without watch mode, on a stack like the one that is watched.
func (l *lab) composeAfresh(ctx context.Context, e *engine, rounds int) (time.Duration, error) {
	services, file := independentServices(1)
	dir, err := l.project("compose.yaml", file)
	if err != nil {
		return 0, err
	}
	test := func(ctx context.Context, project program) error {
		return project.and("exec", "-T", services[0].name, "true").run(ctx)
	}
	took, err := race(ctx, rounds, timed(composeJob(compose(e, dir), test)))
	if err != nil {
		return 0, err
	}
	return took[0], nil
}

func parseWatch(output string) []figure {
	result := regexp.MustCompile(`(?m)^BenchmarkWatch/files=(\d+)/(Host|Service|Idle)\S*\s+\d+\s+([\d.]+) (?:ns/op|%cpu)`)
	var figures []figure
	for _, match := range result.FindAllStringSubmatch(output, -1) {
		if value, err := strconv.ParseFloat(match[3], 64); err == nil {
			figures = append(figures, figure{match[1], match[2], value})
		}
	}
	return figures
}
