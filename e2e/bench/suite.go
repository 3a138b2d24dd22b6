package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cuebox/cuebox/e2e/testbed"
)

// suiteRunner is a test runner whose tests only wait: each file holds its seconds, and $WAIT waits that long.
const suiteRunner = `set -e
for file; do
	read -r seconds <"$file"
	$WAIT "$seconds" >/dev/null
	echo "<testsuite><testcase file='$file' name='waits' time='$seconds'/></testsuite>"
done >report.xml
`

// suiteStep runs the suite against Redis, which answers each test after its time.
const suiteStep = `profiles: e2e: validate: steps: suite: {
	image: "` + testbed.Redis + `"
	run: ["sh", "suite.sh"]
	env: WAIT: "redis-cli -e -h cache blpop nothing"
	tests: {reports: ["report.xml"], files: ["suite/*"]}
}
`

const splitSpec = `profiles: e2e: provision: {
	compose: services: cache: image: "` + testbed.Redis + `"
	ready: cache: run: "redis-cli ping"
}
` + suiteStep

const shardSpec = `profiles: e2e: validate: steps: suite: {
	run: ["sh", "suite.sh"]
	env: WAIT: "sleep"
	tests: {reports: ["report.xml"], files: ["suite/*"]}
}
`

// suiteService is suiteStep for Compose. It continues shopOverride.
const suiteService = `  suite:
    profiles: [tests]
    image: ` + testbed.Redis + `
    working_dir: /tmp
    command: [sh, -c, "sh /shop/suite.sh /shop/suite/*"]
    environment: {WAIT: redis-cli -e -h cache blpop nothing}
    volumes: [".:/shop:ro"]
`

// writeSuite writes files of uneven length, the same ones each time, that take l.suite together.
func (l *lab) writeSuite(dir string, files int) error {
	random := rand.New(rand.NewPCG(1, 1))
	weights, total := make([]float64, files), 0.0
	for i := range weights {
		weights[i] = 0.2 + random.ExpFloat64()
		total += weights[i]
	}
	err := errors.Join(os.Mkdir(filepath.Join(dir, "suite"), 0o755), os.WriteFile(filepath.Join(dir, "suite.sh"), []byte(suiteRunner), 0o644))
	for i, weight := range weights {
		seconds := max(l.suite.Seconds()*weight/total, 0.002) // Redis takes 0 for no limit
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, "suite", fmt.Sprintf("%03d", i)), fmt.Appendf(nil, "%.3f\n", seconds), 0o644))
	}
	return err
}

func (l *lab) suiteProject(spec string, files int) (string, error) {
	dir, err := l.project("cuebox.cue", spec)
	if err != nil {
		return "", err
	}
	return dir, l.writeSuite(dir, files)
}

func measureSplit(ctx context.Context, l *lab, s *section) error {
	e := l.engines[0]
	dir, err := l.suiteProject(splitSpec, 40)
	if err != nil {
		return err
	}
	// The plain run goes first, so the split knows the files' times.
	run := l.cueboxOn(e, "run", dir)
	took, err := race(ctx, s.rounds, timed(run.run), timed(run.and("--split", "4").run))
	if err != nil {
		return err
	}
	s.columns("", "One sandbox", "`--split 4`")
	s.times(e.title, took...)
	s.fasterBy("`--split 4` against one sandbox", ratio(took[0], took[1]), 3.2)
	return nil
}

func measureShards(ctx context.Context, l *lab, s *section) error {
	const count = 8
	dir, err := l.suiteProject(shardSpec, 200)
	if err != nil {
		return err
	}
	timings := l.newPath()
	if err := l.cuebox("run", dir, "--split", fmt.Sprint(count), "--report", timings).run(ctx); err != nil {
		return err
	}
	slowest := func(args ...string) contender {
		return func(ctx context.Context) (time.Duration, error) {
			reports, next := make([]string, count), make(chan int, count)
			for i := range reports {
				reports[i] = l.newPath()
				next <- i
			}
			err := eightAtOnce(func(ctx context.Context) error {
				i := <-next
				return l.cuebox("run", dir, "--shard", fmt.Sprint(i+1, "/", count), "--report", reports[i]).and(args...).run(ctx)
			})(ctx)
			if err != nil {
				return 0, err
			}
			return l.slowestShare(ctx, reports)
		}
	}
	took, err := race(ctx, s.rounds, slowest(), slowest("--timings", timings))
	if err != nil {
		return err
	}
	ideal := l.suite / count
	s.columns("", "Ideal", "By count", "By `--timings`")
	s.times("The slowest shard's step", ideal, took[0], took[1])
	s.atMost("The slowest timed shard against the ideal", ratio(took[1], ideal), 1.1, "×")
	return nil
}

