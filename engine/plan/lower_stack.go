package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/cuebox/cuebox/engine/plan/internal/keys"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// stack is the Compose project, with what the profile makes of it. It is empty if there is none.
type stack struct {
	compose   *spec.Compose
	project   *types.Project
	positions positions
	found     *findings
	// ephemeral is set if nothing is to have a fixed host port or name.
	ephemeral bool
	services  map[string]*service
	// all holds the services by name; used, those that are started or that a fresh step runs.
	all, used []*service
	// builders maps the full name of an image to the service that builds it.
	builders map[string]*service
}

type service struct {
	types.ServiceConfig
	use       spec.ServiceUse
	positions positions
	// started is set if it has containers of its own.
	started bool
	// fixedName is its container's, if container_name is carried out.
	fixedName string
	// dependencies is sorted by name. dependants holds only services that are used.
	dependencies, dependants []dependency
	ports                    []runners.Port
	// hostPorts maps the TCP host ports of the file to the container's.
	hostPorts map[int]int
}

// dependency is an edge of depends_on, with the service at its other end.
type dependency struct {
	other     *service
	condition string
	required  bool
}

func newStack(profile *spec.Profile, found *findings) *stack {
	compose := profile.Provision.Compose
	if compose == nil {
		return &stack{project: &types.Project{}, found: found}
	}
	st := &stack{
		compose: compose, project: compose.Project, positions: compose.Positions, found: found,
		ephemeral: compose.Ports == "ephemeral" || profile.Constraints.Offline(), services: map[string]*service{},
	}
	uses := profile.ServiceUses()
	for _, name := range sortedKeys(uses) {
		s := &service{ServiceConfig: compose.Project.Services[name], use: uses[name], positions: st.positions}
		s.started = s.use.Cause != "" && s.GetScale() > 0
		if !st.ephemeral {
			s.fixedName = s.ContainerName
		}
		st.services[name], st.all = s, append(st.all, s)
		if s.isUsed() {
			st.used = append(st.used, s)
			st.reviewKeys("services", name, s.ServiceConfig)
		} else if len(compose.Up) == 0 && s.use.Cause == "" {
			found.note(NoBearing, s.at(), "not started: nothing names it, depends on it or lists its Compose profile")
		}
	}
	if len(st.all) == 0 {
		at := profilePlace(profile, profile.Pos, "provision.compose")
		at.pos.Line = max(at.pos.Line, 1) // a Compose file that is the spec has no profile to point at
		found.refuse(at, "no service is enabled", "name a Compose profile under provision.compose.profiles, or in COMPOSE_PROFILES")
	}
	st.indexDependencies()
	st.indexBuilders()
	st.reviewProject()
	return st
}

func (st *stack) indexDependencies() {
	for _, s := range st.all {
		for _, name := range st.compose.Dependencies(s.Name) {
			other, condition, required := st.services[name], types.ServiceConditionStarted, true
			if written, ok := s.DependsOn[name]; ok {
				condition, required = written.Condition, written.Required
			}
			s.dependencies = append(s.dependencies, dependency{other, condition, required})
			if s.isUsed() {
				other.dependants = append(other.dependants, dependency{s, condition, required})
			}
		}
	}
}

func (st *stack) indexBuilders() {
	st.builders = map[string]*service{}
	for _, service := range slices.Backward(st.all) { // so that the first wins
		for _, image := range service.builtNames() {
			st.builders[ImageName(image)] = service
		}
	}
}

func (st *stack) builderOf(image string) *service { return st.builders[ImageName(image)] }

// byContainerName returns the service whose first container Compose would call name.
func (st *stack) byContainerName(name string) *service {
	if st.compose == nil {
		return nil
	}
	return st.services[st.compose.ServiceOf(name)]
}

// runningContainer returns the first container of a service, which must be one that is started.
func (st *stack) runningContainer(at place, name string) string {
	switch s := st.services[name]; {
	case s == nil:
		st.found.refuse(at, fmt.Sprintf("the service %s is not enabled", name), "add its profile to provision.compose.profiles")
	case s.started:
		return s.containerName(1)
	case s.GetScale() == 0:
		st.found.refuse(at, fmt.Sprintf("the service %s has no replicas", name), "give it one")
	case len(st.compose.Up) == 0:
		st.found.refuse(at, fmt.Sprintf("the service %s is not started", name), "name it in the needs of a step")
	default:
		st.found.refuse(at, fmt.Sprintf("the service %s is not started", name), "add it to provision.compose.up")
	}
	return ""
}

