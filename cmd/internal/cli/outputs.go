package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/cuebox/cuebox/cmd/internal/report"
	"github.com/cuebox/cuebox/cmd/internal/report/owned"
	"github.com/cuebox/cuebox/cmd/internal/shards"
	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/spec"
)

// outputs is the flags that ask for reports of finished runs.
type outputs struct {
	json       bool
	junit, dir string
	// shard, if set, goes into the folder too.
	shard *shards.Manifest
}

func (o *outputs) declare(flags *pflag.FlagSet) {
	flags.BoolVar(&o.json, "json", false, "print the result as JSON, and all else to standard error")
	flags.StringVar(&o.junit, "junit", "", "write JUnit XML to `FILE`")
	flags.StringVar(&o.dir, "report", "", "write the result, logs, artifacts and an HTML page to `DIR`")
}

// screen is where the runs are shown.
func (o *outputs) screen(a *app) *os.File {
	if o.json {
		return a.Stderr
	}
	return a.Stdout
}

// paths returns the absolute paths of the reports, which are no input to a run.
func (o *outputs) paths() (paths []string) {
	for _, output := range []string{o.dir, o.junit} {
		if path, err := filepath.Abs(output); output != "" && err == nil {
			paths = append(paths, path)
		}
	}
	return paths
}

// write writes every report that it can, whichever of them fail.
func (o *outputs) write(a *app, results []event.Result) error {
	var errs []error
	if summary := a.getenv("GITHUB_STEP_SUMMARY"); summary != "" {
		errs = append(errs, writeReport(summary, os.O_APPEND, report.WriteStepSummary, results))
	}
	if o.dir != "" {
		var more []owned.File
		if o.shard != nil {
			more = append(more, o.shard.File(results))
		}
		err := report.WriteDir(o.dir, results, more...)
		errs = append(errs, err)
		if err == nil {
			fmt.Fprintln(a.Stderr, "report:", report.Clean(filepath.Join(o.dir, "index.html")))
		}
	}
	if o.junit != "" { // after the folder, which overwrites nothing that it did not write
		errs = append(errs, writeReport(o.junit, os.O_TRUNC, report.WriteJUnit, results))
	}
	if o.json {
		errs = append(errs, report.WriteJSON(a.out, results, true))
	}
	return errors.Join(errs...)
}

// annotate shows GitHub Actions a spec's mistakes at their lines. dirs are the folders that the command was given.
func (a *app) annotate(err error, dirs []string) {
	problems, ok := errors.AsType[spec.Problems](err)
	if !ok || a.getenv("GITHUB_ACTIONS") != "true" {
		return
	}
	dir := "." // Of several folders, a problem names its own.
	if len(dirs) == 1 {
		dir = dirs[0]
	}
	dir, _ = filepath.Abs(dir)
	for _, problem := range problems {
		fmt.Fprintln(a.Stderr, report.ProblemAnnotation(problem, dir, a.getenv("GITHUB_WORKSPACE")))
	}
}

func writeReport(path string, mode int, write func(io.Writer, []event.Result) error, results []event.Result) error {
	var file *os.File
	err := os.MkdirAll(filepath.Dir(path), 0o755)
	if err == nil {
		file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|mode, 0o644)
	}
	if err == nil {
		err = errors.Join(write(file, results), file.Close())
	}
	if err != nil {
		return fmt.Errorf("cannot write the report to %s: %w", path, err)
	}
	return nil
}
