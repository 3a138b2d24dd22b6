package seed

import (
	"slices"

	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/engine/internal/saved"
	"github.com/cuebox/cuebox/engine/plan"
)

// before returns all that the operations chosen by isLast wait for, directly or not, in the plan's order.
func before(p *index.Plan, isLast func(plan.Operation) bool) (found []plan.Operation) {
	awaited := map[string]bool{}
	for _, op := range slices.Backward(p.Operations) {
		if awaited[op.ID] {
			found = append(found, op)
		}
		if awaited[op.ID] || isLast(op) {
			for _, id := range slices.Concat(op.Needs, op.After) {
				awaited[id] = true
			}
		}
	}
	slices.Reverse(found)
	return found
}

// Makers returns the operations that come before the data is saved.
func Makers(p *index.Plan) []plan.Operation {
	return before(p, func(op plan.Operation) bool { return op.ID == index.SaveSeed })
}

// seededCreates returns the operations that create the seeded services' containers.
func seededCreates(p *index.Plan) []plan.Operation {
	services := p.Seed().Services
	return slices.DeleteFunc(slices.Clone(p.Of(plan.KindCreate)), func(op plan.Operation) bool { return !slices.Contains(services, op.Create.Service) })
}

// volumes returns the planned names of those that are saved.
func volumes(p *index.Plan) (names []string) {
	for _, op := range saved.VolumesOf(p, seededCreates(p)) {
		names = append(names, op.Volume.Name)
	}
	return names
}

// HoldsData returns a test for the operations whose containers have the seeded data.
func HoldsData(p *index.Plan) func(plan.Operation) bool {
	services, names := p.Seed().Services, volumes(p)
	return func(op plan.Operation) bool {
		return op.Create != nil && slices.Contains(services, op.Create.Service) || slices.ContainsFunc(op.Creates(), func(create *plan.Create) bool {
			return slices.ContainsFunc(names, func(name string) bool { return saved.Mounts(create.Container, name) })
		})
	}
}

// Dependants returns, in the plan's order, the provisioning that must be done again once the operations
// chosen by isLost have lost their work. A service that is started again gets a new container too.
func Dependants(p *index.Plan, isLost func(plan.Operation) bool) []plan.Operation {
	lost := map[string]bool{}
	for count := -1; count != len(lost); {
		count = len(lost)
		for _, op := range p.Operations {
			redoable := op.Create != nil || op.Start != nil || op.Ready != nil || op.Process != nil || op.Step != nil
			if op.Stage != plan.Provision || !redoable || !isLost(op) && !slices.ContainsFunc(op.Needs, func(id string) bool { return lost[id] }) {
				continue
			}
			if lost[op.ID] = true; op.Start != nil {
				lost[index.ID(plan.KindCreate, op.Name)] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(p.Operations), func(op plan.Operation) bool { return !lost[op.ID] })
}
