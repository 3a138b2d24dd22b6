// Package workspace gives each sandbox its own view of a repository, and carries changes back.
// The user's work is never lost, and their checkout is never left half-changed.
package workspace

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/cuebox/cuebox/engine/internal/pathutil"
)

// The strategies.
const (
	CopyOnWrite = "copy_on_write"
	GitWorktree = "git_worktree"
	None        = "none"
)

// Options say what a workspace holds and what it will be used for.
type Options struct {
	Strategy string   `json:"strategy"` // CopyOnWrite if empty
	Source   string   `json:"source"`
	Above    string   `json:"above,omitempty"` // the way up from the source to the folder that is held, as in "../.."
	Ref      string   `json:"ref,omitempty"`
	Exclude  []string `json:"exclude,omitempty"` // doublestar patterns, from the source
	Cache    []string `json:"cache,omitempty"`   // folders that carry over between runs
	// Track preserves the state at creation, which Diff, Apply and Rollback need.
	Track bool `json:"track,omitempty"`
	// Shared says that containers may write to the workspace as other users.
	Shared bool `json:"shared,omitempty"`
	// Watch allows Sync and Checkpoint. It reads every file at creation, to know one that is saved unchanged.
	Watch bool `json:"watch,omitempty"`
}

// Validate reports why no workspace could be made with these options. It creates nothing.
func Validate(ctx context.Context, options Options) error {
	_, _, err := prepare(ctx, options)
	return err
}

// prepare checks the options, normalises them, and looks at the source.
func prepare(ctx context.Context, options Options) (Options, strategy, error) {
	if options.Strategy == "" {
		options.Strategy = CopyOnWrite
	}
	if options.Ref != "" && options.Strategy != GitWorktree {
		return options, nil, fmt.Errorf("workspace.ref needs the strategy %s, not %s", GitWorktree, options.Strategy)
	}
	if options.Ref != "" && options.Watch {
		return options, nil, ErrPinned
	}
	options.Source = pathutil.Resolve(options.Source)
	if info, err := os.Stat(options.Source); err != nil {
		return options, nil, fmt.Errorf("the workspace's source: %w", err)
	} else if !info.IsDir() {
		return options, nil, fmt.Errorf("the workspace's source %s is not a folder", options.Source)
	}
	var err error
	if options.Exclude, err = options.cleanPatterns(options.Exclude); err != nil {
		return options, nil, fmt.Errorf("workspace.exclude: %w", err)
	}
	if options.Cache, err = options.cleanPaths(options.Cache); err != nil {
		return options, nil, fmt.Errorf("workspace.cache: %w", err)
	}
	strategy, err := newStrategy(ctx, options)
	return options, strategy, err
}

// top returns the folder that holds all that the sandbox is given.
func (o Options) top() string { return filepath.Join(o.Source, filepath.FromSlash(o.Above)) }

// holds reports whether a slash-separated path from the source lies below the top.
func (o Options) holds(rel string) bool {
	way, _ := relativeTo(o.top(), o.Source)
	return !path.IsAbs(rel) && filepath.IsLocal(filepath.Join(way, filepath.FromSlash(rel)))
}

func (o Options) cleanPaths(paths []string) ([]string, error) {
	var clean []string
	for _, rel := range paths {
		if rel == "" || filepath.IsAbs(rel) || !o.holds(rel) {
			return nil, fmt.Errorf("%q is not inside the repository; give a path from its root", rel)
		}
		clean = append(clean, path.Clean(filepath.ToSlash(rel)))
	}
	return clean, nil
}

func (o Options) cleanPatterns(patterns []string) ([]string, error) {
	var clean []string
	for _, pattern := range patterns {
		tidy := path.Clean(pattern)
		if path.IsAbs(tidy) || strings.HasPrefix(tidy+"/", "../") && !o.holds(tidy) {
			return nil, fmt.Errorf("%q is not inside the repository; give a pattern from its root", pattern)
		}
		if !doublestar.ValidatePattern(tidy) {
			return nil, fmt.Errorf("%q is not a valid pattern; close each [ and {, or escape it with \\", pattern)
		}
		clean = append(clean, tidy)
	}
	return clean, nil
}

func matchesAny(patterns []string, rel string) bool {
	for _, pattern := range patterns {
		if doublestar.MatchUnvalidated(pattern, rel) {
			return true
		}
	}
	return false
}

// relativeTo returns the slash-separated path from dir to file, if file is dir or lies below it.
func relativeTo(dir, file string) (string, bool) {
	rel, err := filepath.Rel(dir, file)
	return filepath.ToSlash(rel), err == nil && filepath.IsLocal(rel)
}
