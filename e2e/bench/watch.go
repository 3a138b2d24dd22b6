package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// figure is one metric of a Go benchmark.
type figure struct {
	benchmark, unit string
	value           float64
}

func measureWatch(ctx context.Context, l *lab, s *section) error {
	output, err := command("go", "test", "-run", "^$", "-bench", "^BenchmarkWatch", "-benchtime", fmt.Sprint(s.rounds, "x"), "./e2e").
		in(l.repository).with("CUEBOX_TEST_BINARY="+l.binary, "CUEBOX_TEST_ENGINES="+l.engines[0].Name, "CUEBOX_TEST_STRICT=1").output(ctx)
	if err != nil {
		return err
	}
	figures := parseBenchmarks(output)
	if len(figures) == 0 {
		return errors.New("the package e2e reported no BenchmarkWatch")
	}
	s.columns("", "")
	for _, f := range figures {
		s.row(f.benchmark, fmt.Sprintf("%g %s", f.value, f.unit))
	}
	return nil
}

// parseBenchmarks reads lines such as "BenchmarkName-2  5  1234 ns/op  0.5 other".
func parseBenchmarks(output string) []figure {
	var figures []figure
	for line := range strings.Lines(output) {
		fields := strings.Fields(line)
		if len(fields) < 4 || !strings.HasPrefix(line, "Benchmark") {
			continue
		}
		name := regexp.MustCompile(`^Benchmark|-\d+$`).ReplaceAllString(fields[0], "")
		for pair := range slices.Chunk(fields[2:], 2) {
			if value, err := strconv.ParseFloat(pair[0], 64); err == nil && len(pair) == 2 {
				figures = append(figures, figure{name, pair[1], value})
			}
		}
	}
	return figures
}
