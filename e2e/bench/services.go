package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/cuebox/cuebox/e2e/testbed"
)

const (
	// manyServices is where the engine's work outweighs all else, and the targets apply.
	manyServices = 30
	// maxMegabytes is for a run of that many.
	maxMegabytes = 80
)

func measureServices(ctx context.Context, l *lab, s *section) error {
	smaller := map[*engine]standings{}
	for i, count := range l.services {
		for _, e := range l.engines {
			took, err := l.raceServices(ctx, s, e, count)
			if err != nil {
				return err
			}
			if i > 0 && l.services[i-1] >= manyServices {
				fewer := l.services[i-1]
				growth := ratio(took.cuebox, smaller[e].cuebox) * float64(fewer) / float64(count)
				s.atMost(fmt.Sprintf("%s: time per service, %d against %d", e.title, count, fewer), growth, floorFactor, "×")
			}
			smaller[e] = took
		}
	}
	return nil
}

func (l *lab) raceServices(ctx context.Context, s *section, e *engine, count int) (standings, error) {
	services, file := independentServices(count)
	dir, err := l.project("compose.yaml", file)
	if err != nil {
		return standings{}, err
	}
	var peak int64
	cuebox := func(ctx context.Context) error {
		_, state, err := l.cueboxOn(e, "run", dir).and("--", "true").finish(ctx)
		if err == nil {
			peak = max(peak, peakMemory(state))
		}
		return err
	}
	name := fmt.Sprintf("%s, %d services", e.title, count)
	took, err := field{composeJob(compose(e, dir), nil), floorJob(e, services), cuebox}.race(ctx, s, name)
	if err != nil || count < manyServices {
		return took, err
	}
	lead := 1.0
	if e.Kind == "docker" {
		lead = 1.5
	}
	s.atMost(name+": time against the floor", ratio(took.cuebox, took.floor), floorFactor, "×")
	s.fasterBy(name+": speed against Compose", ratio(took.compose, took.cuebox), lead)
	if count == manyServices && peak > 0 {
		s.atMost(name+": peak memory", float64(peak)/1e6, maxMegabytes, "MB")
	}
	return took, nil
}

// independentServices returns idle services, and the same as a Compose file.
func independentServices(count int) ([]service, string) {
	services := make([]service, count)
	var file strings.Builder
	file.WriteString("services:\n")
	for i := range services {
		services[i] = service{name: fmt.Sprint("s", i), image: testbed.Busybox, command: []string{"sleep", "3600"}}
		fmt.Fprintf(&file, "  s%d: {image: %s, command: [sleep, '3600']}\n", i, testbed.Busybox)
	}
	return services, file.String()
}
