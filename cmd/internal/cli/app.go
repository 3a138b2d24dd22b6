package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/cuebox/cuebox/cmd/internal/report"
	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/builtin"
)

// confineCommand is the first argument with which cuebox is the helper that confines a process.
const confineCommand = "confine"

// carryCommand is the one with which it tests an engine or forwards ports. The state folder and the task follow.
const carryCommand = "carry"

// app is what every command has at hand.
type app struct {
	System
	out     *checkedOutput
	verbose bool
	// mayKeep is set if the command may keep a sandbox whatever its plan says.
	mayKeep bool
	// retest is set if what is remembered of an engine does not count.
	retest bool
	// policies holds the files that --policy names.
	policies []string
	// cacheDir is the absolute path of --cache-dir, or empty.
	cacheDir string
	// restore, if set, undoes what a command has done to the terminal.
	restore atomic.Pointer[func()]
}

func (a *app) getenv(name string) string {
	for _, variable := range slices.Backward(a.Environ) {
		key, value, _ := strings.Cut(variable, "=")
		if key == name || runtime.GOOS == "windows" && strings.EqualFold(key, name) {
			return value
		}
	}
	return ""
}

// stateDir returns CUEBOX_STATE_DIR, or else the system's place for a user's state.
func (a *app) stateDir() (string, error) {
	if dir := a.getenv("CUEBOX_STATE_DIR"); dir != "" {
		return filepath.Abs(dir)
	}
	base := a.getenv("XDG_STATE_HOME")
	if runtime.GOOS == "windows" {
		base = cmp.Or(base, a.getenv("LOCALAPPDATA"))
	}
	if !filepath.IsAbs(base) {
		home := cmp.Or(a.getenv("HOME"), a.getenv("USERPROFILE"))
		if home == "" {
			return "", usagef("there is no home folder to keep sandboxes in: set CUEBOX_STATE_DIR")
		}
		base = filepath.Join(home, ".local", "state")
	}
	return filepath.Join(base, "cuebox"), nil
}

func (a *app) runnerOptions(stateDir string) builtin.Options {
	return builtin.Options{
		StateDir: stateDir, Environ: a.Environ, SSHUser: a.getenv("SANDBOXER_SSH_USER"), SSHKey: a.getenv("SANDBOXER_SSH_KEY"),
		HelperImage: a.getenv("CUEBOX_HELPER_IMAGE"), Retest: a.retest,
	}
}

// givenSharing returns what CUEBOX_CARRY says, or nil.
func (a *app) givenSharing() (*runners.Sharing, error) {
	switch what := a.getenv("CUEBOX_CARRY"); what {
	case "":
		return nil, nil
	case "none", "files", "ports", "all":
		return &runners.Sharing{CarriesFiles: what == "files" || what == "all", CarriesPorts: what == "ports" || what == "all"}, nil
	default:
		return nil, usagef("CUEBOX_CARRY is %q: write none, files, ports or all, or unset it", what)
	}
}

// withEngine calls use with an engine that has the built-in runners.
func (a *app) withEngine(use func(*engine.Engine) error) error {
	dir, err := a.stateDir()
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return fmt.Errorf("find cuebox's own program, to start a keeper with: %w", err)
	}
	options := a.runnerOptions(dir)
	if options.Sharing, err = a.givenSharing(); err != nil {
		return err
	}
	options.Confiner, options.Carrier = []string{self, confineCommand}, []string{self, carryCommand, dir}
	if a.verbose {
		spool := report.NewSpool(a.Stderr)
		ended, end := context.WithCancel(context.Background())
		end()
		defer spool.Drain(ended) // a log of calls is not worth waiting for
		options.Trace = slog.New(slog.NewTextHandler(spool, nil))
	}
	policies, err := a.policyFiles()
	if err != nil {
		return err
	}
	e := engine.New(engine.Config{
		StateDir: dir, CacheDir: a.cacheDir, Environ: a.Environ, Runners: builtin.Runners(options), Policies: policies, Keeper: []string{self, "keeper", dir},
	})
	defer e.Close()
	// Whatever the command, a checkout that a killed apply left half-changed is mended first.
	mended, err := e.Recover(context.Background())
	for _, text := range mended {
		a.warn(text)
	}
	if err != nil {
		a.warn(err.Error())
	}
	return a.out.settle(e, use(e))
}

// runnerNames returns those of the built-in runners, in order of preference.
func runnerNames() (names []string) {
	for _, runner := range builtin.Runners(builtin.Options{}) {
		names = append(names, runner.Traits().Name)
	}
	return names
}

// traitsOf returns those of a built-in runner, and none for any other name.
func traitsOf(name string) runners.Traits {
	for _, runner := range builtin.Runners(builtin.Options{}) {
		if traits := runner.Traits(); traits.Name == name {
			return traits
		}
	}
	return runners.Traits{}
}

// each calls do for every item, goes on after an error, and returns them all.
func each[Item any](items []Item, do func(Item) error) error {
	var errs []error
	for _, item := range items {
		errs = append(errs, do(item))
	}
	return errors.Join(errs...)
}

// onEngine is an action that needs the engine and nothing else set up.
func onEngine(act func(context.Context, *app, *engine.Engine, input) error) action {
	return func(ctx context.Context, a *app, in input) error {
		return a.withEngine(func(e *engine.Engine) error { return act(ctx, a, e, in) })
	}
}
