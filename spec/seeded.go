package spec

import (
	"fmt"
	"slices"

	"github.com/cuebox/cuebox/spec/internal/tree"
)

// Seeded asks for the data that provisioning leaves in services to be saved, and for later sandboxes to start from it.
type Seeded struct {
	Pos      Position
	Services []string
	// By holds the jobs and provision steps whose work the data is.
	By []string
	// Sources holds globs of the files that they depend on. If it is empty, all that they could read counts.
	Sources []string
}

func (n *namespace) checkSeeded() {
	const field = "provision.seeded"
	for _, step := range n.steps() {
		if reset := step.Get("reset"); reset.True() && stages[step.stage] != "validate" {
			n.report(reset, step.field+".reset", "only a validate step can start from the seeded data", "remove reset")
		}
	}
	seeded := n.tree.Get("provision", "seeded")
	if !seeded.Is(tree.Map) {
		return
	}
	services := seeded.Get("services")
	if services.Is(tree.List) && len(services.Children) == 0 {
		n.report(services, field+".services", "the list names no service", "name those whose volumes are to be saved")
	}
	n.profile.Provision.Seeded.Pos = seeded.Pos
	for _, name := range services.Strings() {
		if n.lookup(name, field+".services", roleService) {
			n.checkStarted(name, field+".services")
		}
		if known := &n.profile.Provision.Seeded.Services; !slices.Contains(*known, name.Text) {
			*known = append(*known, name.Text)
		}
	}
	for _, name := range seeded.Get("by").Strings() {
		if !n.lookup(name, field+".by", roleStep, roleService, roleProcess) {
			continue
		}
		n.checkStarted(name, field+".by")
		if by := n.members[name.Text]; by.role == roleStep && stages[by.stage] != "provision" {
			n.report(name, field+".by", fmt.Sprintf("%q is a %s step, and the data is saved before those", name.Text, stages[by.stage]), "move it to provision.steps")
		}
	}
}
