package plan

import (
	"cmp"
	"path"
	"path/filepath"
	"strings"
)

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

// projectPath makes a path that the loader leaves as it is written start at the repository's root.
func (p *planner) projectPath(written string) string {
	dir, err := filepath.Rel(p.profile.Root, p.stack.project.WorkingDir)
	if err != nil {
		dir = p.stack.project.WorkingDir
	}
	return joinPath(dir, written)
}

func joinPath(dir, name string) string {
	if isAbsolute(name) {
		return name
	}
	return filepath.Join(dir, name)
}

func inWorkspace(path string) bool { return strings.HasPrefix(path, WorkspaceDir) }

// hostPath lowers a path that a container will mount, notes where it leads, and makes n wait for it.
func (p *planner) hostPath(n *node, at place, source string, writable bool) string {
	lowered := sandboxPath(p.profile.Root, source)
	if inWorkspace(lowered) {
		n.uses(workspaceID)
		if p.profile.Workspace.Strategy != "none" {
			p.note(Rewritten, at, ".%s is mounted from the workspace", strings.TrimPrefix(lowered, WorkspaceDir))
		}
		return lowered
	}
	shown := strings.TrimPrefix(lowered, SourceDir+"/")
	if runner := p.plan.Runner; shown != lowered && (runner.Host != "" || p.traits.OffHost && !runner.Provisional) {
		p.refuse(at, shown+" lies outside the repository, and only the repository is sent to "+cmp.Or(runner.Host, "the distro"),
			"move it into the repository, or run cuebox on a folder that holds both")
	}
	p.note(Outside, at, "%s is mounted from the host", shown)
	if writable && !strings.HasSuffix(lowered, ".sock") {
		p.warn(at, shown+" lies outside the repository, so what is written there outlasts the sandbox", "mount it read-only, or use a volume")
	}
	return lowered
}

// readPath lowers a path that is read for n and not mounted, and makes n wait for it.
func (p *planner) readPath(n *node, at place, name string) string {
	lowered := sandboxPath(p.profile.Root, name)
	if inWorkspace(lowered) {
		n.uses(workspaceID)
	} else {
		p.note(Outside, at, "%s is read from the host", strings.TrimPrefix(lowered, SourceDir+"/"))
	}
	return lowered
}

// relabels reports whether a bind's source is the sandbox's own, and so may be given an SELinux label.
func (p *planner) relabels(source string) bool {
	return inWorkspace(source) && p.profile.Workspace.Strategy != "none"
}
