package redo

import (
	"bytes"
	"encoding/json"
	"path"
	"path/filepath"
	"slices"

	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/spec"
)

// CanBecome reports whether redoing operations can turn a sandbox of one plan into one of the next.
func CanBecome(p, next *plan.Plan) bool {
	// What a provision step has done cannot be taken back.
	dropsStep := slices.ContainsFunc(p.Operations, func(was plan.Operation) bool {
		return was.Step != nil && was.Stage == plan.Provision &&
			!slices.ContainsFunc(next.Operations, func(op plan.Operation) bool { return op.ID == was.ID && op.Stage == was.Stage })
	})
	// A sandbox takes these from its plan once, at its beginning.
	samePlace := p.Profile == next.Profile && p.Dir == next.Dir && p.Runner.Name == next.Runner.Name && index.Locator(p.Runner) == index.Locator(next.Runner)
	return !dropsStep && samePlace && storedAlike(p.Workspace, next.Workspace) && storedAlike(p.Limits, next.Limits)
}

// storedAlike compares parts of two plans, of which one may have been through JSON.
func storedAlike[Part plan.Workspace | spec.Limits](a, b Part) bool {
	first, _ := json.Marshal(a)
	second, _ := json.Marshal(b)
	return bytes.Equal(first, second)
}

// PlanFiles returns the files that a plan is read from.
func PlanFiles(p *plan.Plan) []string {
	files := append([]string{".env", spec.LockFile}, p.Watch.Files...)
	for _, secret := range p.Secrets {
		if secret.File != "" && !filepath.IsAbs(secret.File) {
			files = append(files, path.Clean(secret.File))
		}
	}
	return files
}

// Merge returns the paths of both lists, sorted and each once.
func Merge(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}
