package redo

import (
	"slices"

	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/engine/plan"
)

// lookup is a plan, up to its teardown, arranged for looking things up.
type lookup struct {
	plan *plan.Plan
	// operations has each after all that it waits for.
	operations []*plan.Operation
	byID       map[string]*plan.Operation
	dependants map[string][]*plan.Operation
	// services has those that start with the stack by name, and inside by container.
	services, inside map[string]*service
}

// service gathers the operations of all replicas of a service.
type service struct {
	name            string
	creates, starts []*plan.Operation
	binds           []Bind
	// live is set if it reloads its mounted files itself.
	live bool
	// restartable is set if stopping and starting it is as good as making it anew.
	restartable bool
}

func newLookup(p *plan.Plan) *lookup {
	x := &lookup{
		plan: p, byID: map[string]*plan.Operation{}, dependants: map[string][]*plan.Operation{},
		services: map[string]*service{}, inside: map[string]*service{},
	}
	for i := range p.Operations {
		if op := &p.Operations[i]; op.Stage != plan.Teardown {
			x.add(op)
		}
	}
	for _, s := range x.services {
		s.restartable = x.survivesRestart(s)
	}
	return x
}

func (x *lookup) add(op *plan.Operation) {
	x.operations, x.byID[op.ID] = append(x.operations, op), op
	for _, need := range op.Needs {
		x.dependants[need] = append(x.dependants[need], op)
	}
	switch s := x.serviceOf(op); {
	case op.Create != nil:
		if name := op.Create.Service; s == nil {
			s = &service{name: name, binds: Binds(x.plan, op.Create.Container), live: slices.Contains(x.plan.Watch.Live, name)}
		}
		s.creates = append(s.creates, op)
		x.services[s.name], x.inside[op.Create.Container.Name] = s, s
	case op.Start != nil:
		s.starts = append(s.starts, op)
		for _, hook := range op.Start.Before {
			s.binds = append(s.binds, Binds(x.plan, hook.Container)...)
		}
	}
}

// survivesRestart is false for a service whose old output would satisfy its probe,
// and for one that provision steps fill and that has no volume to remember it in.
func (x *lookup) survivesRestart(s *service) bool {
	for _, ready := range x.named(s.name, plan.KindReady) {
		seeded := slices.ContainsFunc(x.dependants[ready.ID], func(op *plan.Operation) bool { return op.Step != nil })
		if probe := ready.Ready.Probe; probe != nil && probe.Log != "" || seeded && !slices.ContainsFunc(s.creates[0].Create.Container.Mounts, isNamedVolume) {
			return false
		}
	}
	return true
}

// serviceOf returns the service that an operation creates or starts, or nil.
func (x *lookup) serviceOf(op *plan.Operation) *service {
	switch {
	case op.Create != nil:
		return x.services[op.Create.Service]
	case op.Start != nil:
		return x.services[op.Start.Service]
	}
	return nil
}

// named returns the operations of these kinds that have this name.
func (x *lookup) named(name string, kinds ...plan.Kind) []*plan.Operation {
	var found []*plan.Operation
	for _, kind := range kinds {
		if op := x.byID[index.ID(kind, name)]; op != nil {
			found = append(found, op)
		}
	}
	return found
}

// suppliers returns the operations of one kind that a service's containers are made from.
func (x *lookup) suppliers(s *service, kind plan.Kind) []*plan.Operation {
	var found []*plan.Operation
	for _, id := range s.creates[0].Needs {
		if op := x.byID[id]; op.Kind == kind {
			found = append(found, op)
		}
	}
	return found
}
