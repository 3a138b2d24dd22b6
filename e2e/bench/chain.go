package main

import (
	"context"
	"time"

	"github.com/cuebox/cuebox/e2e/testbed"
)

// floorFactor is how much longer than the floor cuebox may take.
const floorFactor = 1.1

// field is the three ways to do one workload. Compose's may be nil.
type field struct{ compose, floor, cuebox job }

type standings struct{ compose, floor, cuebox time.Duration }

// race adds a row to the section.
func (f field) race(ctx context.Context, s *section, name string) (standings, error) {
	medians, err := race(ctx, s.rounds, timed(f.compose), timed(f.floor), timed(f.cuebox))
	if err != nil {
		return standings{}, err
	}
	s.columns("", "Compose", "Floor", "cuebox")
	s.times(name, medians...)
	return standings{medians[0], medians[1], medians[2]}, nil
}

// chainServices is e2e/examples/chain.
func chainServices() []service {
	server := func(name string, after ...string) service {
		return service{
			name: name, image: testbed.Busybox, after: after,
			command: []string{"sh", "-c", "hostname > /tmp/index.html && exec httpd -f -p 80 -h /tmp"},
			probe:   []string{"wget", "-q", "-O", "/dev/null", "http://127.0.0.1/"},
		}
	}
	third := server("third", "second")
	third.published, third.page = true, "/"
	return []service{server("first"), server("second", "first"), third}
}

func (l *lab) chain(e *engine) field {
	dir := l.example("chain")
	return field{healthyComposeJob(e, compose(e, dir), fetchFrom("third", "/")), floorJob(e, chainServices()), l.cueboxOn(e, "run", dir).run}
}

func measureChain(ctx context.Context, l *lab, s *section) error {
	for _, e := range l.engines {
		took, err := l.chain(e).race(ctx, s, e.title)
		if err != nil {
			return err
		}
		s.atMost(e.title+": time against the floor", ratio(took.cuebox, took.floor), floorFactor, "×")
		if took.compose > 0 {
			s.fasterBy(e.title+": speed against Compose", ratio(took.compose, took.cuebox), 3)
		}
	}
	return nil
}

func measureEight(ctx context.Context, l *lab, s *section) error {
	e := l.engines[0]
	one := l.chain(e)
	took, err := field{eightAtOnce(one.compose), eightAtOnce(one.floor), eightAtOnce(one.cuebox)}.race(ctx, s, e.title)
	if err == nil {
		s.atMost(e.title+": time against the floor", ratio(took.cuebox, took.floor), floorFactor, "×")
	}
	return err
}
