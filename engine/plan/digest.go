package plan

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/cuebox/cuebox/spec"
)

// seal fills in the digests.
func (p *Plan) seal() {
	// Private secrets are left out: adding one for a service changes no step.
	secrets := slices.DeleteFunc(append([]Secret{}, p.Secrets...), func(s Secret) bool { return s.Private })
	environment := digest(Plan{Env: p.Env, PassEnv: p.PassEnv, Secrets: secrets, Limits: p.Limits, Localhost: p.Localhost})
	for i := range p.Operations {
		op := &p.Operations[i]
		inputs := struct {
			Operation
			// Shared covers what the operation takes from the rest of the plan.
			Shared string
		}{Operation: op.meaning()}
		inputs.Needs, inputs.After = nil, nil
		switch {
		case op.command() != nil:
			inputs.Shared = environment
		case op.Kind == KindBuild && len(p.Pins) > 0:
			inputs.Shared = digest(p.Pins)
		case op.Kind == KindWorkspace:
			inputs.Shared = digest(p.Workspace)
		}
		op.Digest = digest(inputs)
	}
	p.Digest = digest(p.meaning())
}

// meaning is what a plan's digest covers, and what [Diff] compares.
type meaning struct {
	Settings   Plan
	Operations map[string]Operation
}

// meaning takes away what only explains the plan, or depends on where and how it is run.
// Whatever else a plan holds counts.
func (p *Plan) meaning() meaning {
	m := meaning{Settings: *p, Operations: make(map[string]Operation, len(p.Operations))}
	s := &m.Settings
	s.Digest, s.Profile, s.Dir, s.Runner = "", "", "", Runner{Preferred: p.Runner.Preferred}
	s.Operations, s.Watch.Files, s.Variables, s.Notes, s.Warnings, s.Holds = nil, nil, nil, nil, nil, nil
	s.Seeded = nil
	s.ComposeEnv, s.ComposeOverride = nil, "" // they tell where the model is written, and the operations hold the model
	for _, op := range p.Operations {
		if slices.Contains(op.After, string(KindStop)) {
			op.After = m.Operations[string(KindStop)].After
		}
		m.Operations[op.ID] = op.meaning()
	}
	delete(m.Operations, string(KindStop)) // it follows from the removal's grace and the hooks
	return m
}

func (op *Operation) meaning() Operation {
	m := *op
	m.Cause, m.Pos, m.Digest = "", spec.Position{}, ""
	if m.Network != nil {
		m.Network = new(*m.Network)
		m.Network.NoGateway = false // it follows from the limits
	}
	switch {
	case m.command() == nil:
		return m
	case m.Step != nil:
		m.Step = new(*m.Step)
		m.Step.SkipsEntrypoint = false // it only explains a failure
		if m.Step.OneOff != nil && len(m.Step.Args) > 0 {
			m.Step.OneOff = new(*m.Step.OneOff)
			if container := &m.Step.OneOff.Container; m.Step.Entrypoint {
				container.Command = nil
			} else {
				container.Entrypoint = nil
			}
		}
	case m.Process != nil:
		m.Process = new(*m.Process)
	default:
		m.Ready = new(*m.Ready)
		m.Ready.Probe = new(*m.Ready.Probe)
		m.Ready.Probe.Run = new(*m.Ready.Probe.Run)
	}
	m.command().Args = nil // they follow from Text, Shell and the host
	return m
}

func digest(value any) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(encode(value))) }

// encode is for parts of a plan. Only a number that is not finite could fail, and [New] refuses a plan with one.
func encode(value any) []byte {
	data, _ := json.Marshal(value)
	return data
}
