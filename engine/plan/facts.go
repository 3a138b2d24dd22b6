package plan

import (
	"slices"

	"github.com/cuebox/cuebox/runners"
)

// Request is what the caller asks for beyond the profile.
type Request struct {
	// Runner, if set, is the only runner that may be taken.
	Runner string
	// Host, if set, is the machine to run on in place of the profile's.
	Host string
	// Keep leaves the sandbox running, whatever the profile's cleanup says.
	Keep bool
	// ProvisionOnly leaves out the validate steps, and implies Keep.
	ProvisionOnly bool
	// Only, if set, leaves out the other validate steps.
	Only *Only
	// AuditHosts has the engine's plan let through every outside name that the policies allow, whatever the profile lists.
	AuditHosts bool
}

// Only narrows a run to some validate steps, and those that they need.
type Only struct {
	Steps []string
	// Arguments go to each of Steps, in place of its test files.
	Arguments []string
}

// Facts is what was observed before planning.
//
// Deprecated: It is exported for the engine, which gathers it.
type Facts struct {
	// Known holds the runners that exist, in order of preference. Empty means those of the first release.
	Known []runners.Traits
	// Runners holds the candidates that were tried.
	Runners []RunnerFacts
	// CallerVariables holds the names of the caller's environment variables.
	CallerVariables []string
	// Reflinks tells whether the workspace can be cloned rather than copied.
	Reflinks bool
	// RealPath resolves the links in an absolute path. Without it paths are taken as they are written.
	RealPath func(string) string
}

// RunnerFacts is what is known of one runner.
type RunnerFacts struct {
	Name string
	// Unavailable is nil if the runner answered.
	Unavailable *runners.UnavailableError
	// Host describes the machine on which the runner would start processes.
	Host runners.HostInfo
	// Engine is nil for a runner without containers.
	Engine *runners.EngineInfo
	// Refuser is nil for a runner that does all that Docker does.
	Refuser runners.Refuser
	// Confinement is asked for only if the profile has limits that need it.
	Confinement runners.ConfinementSupport
}

func (r RunnerFacts) inCluster() bool { return valueOf(r.Engine).Place != "" }

func (f Facts) runner(name string) RunnerFacts {
	if i := slices.IndexFunc(f.Runners, func(r RunnerFacts) bool { return r.Name == name }); i >= 0 {
		return f.Runners[i]
	}
	return RunnerFacts{Name: name, Unavailable: &runners.UnavailableError{Reason: "it was not tried"}}
}

func (f Facts) tried(name string) bool {
	return slices.ContainsFunc(f.Runners, func(r RunnerFacts) bool { return r.Name == name })
}
