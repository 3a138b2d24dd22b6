// Bench measures cuebox beside Docker Compose and the bare API calls, and prints the tables of docs/performance.md.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A workload fills one section of the report.
type workload struct {
	name    string
	rounds  int
	measure func(context.Context, *lab, *section) error
}

// workloads has the slowest last, so that a run that is cut short loses least.
func workloads() []workload {
	return []workload{
		{"chain", 5, measureChain},
		{"plan", 21, measurePlan},
		{"check", 3, measureCheck},
		{"step", 5, measureStep},
		{"hosts", 7, measureHosts},
		{"ssh", 7, measureSSH},
		{"distant", 7, measureDistant},
		{"kubernetes", 3, measureKubernetes},
		{"watch", 5, measureWatch},
		{"reuse", 7, measureReuse},
		{"shop", 1, measureShop},
		{"eight", 1, measureEight},
		{"kill", 3, measureKill},
		{"seed", 3, measureSeed},
		{"shards", 1, measureShards},
		{"split", 1, measureSplit},
		{"workspace", 3, measureWorkspace},
		{"services", 1, measureServices},
		{"change", 1, measureChange},
	}
}

type options struct {
	workloads []workload
	engines   []string
	services  []int
	files     int
	megabytes int
	suite     time.Duration
	rounds    int
	binary    string
	page      string
}

func main() {
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if server := os.Getenv(clientVariable); server != "" {
		err = runClient(ctx, server)
	} else {
		err = run(ctx, parseFlags())
	}
	stop()
	if err != nil {
		log.Fatal("bench: ", err)
	}
}

func parseFlags() options {
	o := options{workloads: workloads(), engines: []string{"docker", "podman5"}, services: []int{3, 30, 100}}
	var names []string
	for _, w := range o.workloads {
		names = append(names, w.name)
	}
	listFlag(&o.workloads, "workloads", "measure only these of "+strings.Join(names, ","), func(name string) (workload, error) {
		if i := slices.Index(names, name); i >= 0 {
			return workloads()[i], nil
		}
		return workload{}, fmt.Errorf("there is no workload %q", name)
	})
	listFlag(&o.engines, "engines", "the testbed's engines to use (default docker,podman5)", func(name string) (string, error) { return name, nil })
	listFlag(&o.services, "services", "the numbers of independent services (default 3,30,100)", positive)
	flag.IntVar(&o.files, "files", 50_000, "the number of files in the workspace")
	flag.IntVar(&o.megabytes, "megabytes", 500, "the size of the seeded database")
	flag.DurationVar(&o.suite, "suite", time.Minute, "how long the test suite takes")
	flag.IntVar(&o.rounds, "rounds", 0, "how often each contender runs (default: by workload)")
	flag.StringVar(&o.binary, "binary", "", "measure this `build` of cuebox, not the source")
	flag.StringVar(&o.page, "write", "", "also put each table between its marks in this Markdown `file`")
	flag.Parse()
	if flag.NArg() > 0 || o.rounds < 0 || o.files < 1 {
		flag.Usage()
		os.Exit(2)
	}
	return o
}

func listFlag[Item any](list *[]Item, name, usage string, parse func(string) (Item, error)) {
	flag.Func(name, usage, func(text string) error {
		*list = nil
		for word := range strings.SplitSeq(text, ",") {
			item, err := parse(word)
			if err != nil {
				return err
			}
			*list = append(*list, item)
		}
		return nil
	})
}

func positive(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		return 0, fmt.Errorf("%q is not a positive number", text)
	}
	return n, nil
}

// run goes on after a workload fails, and publishes each as soon as it is done.
func run(ctx context.Context, o options) (err error) {
	l, err := openLab(ctx, o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.close()) }()
	if err := publish(o.page, "machine", l.describe(ctx)); err != nil {
		return err
	}
	for _, w := range o.workloads {
		began, s := time.Now(), &section{rounds: cmp.Or(o.rounds, w.rounds)}
		if failure := w.measure(ctx, l, s); failure != nil {
			s.incomplete = true
			err = errors.Join(err, fmt.Errorf("%s: %w", w.name, failure))
			log.Printf("%s failed: %v", w.name, failure)
		}
		if len(s.rows) > 0 {
			err = errors.Join(err, publish(o.page, w.name, s.markdown()))
		}
		log.Printf("%s took %s", w.name, time.Since(began).Round(time.Second))
		if ctx.Err() != nil {
			break
		}
	}
	return err
}
