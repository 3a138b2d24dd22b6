package cli

import (
	"cmp"
	"context"
	"errors"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/spec"
)

// selection is the flags that say which profiles to take, and how to read and place them.
type selection struct {
	load     spec.Options
	request  plan.Request
	profiles []string
	all      bool
	shard    shard
	shell    string
	steps    []string
	changed  string
	// wide is set once an operand is known to be DIR/..., under which a broken project does not stop the others.
	wide bool
}

// commandOf returns what follows "--", or nil.
func commandOf(in input, shell string) (*spec.Run, error) {
	switch {
	case shell != "" && !slices.Contains([]string{"sh", "bash", "powershell"}, shell):
		return nil, usagef("--shell takes sh, bash or powershell, not %q", shell)
	case shell != "" && in.command == nil:
		return nil, usagef(`--shell needs a script after "--"`)
	case shell != "":
		return &spec.Run{Shell: shell, Script: strings.Join(in.command, " ")}, nil
	case len(in.command) == 1 && isScript(in.command[0]):
		return nil, usagef("%q would be taken for the name of one program\n    Leave out the quotes, or add --shell sh to run it as a script.", in.command[0])
	case in.command != nil:
		return &spec.Run{Args: in.command}, nil
	}
	return nil, nil
}

// isScript reports whether text is several words, and not a path with a space in it.
func isScript(text string) bool {
	first, _, several := strings.Cut(text, " ")
	return several && !strings.ContainsAny(first, `/\`)
}

// choice is one profile of one repository.
type choice struct {
	// dir is the folder as the user gave it.
	dir  string
	spec *spec.Spec
	name string
	// byFile is set if every shard runs it, with a part of its test files.
	byFile bool
	// several is set if it may not be the only folder.
	several bool
	// err is why its spec cannot be read, or it cannot be planned.
	err error
}

func errorsOf(choices []choice) (errs []error) {
	for _, c := range choices {
		errs = append(errs, c.err)
	}
	return errs
}

// choose reads the spec in each folder, and returns the profiles that the flags pick.
func (s *selection) choose(ctx context.Context, a *app, in input) ([]choice, error) {
	if s.all && len(s.profiles) > 0 {
		return nil, usagef("--all takes every profile, so -p cannot go with it")
	}
	s.request.Host = cmp.Or(s.request.Host, a.getenv("SANDBOXER_HOST"))
	options := s.load
	options.Environ, options.ProvisionOnly = a.Environ, s.request.ProvisionOnly
	if len(s.steps) > 0 {
		if s.shell != "" {
			return nil, usagef(`with --step, what follows "--" is the step's arguments, so --shell cannot go with it`)
		}
		s.request.Only, in.command = &plan.Only{Steps: s.steps, Arguments: in.command}, nil
	}
	if len(s.profiles) == 1 {
		options.Builtin = s.profiles[0]
	}
	var err error
	if options.Command, err = commandOf(in, s.shell); err != nil {
		return nil, err
	}
	dirs, err := projectsOf(ctx, in)
	if err != nil {
		return nil, err
	}
	s.wide = in.hasPattern()
	s.all = s.all || s.wide && len(s.profiles) == 0
	choices := s.loadAll(ctx, dirs, options)
	if s.wide {
		choices = withoutAbsentProfiles(a, choices)
	} else {
		err = joinProblems(errorsOf(choices))
	}
	if err == nil && s.changed != "" {
		choices, err = s.touched(ctx, a, in, choices)
	}
	return s.shard.of(choices), err
}

// loadAll reads the specs side by side. One that cannot be read gives one choice, with its error.
func (s *selection) loadAll(ctx context.Context, dirs []string, options spec.Options) []choice {
	byDir := make([][]choice, len(dirs))
	var loading errgroup.Group
	loading.SetLimit(runtime.GOMAXPROCS(0))
	for i, dir := range dirs {
		loading.Go(func() error {
			loaded, err := spec.Load(ctx, dir, options)
			one := choice{dir: dir, spec: loaded, several: len(dirs) > 1 || s.wide}
			one.err = one.locate(err)
			names := s.profiles
			if err != nil || !s.all && len(names) == 0 {
				names = []string{""}
			} else if s.all {
				names = loaded.Names()
			}
			for n, name := range names {
				if !slices.Contains(names[:n], name) {
					one.name = name
					byDir[i] = append(byDir[i], one)
				}
			}
			return nil
		})
	}
	_ = loading.Wait()
	return slices.Concat(byDir...)
}

