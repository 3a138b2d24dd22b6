package plan

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/cuebox/cuebox/spec"
)

// pathLowerer lowers the paths of the host that a project names.
type pathLowerer struct {
	profile *spec.Profile
	stack   *stack
	found   *findings
	// sentTo names the place that gets a copy of the repository and of nothing else, if there is one.
	sentTo string
}

func newPathLowerer(profile *spec.Profile, chosen choice, st *stack, found *findings) *pathLowerer {
	l := &pathLowerer{profile: profile, stack: st, found: found, sentTo: chosen.runner.Host}
	if chosen.traits.OffHost && !chosen.runner.Provisional {
		l.sentTo = "the distro"
	} else if valueOf(chosen.answer.Engine).Sharing.CarriesFiles {
		l.sentTo = "the engine"
	}
	return l
}

// inProject makes a path that the loader leaves as it is written start at the repository's root.
func (l *pathLowerer) inProject(written string) string {
	dir, err := filepath.Rel(l.profile.Root, l.stack.project.WorkingDir)
	if err != nil {
		dir = l.stack.project.WorkingDir
	}
	return joinPath(dir, written)
}

// mounted lowers a path that a container will mount, notes where it leads, and makes n wait for it.
func (l *pathLowerer) mounted(n *node, at place, source string, writable bool) string {
	lowered := sandboxPath(l.profile, source)
	if inWorkspace(lowered) {
		n.uses(workspaceID)
		if l.profile.Workspace.Strategy != "none" {
			l.found.note(Rewritten, at, "%s is mounted from the workspace", shownPath(lowered))
		}
		return lowered
	}
	shown := strings.TrimPrefix(lowered, SourceDir+"/")
	if shown != lowered && l.sentTo != "" {
		l.found.refuse(at, shown+" lies outside the repository, and only the repository is sent to "+l.sentTo,
			l.profile.Workspace.Widening(shown))
	}
	l.found.note(Outside, at, "%s is mounted from the host", shown)
	const outlasts = " lies outside the repository, so what is written there outlasts the sandbox"
	switch writable = writable && !strings.HasSuffix(lowered, ".sock"); {
	case writable && shown != lowered:
		l.found.warn(at, shown+outlasts, l.profile.Workspace.Widening(shown))
	case writable:
		l.found.warn(at, shown+outlasts, "mount it read-only, or use a volume")
	default:
		l.warnOfNeighbour(at, lowered)
	}
	return lowered
}

// read lowers a path that is read for n and not mounted, and makes n wait for it.
func (l *pathLowerer) read(n *node, at place, name string) string {
	lowered := sandboxPath(l.profile, name)
	if inWorkspace(lowered) {
		n.uses(workspaceID)
	} else {
		l.found.note(Outside, at, "%s is read from the host", strings.TrimPrefix(lowered, SourceDir+"/"))
		l.warnOfNeighbour(at, lowered)
	}
	return lowered
}

// warnOfNeighbour is for a relative path that leaves the workspace: the sandbox then reads the checkout itself.
func (l *pathLowerer) warnOfNeighbour(at place, lowered string) {
	if relative, ok := strings.CutPrefix(lowered, SourceDir+"/"); ok && l.sentTo == "" {
		l.found.warn(at, relative+" lies outside the workspace, and is read from the checkout itself", l.profile.Workspace.Widening(relative))
	}
}

// relabels reports whether a bind's source is the sandbox's own, and so may be given an SELinux label.
func (l *pathLowerer) relabels(source string) bool {
	return inWorkspace(source) && l.profile.Workspace.Strategy != "none"
}

// serviceMountingRepository names a service that mounts files of the repository, if any does.
func serviceMountingRepository(profile *spec.Profile) string {
	project := valueOf(valueOf(profile.Provision.Compose).Project)
	for _, name := range sortedKeys(project.Services) {
		if mountsRepository(profile, &project, project.Services[name]) {
			return name
		}
	}
	return ""
}

func mountsRepository(profile *spec.Profile, project *types.Project, service types.ServiceConfig) bool {
	return slices.ContainsFunc(service.Volumes, func(v types.ServiceVolumeConfig) bool {
		return v.Type == types.VolumeTypeBind && !strings.HasPrefix(sandboxPath(profile, v.Source), "/")
	}) || slices.ContainsFunc(service.Secrets, func(s types.ServiceSecretConfig) bool {
		return project.Secrets[s.Source].File != ""
	}) || slices.ContainsFunc(service.Configs, func(c types.ServiceConfigObjConfig) bool {
		return project.Configs[c.Source].File != ""
	})
}

// sandboxPath turns a path of the project, absolute or relative to the spec's folder, into one
// that does not depend on where the repository lies. It may hold "..", so it must not be cleaned.
//
// A relative one that leaves the workspace keeps leading to the neighbour of the real checkout.
func sandboxPath(profile *spec.Profile, name string) string {
	if _, rest, ok := strings.Cut(name, WorkspaceDir); ok { // the loader took it for a relative path
		return WorkspaceDir + filepath.ToSlash(rest)
	}
	relative, err := filepath.Rel(profile.Root, joinPath(profile.Root, name))
	switch relative = filepath.ToSlash(relative); {
	case err == nil && profile.Workspace.Holds(relative):
		return workspacePath(relative)
	case isAbsolute(name):
		return filepath.ToSlash(name)
	}
	return SourceDir + "/" + path.Clean(filepath.ToSlash(name))
}

// workspacePath lowers a clean path from the spec's folder, which may be empty.
func workspacePath(relative string) string {
	if relative == "." || relative == "" {
		return WorkspaceDir
	}
	return WorkspaceDir + "/" + relative
}

// shownPath returns a lowered path of the workspace as a spec would write it.
func shownPath(lowered string) string {
	return strings.Replace("."+strings.TrimPrefix(lowered, WorkspaceDir), "./..", "..", 1)
}

func isAbsolute(name string) bool { return filepath.IsAbs(name) || path.IsAbs(name) }

func joinPath(dir, name string) string {
	if isAbsolute(name) {
		return name
	}
	return filepath.Join(dir, name)
}

func inWorkspace(path string) bool { return strings.HasPrefix(path, WorkspaceDir) }
