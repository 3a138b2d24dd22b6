package redo

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// Sync is files that a develop.watch rule wants copied into its service's containers.
type Sync struct {
	Rule plan.WatchRule
	// Paths are relative to the repository.
	Paths []string
}

// Changed marks what depends on these files, whose paths are relative to the
// repository. builds tells whether the image of a build operation is made from a file.
func (t *Tracker) Changed(paths []string, builds func(id, path string) bool) []Sync {
	syncs, synced := t.followRules(paths)
	for _, op := range t.where(func(*plan.Operation) bool { return true }) {
		switch {
		case op.Build != nil:
			if cause, ok := causeAmong(paths, func(p string) bool { return builds(op.ID, p) && !t.syncedEverywhere(op, p, synced) }); ok {
				t.mark(op, cause, replace)
			}
		case op.Create != nil:
			t.followMounts(op.Create.Service, paths)
		case op.Process != nil:
			t.followSources(op, op.Process.Sources, paths)
		case op.Step != nil && (op.Stage == plan.Validate || len(op.Step.Sources) > 0 || op.Step.Container == ""):
			t.followSources(op, op.Step.Sources, paths)
		}
	}
	return syncs
}

func (t *Tracker) followSources(op *plan.Operation, sources, paths []string) {
	cause, ok := causeAmong(paths, func(p string) bool { return len(sources) == 0 || matchesAny(sources, p) })
	if ok && len(sources) == 0 && op.Stage == plan.Provision {
		cause += ", and " + op.Name + " declares no sources"
	}
	if ok {
		t.mark(op, cause, replace)
	}
}

func (t *Tracker) followMounts(service string, paths []string) {
	cause, ok := causeAmong(paths, func(p string) bool {
		return len(t.mounts(service, func(mount runners.Mount) bool {
			bound, ok := Bound(mount)
			return ok && (isUnder(p, bound) || isUnder(bound, p))
		})) > 0
	})
	if !ok {
		return
	}
	if !slices.Contains(t.plan.Watch.Live, service) {
		t.restart(service, cause)
	}
	// A provision step inside the service sees the repository through its mounts alone.
	for _, create := range t.where(creates(service)) {
		t.markAll(cause, replace, func(op *plan.Operation) bool {
			return op.Step != nil && op.Stage == plan.Provision && len(op.Step.Sources) == 0 && op.Step.Container == create.Create.Container.Name
		})
	}
	t.Revalidate(cause)
}

// followRules carries out Compose's develop.watch rules, as far as marking does.
// It also returns, for each service, the paths that reach it without a build.
func (t *Tracker) followRules(paths []string) (syncs []Sync, synced map[string][]string) {
	synced = map[string][]string{}
	for _, rule := range t.plan.Watch.Rules {
		matched := slices.DeleteFunc(slices.Clone(paths), func(p string) bool { return !Covers(rule, p) })
		cause, ok := causeAmong(matched, func(string) bool { return true })
		if !ok {
			continue
		}
		if strings.HasPrefix(rule.Action, "sync") {
			syncs = append(syncs, Sync{rule, matched})
			synced[rule.Service] = append(synced[rule.Service], matched...)
			t.synced[rule.Service] = true
		}
		if rule.Action == "rebuild" || len(t.where(t.awaitsCreation(rule.Service))) > 0 {
			t.rebuild(rule.Service, cause)
		} else if strings.HasSuffix(rule.Action, "restart") {
			t.restart(rule.Service, cause)
		}
		t.Revalidate(cause)
	}
	return syncs, synced
}

func (t *Tracker) awaitsCreation(service string) func(*plan.Operation) bool {
	return func(op *plan.Operation) bool { return creates(service)(op) && t.stale[op.ID].reach > 0 }
}

// syncedEverywhere reports whether all that use a build's image get a file without it.
func (t *Tracker) syncedEverywhere(build *plan.Operation, file string, synced map[string][]string) bool {
	users := t.dependants[build.ID]
	return len(users) > 0 && !slices.ContainsFunc(users, func(op *plan.Operation) bool { return !slices.Contains(synced[serviceOf(op)], file) })
}

// Covers reports whether a rule applies to a file.
func Covers(rule plan.WatchRule, file string) bool {
	relative := strings.TrimPrefix(file, rule.Path+"/")
	return isUnder(file, rule.Path) && !matchesAny(rule.Ignore, relative) && (len(rule.Include) == 0 || matchesAny(rule.Include, relative))
}

func isUnder(file, dir string) bool {
	return dir == "." && !strings.HasPrefix(file, "../") || file == dir || strings.HasPrefix(file, dir+"/")
}

// matchesAny reports whether a glob matches the file, or a folder above it.
func matchesAny(globs []string, file string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		glob = path.Clean(glob)
		return glob == "." || doublestar.MatchUnvalidated(glob, file) || doublestar.MatchUnvalidated(glob+"/**", file)
	})
}

// Describe words a change to some files, which must not be none.
func Describe(paths []string) string {
	if len(paths) == 1 {
		return paths[0] + " changed"
	}
	return fmt.Sprintf("%s and %d more changed", paths[0], len(paths)-1)
}

func causeAmong(paths []string, test func(string) bool) (string, bool) {
	matched := slices.DeleteFunc(slices.Clone(paths), func(p string) bool { return !test(p) })
	if len(matched) == 0 {
		return "", false
	}
	return Describe(matched), true
}
