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
	lowered := sandboxPath(l.profile.Root, source)
	if inWorkspace(lowered) {
		n.uses(workspaceID)
		if l.profile.Workspace.Strategy != "none" {
			l.found.note(Rewritten, at, ".%s is mounted from the workspace", strings.TrimPrefix(lowered, WorkspaceDir))
		}
		return lowered
	}
	shown := strings.TrimPrefix(lowered, SourceDir+"/")
	if shown != lowered && l.sentTo != "" {
		l.found.refuse(at, shown+" lies outside the repository, and only the repository is sent to "+l.sentTo,
			"move it into the repository, or run cuebox on a folder that holds both")
	}
	l.found.note(Outside, at, "%s is mounted from the host", shown)
	if writable && !strings.HasSuffix(lowered, ".sock") {
		l.found.warn(at, shown+" lies outside the repository, so what is written there outlasts the sandbox", "mount it read-only, or use a volume")
	}
	return lowered
}

// read lowers a path that is read for n and not mounted, and makes n wait for it.
func (l *pathLowerer) read(n *node, at place, name string) string {
	lowered := sandboxPath(l.profile.Root, name)
	if inWorkspace(lowered) {
		n.uses(workspaceID)
	} else {
		l.found.note(Outside, at, "%s is read from the host", strings.TrimPrefix(lowered, SourceDir+"/"))
	}
	return lowered
}

// relabels reports whether a bind's source is the sandbox's own, and so may be given an SELinux label.
func (l *pathLowerer) relabels(source string) bool {
	return inWorkspace(source) && l.profile.Workspace.Strategy != "none"
}

// serviceMountingRepository names a service that mounts files of the repository, if any does.
func serviceMountingRepository(profile *spec.Profile) string {
	project := valueOf(valueOf(profile.Provision.Compose).Project)
	for _, name := range sortedKeys(project.Services) {
		if mountsRepository(profile.Root, &project, project.Services[name]) {
			return name
		}
	}
	return ""
}

func mountsRepository(root string, project *types.Project, service types.ServiceConfig) bool {
	return slices.ContainsFunc(service.Volumes, func(v types.ServiceVolumeConfig) bool {
		return v.Type == types.VolumeTypeBind && !strings.HasPrefix(sandboxPath(root, v.Source), "/")
	}) || slices.ContainsFunc(service.Secrets, func(s types.ServiceSecretConfig) bool {
		return project.Secrets[s.Source].File != ""
	}) || slices.ContainsFunc(service.Configs, func(c types.ServiceConfigObjConfig) bool {
		return project.Configs[c.Source].File != ""
	})
}

// sandboxPath turns a path of the project, absolute or relative to root, into one
// that does not depend on where the repository lies.
//
// A relative one that leaves the repository keeps leading to the neighbour of the real checkout.
func sandboxPath(root, name string) string {
	if _, rest, ok := strings.Cut(name, WorkspaceDir); ok { // the loader took it for a relative path
		return WorkspaceDir + filepath.ToSlash(rest)
	}
	relative, ok := repositoryPath(root, name)
	switch {
	case !ok:
		return filepath.ToSlash(name)
	case relative == "." || filepath.IsLocal(relative):
		return path.Join(WorkspaceDir, relative)
	}
	return SourceDir + "/" + relative
}

// repositoryPath returns name relative to root, unless it is absolute and lies outside.
func repositoryPath(root, name string) (string, bool) {
	if !isAbsolute(name) {
		return path.Clean(filepath.ToSlash(name)), true
	}
	relative, err := filepath.Rel(root, name)
	return filepath.ToSlash(relative), err == nil && filepath.IsLocal(relative)
}

func isAbsolute(name string) bool { return filepath.IsAbs(name) || path.IsAbs(name) }

func joinPath(dir, name string) string {
	if isAbsolute(name) {
		return name
	}
	return filepath.Join(dir, name)
}

func inWorkspace(path string) bool { return strings.HasPrefix(path, WorkspaceDir) }
