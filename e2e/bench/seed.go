package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cuebox/cuebox/e2e/testbed"
)

// seedSpec is PostgreSQL with about as many megabytes as it is given. Its test reads a small table, since an overlay copies a file that is opened.
const seedSpec = `profiles: e2e: {
	provision: compose: services: db: {
		image: %q
		environment: POSTGRES_HOST_AUTH_METHOD: "trust"
	}
	provision: ready: db: run: "pg_isready -h 127.0.0.1"
	provision: steps: load: {service: "db", run: """
		psql -U postgres -v ON_ERROR_STOP=1 -c 'create table small (n int)' \\
			-c '%s'
		"""}
	provision: seeded: {services: ["db"], by: ["load"]}
	validate: steps: query: {service: "db", run: "psql -U postgres -c 'insert into small values (1)'"}
}
`

// loadTable is SQL that fills an indexed table. A megabyte counts all that is written: rows, indexes and the write-ahead log.
func loadTable(megabytes int) string {
	const rowsPerMegabyte = 1800
	return fmt.Sprintf("create table history (id int primary key, name text unique, note text); "+
		"insert into history select n, md5(n::text), md5((-n)::text) from generate_series(1, %d) n;", megabytes*rowsPerMegabyte)
}

func (l *lab) seedProject(megabytes int) (string, error) {
	return l.project("cuebox.cue", fmt.Sprintf(seedSpec, testbed.Postgres, loadTable(megabytes)))
}

func measureSeed(ctx context.Context, l *lab, s *section) error {
	s.columns("", "No data", "Not seeded", "Miss", "Hit", "Hit, a tenth of the data", "Hit, by copy", "`cp -a`", "Restart", "`reset`")
	for _, e := range l.engines {
		err := l.raceSeed(ctx, s, e)
		if err := errors.Join(err, l.cuebox("gc", "--keep-logs", "0s").with(e.Env()...).run(context.WithoutCancel(ctx))); err != nil {
			return err
		}
	}
	return nil
}

func (l *lab) raceSeed(ctx context.Context, s *section, e *engine) (err error) {
	empty, emptyErr := l.seedProject(0)
	small, smallErr := l.seedProject(l.megabytes / 10)
	large, largeErr := l.seedProject(l.megabytes)
	if err := errors.Join(emptyErr, smallErr, largeErr); err != nil {
		return err
	}
	var peak int64
	run := func(dir string, args ...string) program { return l.cueboxOn(e, "run", dir).and(args...) }
	expecting := func(p program, outcome string) contender {
		return timed(func(ctx context.Context) error {
			said, state, err := p.finish(ctx)
			if err != nil {
				return err
			} else if !strings.Contains(said, outcome) {
				return fmt.Errorf("the run did not say %q:\n%s", outcome, said)
			}
			peak = max(peak, peakMemory(state))
			return nil
		})
	}
	if err := errors.Join(run(small).run(ctx), run(large).run(ctx)); err != nil {
		return err
	}
	const unseeded = "--set=provision.seeded=null"
	took, err := race(ctx, s.rounds,
		timed(run(empty, unseeded).run), timed(run(large, unseeded).run), expecting(run(large, "--reseed"), "seed miss"),
		expecting(run(large), "seed hit"), expecting(run(small), "seed hit"), expecting(run(large).with("CUEBOX_CLONE=copy"), "cloned by copy"),
	)
	if err != nil {
		return err
	}
	id, err := l.cueboxOn(e, "up", large).output(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.cuebox("down", id).with(e.Env()...).run(context.WithoutCancel(ctx))) }()
	db := "cuebox-" + id + "-db-1"
	kept, err := race(ctx, s.rounds, copyJob(e, db), timed(restartJob(e, db)), timed(l.cuebox("reset", id).with(e.Env()...).run))
	if err != nil {
		return err
	}
	s.times(e.title, append(took, kept...)...)
	none, plain, miss, hit, tenth, copied := took[0], took[1], took[2], took[3], took[4], took[5]
	s.atMost(e.title+": a hit against no data", ratio(hit, none), 1.1, "×")
	s.atMost(e.title+": a hit against a tenth of the data", ratio(hit, tenth), 1.3, "×")
	s.atMost(e.title+": what copying adds to a hit, against `cp -a`", ratio(copied-hit, kept[0]), 1.3, "×")
	s.atMost(e.title+": a miss against a run that is not seeded", ratio(miss, plain), 1.3, "×")
	s.atMost(e.title+": `reset` beyond a restart", (kept[2] - kept[1]).Seconds(), 0.5, "s")
	s.atMost(e.title+": peak memory", float64(peak)/1e6, 100, "MB")
	return nil
}

// client is Docker's, which Podman answers too.
func client(e *engine, args ...string) program {
	return command("docker", "--host", "unix://"+e.Socket).and(args...)
}

// copyJob copies a container's data into a new volume. Removing that counts too, as it does in a run.
func copyJob(e *engine, container string) contender {
	return timed(client(e, "run", "--rm", "--network", "none", "--volumes-from", container+":ro", "--volume", "/copy", "--entrypoint", "cp",
		testbed.Postgres, "-a", "/var/lib/postgresql/data/.", "/copy/").run)
}

func restartJob(e *engine, container string) job {
	return func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
		defer cancel()
		if err := client(e, "restart", container).run(ctx); err != nil {
			return err
		}
		return client(e, "exec", container, "sh", "-c", "until pg_isready -q -h 127.0.0.1; do sleep 0.01; done").run(ctx)
	}
}