// replicaName names the operations of a replica.
func (st *stack) replicaName(s *service, replica int) string {
	if replica == 1 {
		return s.Name
	}
	if name := fmt.Sprintf("%s-%d", s.Name, replica); st.services[name] == nil {
		return name
	}
	return fmt.Sprintf("%s#%d", s.Name, replica)
}

func (st *stack) startIDs(s *service) []string {
	var ids []string
	for replica := 1; replica <= s.GetScale(); replica++ {
		ids = append(ids, operationID(KindStart, st.replicaName(s, replica)))
	}
	return ids
}

// awaitAll makes n wait until all that are named are ready, or have failed where that is allowed.
func (st *stack) awaitAll(n *node, why reason, names []string) {
	for _, name := range names {
		if s := st.services[name]; s != nil && s.optional() {
			n.follows(why, operationID(KindReady, name))
		} else {
			n.needs(why, operationID(KindReady, name))
		}
	}
}

// networkMode also knows the old way to ask for a mode: joining the engine's own network of that name.
func (st *stack) networkMode(c types.ContainerSpec) string {
	if c.NetworkMode == "default" {
		return "bridge"
	}
	if len(c.Networks) == 1 {
		return builtinNetwork(st.project.Networks[c.NetworksByPriority()[0]])
	}
	return c.NetworkMode
}

func builtinNetwork(network types.NetworkConfig) string {
	if bool(network.External) && slices.Contains([]string{"host", "none", "bridge"}, network.Name) {
		return network.Name
	}
	return ""
}

// networkHolder returns the service whose network namespace s lives in.
func (st *stack) networkHolder(s *service) *service {
	for range st.all { // bounds a cycle
		var next *service
		if name, ok := strings.CutPrefix(s.NetworkMode, types.ServicePrefix); ok {
			next = st.services[name]
		} else if name, ok := strings.CutPrefix(s.NetworkMode, types.ContainerPrefix); ok {
			next = st.byContainerName(name)
		}
		if next == nil {
			break
		}
		s = next
	}
	return s
}

// joinedNetworks returns the networks that services join, those with a way out first.
func (st *stack) joinedNetworks() []string {
	var open, internal []string
	for _, name := range sortedKeys(st.project.Networks) {
		network := st.project.Networks[name]
		joined := slices.ContainsFunc(st.used, func(s *service) bool { _, ok := s.Networks[name]; return ok })
		switch {
		case !joined || builtinNetwork(network) != "":
		case network.Internal:
			internal = append(internal, name)
		default:
			open = append(open, name)
		}
	}
	return append(open, internal...)
}

// publisher returns the service that declares a host port, if any. Among several, preferred wins.
func (st *stack) publisher(port int, preferred *service) *service {
	for _, s := range slices.Concat([]*service{preferred}, st.used) {
		if s != nil && s.hostPorts[port] != 0 {
			return s
		}
	}
	return nil
}

// serviceAt returns the service that answers to a host name.
func (st *stack) serviceAt(host string) *service {
	if s := st.services[host]; s != nil {
		return s
	}
	for _, s := range st.used {
		for _, network := range s.Networks {
			if slices.Contains(s.aliases(valueOf(network)), host) {
				return s
			}
		}
	}
	return st.byContainerName(host)
}

// reviewKeys notes or refuses each key of a part of the project that is not carried out.
func (st *stack) reviewKeys(section, name string, config any) {
	for _, finding := range keys.Review(section, config) {
		st.report(st.positions.at(section, name, finding.Key), finding.Rule)
	}
}

func (st *stack) reviewProject() {
	for _, name := range sortedKeys(st.project.Jobs) {
		st.report(st.positions.at("jobs", name), keys.Lookup("jobs"))
	}
	for _, name := range sortedKeys(st.project.Models) {
		st.report(st.positions.at("models", name), keys.Lookup("models"))
	}
}

func (st *stack) report(at place, rule keys.Rule) {
	if rule.Treatment == keys.NoBearing {
		st.found.note(NoBearing, at, "%s", rule.Why)
	} else {
		st.found.unsupported(at, rule.Why)
	}
}

