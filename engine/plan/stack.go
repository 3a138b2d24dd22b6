package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/cuebox/cuebox/engine/plan/internal/keys"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// stack is the Compose project, with what the profile makes of it. It is empty if there is none.
type stack struct {
	project   *types.Project
	positions map[string]spec.Position
	ephemeral bool
	services  map[string]*service
	// all holds the services by name; used, those that are started or that a fresh step runs.
	all, used []*service
	// builders maps the full name of an image to the service that builds it.
	builders map[string]*service
}

type service struct {
	types.ServiceConfig
	// cause says why the service is part of the stack; it is empty if it is not.
	cause string
	// started is set if it has containers of its own.
	started bool
	// named is set if the profile itself asks for its containers.
	named, fresh bool
	dependants   []dependant
	ports        []runners.Port
	// hostPorts maps the TCP host ports of the file to the container's.
	hostPorts map[int]int
}

type dependant struct {
	name string
	types.ServiceDependency
}

// optional reports whether only `required: false` asks for the service.
func (s *service) optional() bool {
	return !s.named && len(s.dependants) > 0 && !slices.ContainsFunc(s.dependants, func(d dependant) bool { return d.Required })
}

// awaitedAs returns the services that wait for a condition of s.
func (s *service) awaitedAs(condition string) []string {
	var names []string
	for _, d := range s.dependants {
		if d.Condition == condition {
			names = append(names, d.name)
		}
	}
	return names
}

// at locates a key of the project, such as "services", "web", "ports".
func (s *stack) at(section, name string, key ...string) place {
	owner := section + "." + name
	at := place{pos: s.positions[owner], field: strings.Join(append([]string{owner}, key...), ".")}
	if len(key) > 0 {
		top, _, _ := strings.Cut(key[0], ".")
		if pos, ok := s.positions[owner+"."+top]; ok {
			at.pos = pos
		}
	}
	return at
}

func (p *planner) serviceKey(s *service, key ...string) place {
	return p.stack.at("services", s.Name, key...)
}

// selectServices decides which services are started, and which only lend themselves to fresh steps.
func (p *planner) selectServices() {
	compose := p.profile.Provision.Compose
	if compose == nil {
		p.stack.project = &types.Project{}
		return
	}
	p.stack = stack{project: compose.Project, positions: compose.Positions, ephemeral: compose.Ports == "ephemeral" || p.plan.Limits.Offline(), services: map[string]*service{}}
	for _, name := range sortedKeys(compose.Project.Services) {
		s := &service{ServiceConfig: compose.Project.Services[name]}
		p.stack.services[name], p.stack.all = s, append(p.stack.all, s)
	}
	if len(p.stack.all) == 0 {
		at := p.place(p.profile.Pos, "provision.compose")
		at.pos.Line = max(at.pos.Line, 1) // a Compose file that is the spec has no profile to point at
		p.refuse(at, "no service is enabled", "name a Compose profile under provision.compose.profiles, or in COMPOSE_PROFILES")
	}
	p.stack.indexBuilders()
	p.markNamedServices(compose.Up)

	var roots []*service
	for _, s := range p.stack.all {
		switch {
		case slices.Contains(compose.Up, s.Name):
			s.include("named in up")
		case len(compose.Up) == 0 && (s.named || !s.fresh):
			s.include("a service of the stack")
		case !s.fresh:
			continue
		}
		roots = append(roots, s)
	}
	for _, s := range roots {
		p.includeDependencies(s)
	}
	for _, s := range p.stack.all {
		if s.started || s.fresh {
			p.stack.used = append(p.stack.used, s)
			p.reviewKeys("services", s.Name, s.ServiceConfig)
			p.registerDependant(s)
		}
	}
	p.reviewProject()
}

func (p *planner) markNamedServices(up []string) {
	named := slices.Clone(up)
	for _, step := range allSteps(p.profile) {
		named = append(named, step.Needs...)
		if s := p.stack.services[step.Service]; s != nil && step.Fresh {
			s.fresh = true
		} else {
			named = append(named, step.Service)
		}
	}
	for _, process := range p.profile.Provision.Processes {
		named = append(named, process.Needs...)
	}
	for _, probe := range p.profile.Provision.Ready {
		named = append(named, probe.Name, probe.Service)
	}
	for _, name := range named {
		if s := p.stack.services[name]; s != nil {
			s.named = true
		}
	}
}

