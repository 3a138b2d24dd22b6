// Package index looks things up in a plan.
package index

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// The ids of the operations of kind [plan.KindSeed].
const (
	FindSeed = string(plan.KindSeed) + ":find"
	SaveSeed = string(plan.KindSeed) + ":save"
)

// Plan is a plan with its operations indexed. Names are the plan's, symbols included.
type Plan struct {
	*plan.Plan
	byKind     map[plan.Kind][]plan.Operation
	containers map[string]runners.Container
	logs       map[string]string
}

// New indexes p, whose operations must not change afterwards.
func New(p *plan.Plan) *Plan {
	x := &Plan{Plan: p, byKind: map[plan.Kind][]plan.Operation{}, containers: map[string]runners.Container{}}
	for _, op := range p.Operations {
		x.byKind[op.Kind] = append(x.byKind[op.Kind], op)
		if op.Kind == plan.KindCreate {
			x.containers[op.Create.Container.Name] = op.Create.Container
		}
	}
	x.logs = logNames(slices.Concat(x.Of(plan.KindStep), p.Operations))
	return x
}

// Of returns the operations of one kind, in the plan's order.
func (x *Plan) Of(kind plan.Kind) []plan.Operation { return x.byKind[kind] }

// Has reports whether there is an operation of any of these kinds.
func (x *Plan) Has(kinds ...plan.Kind) bool {
	return slices.ContainsFunc(kinds, func(kind plan.Kind) bool { return len(x.byKind[kind]) > 0 })
}

// NeedsContainers reports whether the plan cannot be carried out without them.
func (x *Plan) NeedsContainers() bool { return x.Has(plan.KindCreate, plan.KindPull, plan.KindBuild) }

// Seed returns nil if the profile has no provision.seeded.
func (x *Plan) Seed() *plan.Seed {
	for _, op := range x.Of(plan.KindSeed) {
		if op.ID == FindSeed {
			return op.Seed
		}
	}
	return nil
}

// InWorkspace reports whether a slash-separated path from the plan's folder lies in the workspace.
func (x *Plan) InWorkspace(relative string) bool { return spec.Workspace(x.Workspace).Holds(relative) }

// Container returns a service's container, or the zero value.
func (x *Plan) Container(name string) runners.Container { return x.containers[name] }

// Services names the services, and their further replicas.
func (x *Plan) Services() (names []string) {
	for _, op := range x.Of(plan.KindStart) {
		names = append(names, op.Name)
	}
	return names
}

// ContainerOf returns the name of the container of one of the services.
func (x *Plan) ContainerOf(service string) (string, bool) {
	if i := slices.Index(x.Services(), service); i >= 0 {
		return x.Of(plan.KindStart)[i].Start.Container, true
	}
	return "", false
}

// Volume returns the volume of this name, or nil.
func (x *Plan) Volume(name string) *plan.Volume {
	for _, op := range x.Of(plan.KindVolume) {
		if op.Volume.Name == name {
			return op.Volume
		}
	}
	return nil
}

// Images returns the images that the containers are made from.
func (x *Plan) Images() (images []string) {
	for _, op := range x.Operations {
		switch op.Kind {
		case plan.KindPull:
			images = append(images, op.Pull.Image)
		case plan.KindBuild:
			images = append(images, op.Build.Tag)
		}
	}
	return slices.Compact(images)
}

// ProcessVariable returns the CUEBOX_ADDR_* variable of a process, or nothing if there is no such process.
func (x *Plan) ProcessVariable(process string) string {
	for _, address := range x.Addresses {
		if address.Owner == process && address.Container == "" {
			return address.Variable
		}
	}
	return ""
}

// StepSecrets returns the secrets that steps and processes are given.
func (x *Plan) StepSecrets() (secrets []spec.Secret) {
	for _, secret := range x.Secrets {
		if !secret.Private {
			secrets = append(secrets, spec.Secret{Name: secret.Name, Env: secret.Env, File: secret.File})
		}
	}
	return secrets
}

// LogName returns the name of the file that an operation's output goes to.
func (x *Plan) LogName(id string) string { return x.logs[id] }

// logNames gives each operation a name of its own, even where case does not count. Earlier ones get the plainer names.
func logNames(operations []plan.Operation) map[string]string {
	names, taken := map[string]string{}, map[string]bool{}
	plain := strings.NewReplacer(":", "-", "/", "_", `\`, "_")
	for _, op := range operations {
		base := plain.Replace(strings.TrimPrefix(op.ID, "step:"))
		for n, name := 2, base; names[op.ID] == ""; n, name = n+1, fmt.Sprintf("%s~%d", base, n) {
			if key := strings.ToLower(name); !taken[key] {
				names[op.ID], taken[key] = name+".log", true
			}
		}
	}
	return names
}

// Describe names an operation in a message.
func Describe(op plan.Operation) string {
	if op.Kind == plan.KindStep && op.Stage != plan.Validate {
		return string(op.Stage) + " step " + op.Name
	}
	return strings.TrimSpace(string(op.Kind) + " " + op.Name)
}

// ID returns the id of the operation with this kind and name.
func ID(kind plan.Kind, name string) string { return string(kind) + ":" + name }

// Contains reports whether one of the operations has this id.
func Contains(operations []plan.Operation, id string) bool {
	return slices.ContainsFunc(operations, func(op plan.Operation) bool { return op.ID == id })
}

// InStage returns the operations of one stage.
func InStage(operations []plan.Operation, stage plan.Stage) []plan.Operation {
	return slices.DeleteFunc(slices.Clone(operations), func(op plan.Operation) bool { return op.Stage != stage })
}

// Locator returns where a plan's sandbox is to live.
func Locator(r plan.Runner) runners.Locator {
	return runners.Locator{Host: r.Host, Distro: r.Distro, User: r.User, Cluster: r.Cluster}
}