// access lowers what the constraints must know of each service that is used.
func (st *stack) access(profile *spec.Profile) (list []serviceAccess) {
	for _, s := range st.used {
		access := serviceAccess{name: s.Name, privileges: s.privileges(), mountKeys: map[string]string{}}
		for _, rule := range valueOf(s.Develop).Watch {
			access.watched = append(access.watched, sandboxPath(profile, rule.Path))
		}
		for _, grant := range slices.Backward(st.grants(s.ContainerSpec)) { // so that the first wins
			if grant.object.File != "" {
				access.mountKeys[sandboxPath(profile, grant.object.File)] = grant.section
			}
		}
		for _, port := range slices.Sorted(maps.Keys(s.hostPorts)) {
			access.declared = append(access.declared, LocalPort{port, s.Name, Endpoint{Container: s.containerName(1), Port: s.hostPorts[port]}})
		}
		list = append(list, access)
	}
	return list
}

// grant is a Compose secret or config as one service gets it.
type grant struct {
	// section is "secrets" or "configs"; folder is where a relative target lies.
	section, folder string
	types.FileReferenceConfig
	object types.FileObjectConfig
}

func (st *stack) grants(c types.ContainerSpec) (list []grant) {
	for _, secret := range c.Secrets {
		object := types.FileObjectConfig(st.project.Secrets[secret.Source])
		list = append(list, grant{"secrets", "/run/secrets", types.FileReferenceConfig(secret), object})
	}
	for _, config := range c.Configs {
		object := types.FileObjectConfig(st.project.Configs[config.Source])
		list = append(list, grant{"configs", "/", types.FileReferenceConfig(config), object})
	}
	return list
}

// at locates one of the service's keys, or else the service.
func (s *service) at(key ...string) place { return s.positions.at("services", s.Name, key...) }

func (s *service) isUsed() bool { return s.started || s.use.Fresh }

func (s *service) containerName(replica int) string {
	return cmp.Or(s.fixedName, fmt.Sprintf("%s-%s-%d", Project, s.Name, replica))
}

// builtNames returns the names that Compose would give to the image that s builds.
func (s *service) builtNames() []string {
	if s.Build == nil {
		return nil
	}
	return append([]string{cmp.Or(s.Image, spec.ProjectSymbol+"-"+s.Name)}, s.Build.Tags...)
}

// optional reports whether only `required: false` asks for the service.
func (s *service) optional() bool {
	return !s.use.Named && len(s.dependants) > 0 && !slices.ContainsFunc(s.dependants, func(d dependency) bool { return d.required })
}

// awaitedAs returns the services that wait for a condition of s.
func (s *service) awaitedAs(condition string) []string {
	var names []string
	for _, d := range s.dependants {
		if d.condition == condition {
			names = append(names, d.other.Name)
		}
	}
	return names
}

// allDependencies returns the services that s waits for, directly or not, the nearest first.
func (s *service) allDependencies() []*service {
	found, seen := []*service{s}, map[*service]bool{s: true}
	for i := 0; i < len(found); i++ {
		for _, d := range found[i].dependencies {
			if !seen[d.other] {
				seen[d.other], found = true, append(found, d.other)
			}
		}
	}
	return found[1:]
}

// aliases returns the names of s on one network, those that others link to it by included.
func (s *service) aliases(config types.ServiceNetworkConfig) []string {
	aliases := slices.Clone(config.Aliases)
	if config.UseServiceNameAlias == nil || *config.UseServiceNameAlias {
		aliases = append(aliases, s.Name)
	}
	if s.ContainerName != "" {
		aliases = append(aliases, s.ContainerName)
	}
	for _, dependant := range s.dependants {
		for _, link := range dependant.other.Links {
			if alias, ok := strings.CutPrefix(link, s.Name+":"); ok {
				aliases = append(aliases, alias)
			}
		}
	}
	slices.Sort(aliases)
	return slices.Compact(aliases)
}

func (s *service) privileges() (list []privilege) {
	add := func(asked bool, at place, what string) {
		if asked {
			list = append(list, privilege{at, what})
		}
	}
	build, reserved := valueOf(s.Build), valueOf(valueOf(s.Deploy).Resources.Reservations)
	hooks := slices.Concat(s.PostStart, s.PreStop)
	for _, rule := range valueOf(s.Develop).Watch {
		hooks = append(hooks, rule.Exec)
	}
	add(build.Privileged || len(build.Entitlements) > 0 || len(build.SSH) > 0, s.at("build"), "a build with privileges, entitlements or SSH keys")
	add(s.UseAPISocket, s.at("use_api_socket"), "the engine's socket")
	add(len(s.Gpus) > 0 || len(s.DeviceCgroupRules) > 0 || len(reserved.Devices) > 0, s.at(), "a device of the host")
	add(slices.ContainsFunc(hooks, func(hook types.ServiceHook) bool { return hook.Privileged }), s.at(), "a privileged hook")
	return list
}
