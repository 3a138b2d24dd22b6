package workspace

import (
	"context"
	"path"
	"path/filepath"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/workspace/ignore"
	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

// subfolder is the path from the root to the source, or ".".
func (r record) subfolder() string {
	rel, _ := relativeTo(r.Root, r.Source)
	return rel
}

// topFolder is the path from the root to the top, or ".".
func (r record) topFolder() string { return path.Join(r.subfolder(), r.Above) }

// fromRoot turns paths from the source into paths from the root.
func (r record) fromRoot(paths []string) []string {
	joined := make([]string, len(paths))
	for i, rel := range paths {
		joined[i] = path.Join(r.subfolder(), rel)
	}
	return joined
}

// fromSource is the reverse of fromRoot. A path above the source begins with "..".
func (r record) fromSource(paths []string) []string {
	short := make([]string, len(paths))
	for i, rel := range paths {
		rel, _ = filepath.Rel(r.subfolder(), rel) // both are relative
		short[i] = filepath.ToSlash(rel)
	}
	return short
}

// omits returns the test for paths from the root that belong in no workspace.
func (r record) omits(storeDir string) func(rel string, isDir bool) bool {
	state := stateWithin(r.Root, storeDir)
	// Each pattern holds below the folder that its leading ".." lead to.
	excluded := map[string][]string{}
	for _, pattern := range r.Exclude {
		base := r.subfolder()
		for strings.HasPrefix(pattern, "../") {
			base, pattern = path.Dir(base), pattern[len("../"):]
		}
		prefix := strings.TrimPrefix(base+"/", "./")
		excluded[prefix] = append(excluded[prefix], pattern)
	}
	return func(rel string, _ bool) bool {
		name := path.Base(rel)
		if strings.EqualFold(name, ".git") || strings.HasPrefix(name, stagePrefix) || rel == state {
			return true
		}
		for prefix, patterns := range excluded {
			if below, ok := strings.CutPrefix(rel, prefix); ok && matchesAny(patterns, below) {
				return true
			}
		}
		return false
	}
}

// stateWithin returns the path from root to the state folder, or failing that to the store, if it is below root.
func stateWithin(root, storeDir string) string {
	for _, dir := range []string{filepath.Dir(storeDir), storeDir} {
		if rel, ok := relativeTo(root, dir); ok && rel != "." {
			return rel
		}
	}
	return ""
}

// view is the part of the checkout that belongs in a workspace.
func (r record) view(storeDir string) mirror.Source {
	return mirror.Source{Dir: r.Root, Skip: r.omits(storeDir), Relink: func(rel, target string) string {
		copied, _ := relink(r.Root, rel, target)
		return copied
	}}
}

func (w *Workspace) view() mirror.Source { return w.record.view(w.store.dir) }

func (w *Workspace) ignoreRules(ctx context.Context) *ignore.Rules {
	var pinned string
	if w.record.Ref != "" {
		pinned = w.record.Commit
	}
	return ignore.Of(ctx, w.record.Root, pinned)
}

func withoutIgnored(source mirror.Source, rules *ignore.Rules) mirror.Source {
	skip, ignored := source.Skip, rules.In(source.Dir)
	source.Skip = func(rel string, isDir bool) bool { return skip(rel, isDir) || ignored(rel, isDir) }
	return source
}

func (w *Workspace) loadRules(ctx context.Context) {
	if w.rules == nil {
		w.rules = w.ignoreRules(ctx)
	}
}
