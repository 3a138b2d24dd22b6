package plan

import (
	"path"
	"path/filepath"
	"strings"
)

// sandboxPath turns a path of the project, absolute or relative to root, into one
// that does not depend on where the repository lies.
//
// The loader has made relative paths absolute. One that leaves the repository is known
// by sharing a folder with it, and keeps leading to the neighbour of the real checkout.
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

// repositoryPath returns name relative to root, unless all that they share is the top of the file system.
func repositoryPath(root, name string) (string, bool) {
	if !filepath.IsAbs(name) && !path.IsAbs(name) {
		return path.Clean(filepath.ToSlash(name)), true
	}
	relative, err := filepath.Rel(root, name)
	if err != nil {
		return "", false
	}
	relative = filepath.ToSlash(relative)
	shared := root
	for element := range strings.SplitSeq(relative, "/") {
		if element == ".." {
			shared = filepath.Dir(shared)
		}
	}
	return relative, shared == root || shared != filepath.Dir(shared)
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
	p.note(Outside, at, "%s is mounted from the host", shown)
	if writable && !strings.HasSuffix(lowered, ".sock") {
		p.warn(at, shown+" lies outside the repository, so what is written there outlasts the sandbox", "mount it read-only, or use a volume")
	}
	return lowered
}

// relabels reports whether a bind's source is the sandbox's own, and so may be given an SELinux label.
func (p *planner) relabels(source string) bool {
	return inWorkspace(source) && p.profile.Workspace.Strategy != "none"
}