// commandFor returns the command line that runs one choice as these flags do.
func (s *selection) commandFor(c choice) []string {
	words := []string{"cuebox", "run"}
	if c.dir != "." {
		words = append(words, c.dir)
	}
	add := func(flag string, values ...string) {
		for _, value := range values {
			if value != "" {
				words = append(words, flag, value)
			}
		}
	}
	add("-f", s.load.File)
	add("-p", c.name)
	add("--input", s.load.Inputs...)
	add("--set", s.load.Sets...)
	add("--runner", s.request.Runner)
	add("--host", s.request.Host)
	if s.request.AuditHosts {
		words = append(words, "--audit-hosts")
	}
	return words
}

// planner is one of the ways to plan a profile.
type planner func(context.Context, *spec.Profile, plan.Request) (*plan.Plan, error)

// plans plans every choice, and reports the mistakes of all of them at once.
func (s *selection) plans(ctx context.Context, choices []choice, planWith planner) ([]*plan.Plan, error) {
	plans, errs := s.planEach(ctx, choices, planWith)
	return plans, joinProblems(errs)
}

func (s *selection) planEach(ctx context.Context, choices []choice, planWith planner) ([]*plan.Plan, []error) {
	plans, errs := make([]*plan.Plan, len(choices)), errorsOf(choices)
	var planning errgroup.Group
	planning.SetLimit(2 * runtime.GOMAXPROCS(0)) // some wait for a Compose project that they share
	for i, c := range choices {
		if c.err != nil {
			continue
		}
		planning.Go(func() error {
			profile, err := c.spec.Profile(ctx, c.name)
			if err == nil {
				plans[i], err = planWith(ctx, profile, s.request)
			}
			errs[i] = c.locate(err)
			return nil
		})
	}
	_ = planning.Wait()
	return plans, errs
}

// one plans the single profile of a command that takes no more.
func (s *selection) one(ctx context.Context, a *app, in input, planWith planner) (*plan.Plan, error) {
	if len(s.profiles) > 1 {
		return nil, usagef("this command takes one profile: give -p once")
	} else if in.hasPattern() {
		return nil, usagef("this command takes one folder, and %s stands for every project below", in.operands[0])
	}
	choices, err := s.choose(ctx, a, in)
	if err != nil {
		return nil, err
	}
	plans, err := s.plans(ctx, choices, planWith)
	if err != nil {
		return nil, err
	}
	return plans[0], nil
}

// joinProblems returns the first error that is not [spec.Problems], or else all the problems, each once.
func joinProblems(errs []error) error {
	var all spec.Problems
	seen := map[spec.Problem]bool{}
	for _, err := range errs {
		problems, ok := errors.AsType[spec.Problems](err)
		if err != nil && !ok {
			return err
		}
		for _, problem := range problems {
			if !seen[problem] {
				seen[problem], all = true, append(all, problem)
			}
		}
	}
	if len(all) > 0 {
		return all
	}
	return nil
}

// locate says which folder a problem is in, where there are several.
func (c choice) locate(err error) error {
	problems, ok := errors.AsType[spec.Problems](err)
	if !ok || !c.several {
		return err
	}
	problems = slices.Clone(problems)
	for i := range problems {
		problems[i].Pos.File = c.path(problems[i].Pos.File)
	}
	return problems
}

// path returns the way to a file of the choice's folder. Where a problem has a flag or nothing for its file, the folder is added.
func (c choice) path(file string) string {
	switch {
	case !c.several || filepath.IsAbs(file):
		return file
	case file == "" || strings.HasPrefix(file, "-"):
		return strings.TrimSpace(c.dir + " " + file)
	}
	return path.Join(filepath.ToSlash(c.dir), file)
}
