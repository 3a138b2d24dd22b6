// Package rules holds the decisions that both the planner and the rest of the engine make, so that the two cannot disagree.
package rules

import (
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// Passes reports whether pass_env hands on the caller's variable of this name.
// PATH and HOME belong to the place where a step runs, which supplies its own.
func Passes(patterns []string, name string) bool {
	name = VariableKey(name)
	return name != "" && name != "PATH" && name != "HOME" && slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(VariableKey(pattern), name)
		return matched
	})
}

// VariableKey returns a variable's name in the form that this system compares.
func VariableKey(name string) string {
	if runtime.GOOS == "windows" {
		return strings.ToUpper(name)
	}
	return name
}

// Paths says which paths of the host a sandbox may use. All are absolute and slash-separated.
type Paths struct {
	Limits spec.Limits
	// Workspace is always allowed, unless it is empty.
	Workspace string
	// Real resolves links.
	Real func(string) string
}

// Allows reports whether a clean path leads to an allowed place.
func (p Paths) Allows(file string, writable bool) bool {
	roots := slices.Clone(p.Limits.AllowedWritePaths)
	if p.Workspace != "" {
		roots = append(roots, p.Workspace)
	}
	allowed := slices.Clone(roots)
	if !writable {
		allowed = append(allowed, p.Limits.AllowedReadPaths...)
	}
	// A listed path within a writable one is no root of its own: it may be the very link.
	for _, root := range roots {
		if file != root && pathutil.Within(file, root) {
			allowed = slices.DeleteFunc(allowed, func(other string) bool { return other != root && pathutil.Within(other, root) })
		}
	}
	target := p.Real(file)
	return slices.ContainsFunc(allowed, func(folder string) bool { return pathutil.Within(target, p.Real(folder)) })
}

// PathField names the constraint that would allow a path.
func PathField(writable bool) string {
	if writable {
		return "allowed_write_paths"
	}
	return "allowed_read_paths"
}

// Hosts returns the rules of a sandbox's gateways, or nil if it has none.
func Hosts(limits spec.Limits) *runners.HostRules {
	if limits.AllowedHosts == nil {
		return nil
	}
	hosts := &runners.HostRules{Allowed: limits.AllowedHosts, Audit: limits.AuditHosts}
	for _, ceiling := range limits.HostCeilings {
		hosts.Ceilings = append(hosts.Ceilings, ceiling)
	}
	return hosts
}

// SetCommand makes a step's container run args, if there are any. Unless the step keeps the entrypoint,
// they replace it: one that ignores its arguments would pass a step that never ran.
func SetCommand(container *runners.Container, args []string, keepEntrypoint bool) {
	switch {
	case len(args) == 0:
	case keepEntrypoint:
		container.Command = args
	default:
		container.Entrypoint, container.Command = args, []string{}
	}
}
