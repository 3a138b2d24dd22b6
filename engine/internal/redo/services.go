package redo

import (
	"path"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

func serviceOf(op *plan.Operation) string {
	switch {
	case op.Create != nil:
		return op.Create.Service
	case op.Start != nil:
		return op.Start.Service
	}
	return ""
}

func creates(service string) func(*plan.Operation) bool {
	return func(op *plan.Operation) bool { return op.Create != nil && op.Create.Service == service }
}

// restart restarts a service. One that provision steps have filled, and that has
// no volume to remember it in, is replaced and filled again.
func (t *Tracker) restart(service, cause string) {
	if t.isSeeded(service) && len(t.mounts(service, isNamedVolume)) == 0 {
		t.markAll(cause, replace, creates(service))
		return
	}
	t.markAll(cause, restart, func(op *plan.Operation) bool { return op.Start != nil && op.Start.Service == service })
}

func (t *Tracker) isSeeded(service string) bool {
	return slices.ContainsFunc(t.dependants[string(plan.KindReady)+":"+service], func(op *plan.Operation) bool {
		return op.Step != nil && op.Stage == plan.Provision
	})
}

// rebuild builds a service's image again, if it has one of its own, and replaces it.
func (t *Tracker) rebuild(service, cause string) {
	for _, create := range t.where(creates(service)) {
		t.markAll(cause, replace, func(op *plan.Operation) bool { return op.Build != nil && slices.Contains(create.Needs, op.ID) })
		t.mark(create, cause, replace)
	}
}

// reset gives a service new containers and empty volumes.
func (t *Tracker) reset(service string) {
	fresh := func(op *plan.Operation) bool { return t.stale[op.ID].reach == 0 }
	cause := "watch.reset empties " + service
	for _, mount := range t.mounts(service, isNamedVolume) {
		t.markAll(cause, replace, func(op *plan.Operation) bool {
			return op.Volume != nil && op.Volume.Name == mount.Source && !op.Volume.External && fresh(op)
		})
	}
	t.markAll(cause, replace, func(op *plan.Operation) bool { return creates(service)(op) && fresh(op) })
}

func (t *Tracker) mounts(service string, test func(runners.Mount) bool) []runners.Mount {
	var found []runners.Mount
	for _, op := range t.where(creates(service)) {
		for _, mount := range op.Create.Container.Mounts {
			if test(mount) {
				found = append(found, mount)
			}
		}
	}
	return found
}

func isNamedVolume(mount runners.Mount) bool {
	return mount.Type == runners.MountVolume && mount.Source != ""
}

func (t *Tracker) mountsWorkspace(service string) bool {
	return len(t.mounts(service, func(mount runners.Mount) bool { return strings.HasPrefix(mount.Source, plan.WorkspaceDir) })) > 0
}

// Bound returns the path, relative to the repository, that a mount binds.
func Bound(mount runners.Mount) (string, bool) {
	for _, root := range []string{plan.WorkspaceDir, plan.SourceDir} {
		if rest, ok := strings.CutPrefix(mount.Source, root); ok && mount.Type == runners.MountBind {
			return path.Clean("./" + rest), true
		}
	}
	return "", false
}
