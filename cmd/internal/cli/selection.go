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

	"github.com/spf13/pflag"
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

// declareSpec adds the flags of every command that reads a spec.
func (s *selection) declareSpec(flags *pflag.FlagSet) {
	flags.StringArrayVarP(&s.profiles, "profile", "p", nil, "take the profile `NAME`, if the spec has several")
	flags.StringVarP(&s.load.File, "file", "f", "", "read the spec from `FILE`")
	flags.StringArrayVar(&s.load.Inputs, "input", nil, "set one of the spec's inputs, as `NAME=VALUE`")
	flags.StringArrayVar(&s.load.Sets, "set", nil, "override a field of the profile, as `PATH=VALUE`")
}

// declareOne is declareSpec for a command that takes a single profile.
func (s *selection) declareOne(flags *pflag.FlagSet) {
	s.declareSpec(flags)
	flags.Lookup("profile").Annotations = map[string][]string{onlyOnce: nil}
}

// declareRunner adds the flags that say where a sandbox lives.
func (s *selection) declareRunner(flags *pflag.FlagSet) {
	names := runnerNames()
	choices := strings.Join(names[:len(names)-1], ", ") + " or " + names[len(names)-1]
	flags.StringVar(&s.request.Runner, "runner", "", "use this `RUNNER` and no other: "+choices)
	flags.StringVar(&s.request.Host, "host", "", "run on `HOST`, reached by ssh; by default $SANDBOXER_HOST")
}

// declareMany adds the flags of commands that take several profiles.
func (s *selection) declareMany(flags *pflag.FlagSet) {
	flags.BoolVar(&s.all, "all", false, "take every profile")
	s.declareChanged(flags)
	flags.Var(&s.shard, "shard", "take only share `I/N` of the runs and of their test files, counting from 1")
}

// declareSteps adds the flag that narrows a run to some steps.
func (s *selection) declareSteps(flags *pflag.FlagSet) {
	flags.StringArrayVar(&s.steps, "step", nil, "run only the validate step `NAME` and what it needs; what follows -- is then its arguments")
}

func (s *selection) declareAudit(flags *pflag.FlagSet) {
	flags.BoolVar(&s.request.AuditHosts, "audit-hosts", false, "let through every outside name that the policy allows, and list those that are used")
}

func declareShell(flags *pflag.FlagSet, shell *string) {
	flags.StringVar(shell, "shell", "", "take the command as a script for `SHELL`: sh, bash or powershell")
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
	dirs, err := foldersOf(ctx, in)
	if err != nil {
		return nil, err
	}
	s.wide = in.hasPattern()
	s.all = s.all || s.wide && len(s.profiles) == 0
	choices := s.loadAll(ctx, dirs, options)
	if !s.wide {
		err = gather(choices, func(c choice) error { return c.err })
	} else {
		choices = withoutAbsentProfiles(a, choices)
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
				if one.name = name; !slices.Contains(names[:n], name) {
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
	return plans, gather(errs, func(err error) error { return err })
}

func (s *selection) planEach(ctx context.Context, choices []choice, planWith planner) ([]*plan.Plan, []error) {
	plans, errs := make([]*plan.Plan, len(choices)), make([]error, len(choices))
	var planning errgroup.Group
	planning.SetLimit(2 * runtime.GOMAXPROCS(0)) // some wait for a Compose project that they share
	for i, c := range choices {
		if errs[i] = c.err; c.err != nil {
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
		return nil, usagef("this command takes one profile")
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

// gather calls do for every item and joins their problems, each once. Any other error ends it.
func gather[Item any](items []Item, do func(Item) error) error {
	var all spec.Problems
	seen := map[spec.Problem]bool{}
	for _, item := range items {
		err := do(item)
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
