package cli

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"github.com/cuebox/cuebox/engine"
)

// This file declares the flags that several commands have.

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

func (s *selection) declareChanged(flags *pflag.FlagSet) {
	flags.StringVar(&s.changed, "changed", "", "take only the projects that the changes since the merge base with `REF` touch")
}

func (s *selection) declareAudit(flags *pflag.FlagSet) {
	flags.BoolVar(&s.request.AuditHosts, "audit-hosts", false, "let through every outside name that the policy allows, and list those that are used")
}

func declareShell(flags *pflag.FlagSet, shell *string) {
	flags.StringVar(shell, "shell", "", "take the command as a script for `SHELL`: sh, bash or powershell")
}

func declareJobs(flags *pflag.FlagSet, jobs *int) {
	flags.IntVarP(jobs, "jobs", "j", engine.DefaultJobs, "run at most `N` sandboxes, and N steps of each, at a time")
}

func checkJobs(jobs int) error {
	if jobs < 1 {
		return usagef("--jobs must be at least 1")
	}
	return nil
}

func declareReseed(flags *pflag.FlagSet, reseed *bool) {
	flags.BoolVar(reseed, "reseed", false, "seed afresh even if provision.seeded has saved data, and save the result")
}

// declareCacheDir returns an action that is act with the flag in force.
func declareCacheDir(flags *pflag.FlagSet, act action) action {
	dir := flags.String("cache-dir", "", "carry seeds, built images and what --cache knows in `DIR`; by default $CUEBOX_CACHE_DIR")
	return func(ctx context.Context, a *app, in input) (err error) {
		if given := cmp.Or(*dir, a.getenv("CUEBOX_CACHE_DIR")); given != "" {
			if a.cacheDir, err = filepath.Abs(given); err != nil {
				return err
			}
		}
		return act(ctx, a, in)
	}
}
