package redo

import (
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/engine/plan"
)

// FirstStartScripts is where the images of databases look for scripts that they run only on empty data.
const FirstStartScripts = "/docker-entrypoint-initdb.d"

// Sync is files that a develop.watch rule wants copied into its service's containers.
type Sync struct {
	Rule plan.WatchRule
	// Files are relative to the repository.
	Files []string
}

// Changed marks what depends on these files, whose paths are relative to the repository,
// and returns what is to be copied into the containers that stay.
// builtFrom tells whether the image of a build operation is made from a file.
func (t *Tracker) Changed(files []string, builtFrom func(build, file string) bool) []Sync {
	syncs := t.followRules(files)
	for _, op := range t.operations {
		switch {
		case op.Build != nil:
			t.markIf(op, filter(files, func(file string) bool { return builtFrom(op.ID, file) && !t.syncedToUsers(op, file) }), "")
		case op.Create != nil:
			t.followMounts(t.serviceOf(op), files)
		case op.Process != nil:
			t.followSources(op, op.Process.Sources, files)
		case op.Step != nil:
			t.followSources(op, t.sourcesOf(op, op.Step.Sources), files)
		case op.Seed != nil && len(op.Seed.Sources) > 0:
			t.followSources(op, op.Seed.Sources, files)
		}
	}
	return slices.DeleteFunc(syncs, func(sync Sync) bool { return t.isStale(t.services[sync.Rule.Service].creates[0]) })
}

func (t *Tracker) markIf(op *plan.Operation, files []string, remark string) {
	if len(files) > 0 {
		t.mark(op, Describe(files)+remark, wiped)
	}
}

func (t *Tracker) followSources(op *plan.Operation, sources, files []string) {
	switch {
	case len(sources) > 0:
		t.markIf(op, filter(files, func(file string) bool { return Matches(sources, file) }), "")
	case op.Stage == plan.Validate:
		t.markIf(op, files, "")
	default:
		t.markIf(op, t.visibleTo(op, files), ", and "+op.Name+" declares no sources")
	}
}

// visibleTo returns the files that a step or a process can see. In a container that is what is mounted.
func (t *Tracker) visibleTo(op *plan.Operation, files []string) []string {
	switch {
	case op.Step != nil && op.Step.OneOff != nil:
		return mounted(files, Binds(t.plan, op.Step.OneOff.Container)...)
	case op.Step != nil && t.inside[op.Step.Container] != nil:
		s := t.inside[op.Step.Container]
		return filter(files, func(file string) bool { return isMounted(file, s.binds) || t.isSynced(s, file) })
	}
	return files
}

func (t *Tracker) followMounts(s *service, files []string) {
	switch files = mounted(files, s.binds...); {
	case len(files) == 0:
	case s.live:
		t.reloaded(files)
	case slices.ContainsFunc(s.binds, func(bind Bind) bool {
		return pathutil.Within(bind.Target, FirstStartScripts) && len(mounted(files, bind)) > 0
	}):
		t.markAll(s.creates, Describe(files), wiped)
	default:
		t.restart(s, Describe(files), rerun)
	}
}

// reloaded is for files that a running service takes up by itself. Any step may
// notice that, unless some have declared the files to be their own sources.
func (t *Tracker) reloaded(files []string) {
	for _, op := range t.operations {
		if op.Stage == plan.Validate {
			files = filter(files, func(file string) bool { return !Matches(op.Step.Sources, file) })
		}
	}
	if len(files) > 0 {
		t.Revalidate(Describe(files))
	}
}

// followRules carries out Compose's develop.watch rules, as far as marking does.
func (t *Tracker) followRules(files []string) (syncs []Sync) {
	for _, rule := range t.plan.Watch.Rules {
		s, covered := t.services[rule.Service], filter(files, func(file string) bool { return Covers(rule, file) })
		if s == nil || len(covered) == 0 {
			continue
		}
		cause := Describe(covered)
		if rule.Action == "rebuild" || t.isStale(s.creates[0]) {
			t.rebuild(s, cause)
			continue
		}
		if copies(rule) {
			syncs, t.synced[s.name] = append(syncs, Sync{rule, covered}), true
			t.reloaded(covered)
		}
		if strings.HasSuffix(rule.Action, "restart") {
			t.restart(s, cause, rerun)
		}
	}
	return syncs
}

// syncedToUsers reports whether all that use a build's image get a file without it.
func (t *Tracker) syncedToUsers(build *plan.Operation, file string) bool {
	users := t.dependants[build.ID]
	lacks := func(op *plan.Operation) bool { return op.Create == nil || !t.isSynced(t.serviceOf(op), file) }
	runsIt := func(op *plan.Operation) bool {
		return op.Step != nil && op.Step.OneOff != nil && op.Step.OneOff.Container.Image == build.Build.Tag
	}
	return len(users) > 0 && !slices.ContainsFunc(users, lacks) && !slices.ContainsFunc(t.operations, runsIt)
}

func (t *Tracker) isSynced(s *service, file string) bool {
	return slices.ContainsFunc(t.plan.Watch.Rules, func(rule plan.WatchRule) bool {
		return rule.Service == s.name && copies(rule) && Covers(rule, file)
	})
}

func copies(rule plan.WatchRule) bool { return strings.HasPrefix(rule.Action, "sync") }
