package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/cuebox/cuebox/cmd/internal/report"
	"github.com/cuebox/cuebox/engine/event"
)

// outputs is the flags that ask for reports of finished runs.
type outputs struct {
	json       bool
	junit, dir string
}

func (o *outputs) declare(flags *pflag.FlagSet) {
	flags.BoolVar(&o.json, "json", false, "print the result as JSON, and all else to standard error")
	flags.StringVar(&o.junit, "junit", "", "write JUnit XML to `FILE`")
	flags.StringVar(&o.dir, "report", "", "write the result, logs, artifacts and an HTML page to `DIR`")
}

// write writes every report that it can, whichever of them fail.
func (o *outputs) write(a *app, results []event.Result) error {
	var errs []error
	if summary := a.getenv("GITHUB_STEP_SUMMARY"); summary != "" {
		errs = append(errs, writeReport(summary, os.O_APPEND, report.WriteStepSummary, results))
	}
	if o.dir != "" {
		err := report.WriteDir(o.dir, results)
		if errs = append(errs, err); err == nil {
			fmt.Fprintln(a.Stderr, "report:", report.Clean(filepath.Join(o.dir, "index.html")))
		}
	}
	if o.junit != "" { // after the folder, which overwrites nothing that it did not write
		errs = append(errs, writeReport(o.junit, os.O_TRUNC, report.WriteJUnit, results))
	}
	if o.json {
		errs = append(errs, report.WriteJSON(a.Stdout, results, true))
	}
	return errors.Join(errs...)
}

func writeReport(path string, mode int, write func(io.Writer, []event.Result) error, results []event.Result) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|mode, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(write(file, results), file.Close())
}
