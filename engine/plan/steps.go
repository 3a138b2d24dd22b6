package plan

import (
	"slices"

	"github.com/cuebox/cuebox/spec"
)

func allSteps(profile *spec.Profile) []spec.Step {
	return slices.Concat(profile.Provision.Steps, profile.Validate.Steps, profile.Teardown.Steps)
}

var (
	writtenOrder = reason{"steps run in written order", "reorder the steps or set parallel: true"}
	statedNeed   = reason{"its needs say so", "drop a need"}
	earlyStep    = reason{"a step that waits for no service runs before them", "give the early step needs: []"}
	wholeStack   = reason{"a step with an image and no needs waits for everything", "list what the step needs, or write needs: []"}
)

// inRunningOrder keeps the written order, except that a step goes ahead of those that need it.
func inRunningOrder(steps []spec.Step) []spec.Step {
	pending := make(map[string]spec.Step, len(steps))
	for _, step := range steps {
		pending[step.Name] = step
	}
	ordered := make([]spec.Step, 0, len(steps))
	var take func(name string)
	take = func(name string) {
		if step, ok := pending[name]; ok {
			delete(pending, name)
			for _, need := range step.Needs {
				take(need)
			}
			ordered = append(ordered, step)
		}
	}
	for _, step := range steps {
		take(step.Name)
	}
	return ordered
}

// provisionStep is a provision step with its place relative to the stack.
type provisionStep struct {
	spec.Step
	when string
}

// orderProvision finds the steps that run before the stack. A step that comes after
// one which waits for the stack cannot be among them.
func (p *planner) orderProvision() []provisionStep {
	var (
		steps    []provisionStep
		late     = map[string]bool{}
		serial   = !p.profile.Provision.Parallel
		previous string
	)
	waitsForStack := func(need string) bool { return !p.isStep[need] || late[need] }
	for _, step := range inRunningOrder(p.profile.Provision.Steps) {
		var when string
		switch {
		case step.Service != "" || slices.ContainsFunc(step.Needs, waitsForStack):
			late[step.Name] = true
		case step.Image != "" && (step.Needs == nil || p.stack.builderOf(step.Image) != nil):
			late[step.Name] = true
		case serial && late[previous]:
			late[step.Name], when = true, ", once "+previous+" has run"
		case step.Image != "" || step.Needs != nil && len(step.Needs) == 0:
			when = ", beside builds and services"
		default:
			when = ", before anything is built or started"
			if serial {
				p.early = nil // this one waits for them
			}
			p.early = append(p.early, operationID(KindStep, step.Name))
		}
		steps, previous = append(steps, provisionStep{step, when}), step.Name
	}
	return steps
}

func (p *planner) addProvisionSteps(steps []provisionStep) {
	var previous *node
	for _, step := range steps {
		n := p.addStep(Provision, step.Step)
		n.Cause += step.when
		if previous != nil && !p.profile.Provision.Parallel {
			n.needs(writtenOrder, previous.ID)
		}
		if step.Image != "" && step.Needs == nil {
			p.awaitAll(n, wholeStack, p.readinessNames())
		}
		previous = n
	}
}

// addSteps adds a stage in which a failure skips only the steps that need the failed one.
func (p *planner) addSteps(stage Stage, steps spec.Stage) (ids []string) {
	for _, step := range inRunningOrder(steps.Steps) {
		n := p.addStep(stage, step)
		if len(ids) > 0 && !steps.Parallel {
			n.follows(writtenOrder, ids[len(ids)-1])
		}
		ids = append(ids, n.ID)
	}
	return ids
}

func (p *planner) addStep(stage Stage, step spec.Step) *node {
	at := p.place(step.Pos, string(stage)+".steps."+step.Name)
	if step.Service == "" && step.Image == "" && movesSteps(p.profile, p.traits) {
		step.Image = p.profile.Image
	}
	lowered := &Step{
		Command: p.command(at, step.Run, step.Service == "" && step.Image == ""),
		Timeout: step.Timeout, Retries: step.Retries, Sources: step.Sources,
	}
	lowered.Env, lowered.Dir = assignments(step.Env), step.Dir
	n := p.graph.add(Operation{Stage: stage, Kind: KindStep, Name: step.Name, Step: lowered}, at)
	switch {
	case step.Image != "":
		n.Cause = "a step in the image " + step.Image
		p.runInImage(n, step.Image)
	case step.Fresh:
		n.Cause = "a step in a fresh container of " + step.Service
		p.runFresh(n, step.Service)
	case step.Service != "":
		n.Cause = "a step in the service " + step.Service
		lowered.Container = p.runningContainer(at, step.Service)
		n.needs(reason{"it runs there", "run the step elsewhere"}, operationID(KindReady, step.Service))
	default:
		n.Cause = "a step on the host"
		n.uses(workspaceID)
	}
	p.addNeeds(n, step.Needs)
	return n
}

// addNeeds makes n wait for the steps, services and processes that it names.
func (p *planner) addNeeds(n *node, names []string) {
	for _, name := range names {
		if p.isStep[name] {
			n.needs(statedNeed, operationID(KindStep, name))
			continue
		}
		if p.stack.services[name] != nil {
			p.runningContainer(n.at, name)
		}
		n.needs(statedNeed, operationID(KindReady, name))
	}
}

func (p *planner) addTeardown() {
	teardown, at := p.profile.Teardown, p.place(spec.Position{}, "teardown")
	before := p.addSteps(Teardown, teardown.Stage)
	if len(teardown.Artifacts) > 0 {
		n := p.graph.add(Operation{Stage: Teardown, Kind: KindArtifacts, Cause: "saved whatever the verdict", Artifacts: teardown.Artifacts}, at)
		n.follows(reason{}, before...)
		before = []string{n.ID}
	}
	remove := Operation{Stage: Teardown, Kind: KindRemove, Cause: "all that the sandbox owns, unless it is kept", Remove: &Remove{Grace: teardown.Grace}}
	p.graph.add(remove, at).follows(reason{}, before...)
}