func (s *service) include(cause string) { s.cause, s.started = cause, s.GetScale() > 0 }

func (p *planner) includeDependencies(s *service) {
	for _, name := range sortedKeys(p.dependencies(s)) {
		if other := p.stack.services[name]; other.cause == "" {
			other.include(s.Name + " depends on it")
			p.includeDependencies(other)
		}
	}
}

func (p *planner) registerDependant(s *service) {
	dependencies := p.dependencies(s)
	for _, name := range sortedKeys(dependencies) {
		other := p.stack.services[name]
		other.dependants = append(other.dependants, dependant{s.Name, dependencies[name]})
	}
}

// dependencies returns the enabled services that s waits for. The loader has added
// those that s names by "service:"; this adds those that it names by "container:".
func (p *planner) dependencies(s *service) types.DependsOnConfig {
	dependencies := types.DependsOnConfig{}
	for _, reference := range append([]string{s.NetworkMode, s.Pid, s.Ipc}, s.VolumesFrom...) {
		if name, ok := strings.CutPrefix(reference, types.ContainerPrefix); ok {
			name, _, _ = strings.Cut(name, ":")
			if other := p.stack.byContainerName(name); other != nil {
				dependencies[other.Name] = types.ServiceDependency{Condition: types.ServiceConditionStarted, Required: true}
			}
		}
	}
	for name, dependency := range s.DependsOn {
		if p.stack.services[name] != nil {
			dependencies[name] = dependency
		}
	}
	return dependencies
}

// allDependencies returns the services that s waits for, directly or not, the nearest first.
func (p *planner) allDependencies(s *service) []*service {
	found, seen := []*service{s}, map[*service]bool{s: true}
	for i := 0; i < len(found); i++ {
		for _, name := range sortedKeys(p.dependencies(found[i])) {
			if other := p.stack.services[name]; !seen[other] {
				seen[other], found = true, append(found, other)
			}
		}
	}
	return found[1:]
}

// byContainerName returns the service whose first container Compose would call name.
func (s *stack) byContainerName(name string) *service {
	for _, service := range s.all {
		if name != "" && name == service.ContainerName || name == spec.ProjectSymbol+"-"+service.Name+"-1" {
			return service
		}
	}
	return nil
}

// runningContainer returns the first container of a service, which must be one that is started.
func (p *planner) runningContainer(at place, name string) string {
	switch s := p.stack.services[name]; {
	case s == nil:
		p.refuse(at, fmt.Sprintf("the service %s is not enabled", name), "add its profile to provision.compose.profiles")
	case s.started:
		return p.containerName(s, 1)
	case s.GetScale() == 0:
		p.refuse(at, fmt.Sprintf("the service %s has no replicas", name), "give it one")
	default:
		p.refuse(at, fmt.Sprintf("the service %s is not started", name), "add it to provision.compose.up")
	}
	return ""
}

// reviewKeys notes or refuses each key of a part of the project that is not carried out.
func (p *planner) reviewKeys(section, name string, config any) {
	for _, finding := range keys.Review(section, config) {
		p.report(p.stack.at(section, name, finding.Key), finding.Rule)
	}
}

func (p *planner) reviewProject() {
	for _, name := range sortedKeys(p.stack.project.Jobs) {
		p.report(p.stack.at("jobs", name), keys.Lookup("jobs"))
	}
	for _, name := range sortedKeys(p.stack.project.Models) {
		p.report(p.stack.at("models", name), keys.Lookup("models"))
	}
}

func (p *planner) report(at place, rule keys.Rule) {
	if rule.Treatment == keys.NoBearing {
		p.note(NoBearing, at, "%s", rule.Why)
	} else {
		p.unsupported(at, rule.Why)
	}
}

func (p *planner) unsupported(at place, why string) {
	p.refuse(at, "cuebox cannot carry this out: "+why, "remove it, or override it in a Compose file that only this profile lists (!reset removes a key)")
}
