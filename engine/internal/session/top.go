package session

import (
	"path"
	"path/filepath"
	"strings"
)

// With workspace.root, the sandbox is given a folder above the one in which its steps start.

// Top returns the path of that folder on the sandbox's machine. It is empty before the first push.
func (f *Files) Top() string { return f.onMachine(f.handle.Record().Workspace, f.above) }

func (f *Files) onMachine(dir, rel string) string {
	switch {
	case f.above == "" || dir == "":
		return dir
	case f.sandbox.Capabilities().Host.Remote:
		return path.Join(dir, rel)
	}
	return filepath.Join(dir, filepath.FromSlash(rel))
}

// fromDir is the reverse of the local copy's FromTop, for a path that lies in the steps' folder.
func (f *Files) fromDir(name string) (string, bool) {
	way := f.local.FromTop(".")
	if way == "." {
		return name, true
	}
	rest, ok := strings.CutPrefix(name+"/", way+"/")
	return path.Clean(rest), ok
}

// wantedFromTop turns a test for paths from the steps' folder into one for paths from the top. The folders on the way pass it.
func (f *Files) wantedFromTop(wanted func(name string, isDir bool) bool) func(name string, isDir bool) bool {
	return func(name string, isDir bool) bool {
		if rel, ok := f.fromDir(name); ok {
			return wanted(rel, isDir)
		}
		return name == "." || strings.HasPrefix(f.local.FromTop("."), name+"/")
	}
}