// slowestShare merges reports, which shows that every file ran once, and returns the longest that the step took in any of them.
func (l *lab) slowestShare(ctx context.Context, reports []string) (slowest time.Duration, err error) {
	merged, err := l.cuebox("merge", "--json").and(reports...).output(ctx)
	if err != nil {
		return 0, err
	}
	var document struct {
		Runs []struct {
			Operations []struct {
				Kind       string
				DurationMS int64 `json:"duration_ms"`
			}
		}
	}
	err = json.Unmarshal([]byte(merged), &document)
	for _, run := range document.Runs {
		for _, op := range run.Operations {
			if op.Kind == "share" {
				slowest = max(slowest, time.Duration(op.DurationMS)*time.Millisecond)
			}
		}
	}
	return slowest, err
}

func measureChange(ctx context.Context, l *lab, s *section) error {
	e, mark := l.engines[0], newName()
	err := l.raceChange(ctx, s, e, mark)
	ctx = context.WithoutCancel(ctx)
	return errors.Join(err, l.cuebox("gc", "--keep-logs", "0s").with(e.Env()...).run(ctx), removeImages(ctx, e, mark))
}

// raceChange tests the shop, with a large seed and the suite, after a change to its application. All that it builds has the label mark.
func (l *lab) raceChange(ctx context.Context, s *section, e *engine, mark string) error {
	dir, err := l.project("bench.yaml", fmt.Sprintf(shopOverride, mark)+suiteService)
	if err != nil {
		return err
	}
	seed := loadTable(l.megabytes) + "\n"
	err = errors.Join(
		os.CopyFS(dir, os.DirFS(l.example("shop"))), l.writeSuite(dir, 40), appendTo(filepath.Join(dir, "cuebox.cue"), suiteStep),
		appendTo(filepath.Join(dir, "db", "migrate.sql"), seed), appendTo(filepath.Join(dir, "app", "Dockerfile"), "LABEL "+mark+"=1\n"),
	)
	if err != nil {
		return err
	}
	afterChange := func(j job) contender {
		if j == nil {
			return nil
		}
		return timed(func(ctx context.Context) error {
			return errors.Join(appendTo(filepath.Join(dir, "app", "shop.py"), "# "+newName()+"\n"), j(ctx))
		})
	}
	run := l.cueboxOn(e, "run", dir)
	best := run.and("--split", "4")
	byCompose, err := composeChangeJob(ctx, e, dir, mark)
	if err := errors.Join(err, best.run(ctx)); err != nil { // this saves the seed and the files' times
		return err
	}
	took, err := race(ctx, s.rounds, afterChange(byCompose), afterChange(run.and("--set", "provision.seeded=null").run), afterChange(run.run), afterChange(best.run))
	if err != nil {
		return err
	}
	s.columns("", "Time", "Faster than the row above")
	for i, name := range []string{"Compose", "cuebox", "cuebox with `seeded`", "cuebox with `seeded` and `--split 4`"} {
		gain := ""
		if i > 0 && took[i-1] > 0 {
			gain = fmt.Sprintf("%.2f ×", ratio(took[i-1], took[i]))
		}
		s.row(name, spell(took[i]), gain)
	}
	if !slices.Contains(took, 0) {
		s.fasterBy(e.title+": speed against Compose", ratio(took[0], took[3]), 4)
	}
	return nil
}

// composeChangeJob fills the build cache, and returns the script that builds the application and tests it. It is nil on Podman.
func composeChangeJob(ctx context.Context, e *engine, dir, mark string) (job, error) {
	test := healthyComposeJob(e, compose(e, dir).and("--file", "compose.yaml", "--file", "bench.yaml"), func(ctx context.Context, project program) error {
		if err := testShop(ctx, project); err != nil {
			return err
		}
		return project.and("run", "--rm", "suite").run(ctx)
	})
	if test == nil {
		return nil, nil
	}
	build := command("docker", "build", "--force-rm", "--tag", mark, "app").in(dir).with(e.Env()...).with("DOCKER_BUILDKIT=0")
	return func(ctx context.Context) error {
		if err := build.run(ctx); err != nil {
			return err
		}
		return test(ctx)
	}, build.run(ctx)
}
