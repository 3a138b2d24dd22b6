package spec

import (
	"fmt"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/cuebox/cuebox/spec/internal/source"
	"github.com/cuebox/cuebox/spec/internal/tree"
	"github.com/cuebox/cuebox/spec/toposort"
)

// role is what a name stands for.
type role string

const (
	roleService role = "service"
	roleProcess role = "process"
	roleStep    role = "step"
)

// member is what bears a name in the one namespace of steps, services and processes.
type member struct {
	entry
	role role
}

// namespace checks the names that a profile uses.
type namespace struct {
	*draft
	members  map[string]member
	services types.Services
	uses     map[string]ServiceUse
	// partial means that some names are not known, for a reason that has been reported.
	partial bool
}

func (d *draft) checkNames() {
	n := d.namespace()
	for _, up := range d.tree.Get("provision", "compose", "up").Strings() {
		n.lookup(up, "provision.compose.up", roleService)
	}
	for _, key := range []string{"reset", "live"} {
		for _, name := range d.tree.Get("watch", key).Strings() {
			n.lookup(name, "watch."+key, roleService)
		}
	}
	for _, probe := range d.probes() {
		n.checkProbeNames(probe)
	}
	waiters := slices.Concat(d.processes(), d.steps())
	for _, e := range waiters {
		n.checkNeeds(e)
		if service := e.Get("service"); service.Is(tree.String) && n.lookup(service, e.field+".service", roleService) && !e.Get("fresh").True() {
			n.checkStarted(service, e.field+".service")
		}
	}
	n.checkCycles(waiters)
	n.checkSeeded()
	n.warnOfUnawaitedSuites()
}

func (d *draft) namespace() *namespace {
	n := &namespace{draft: d, members: map[string]member{}}
	n.partial = slices.ContainsFunc([][]string{
		{"provision"}, {"validate"}, {"provision", "compose"}, {"provision", "processes"}, {"provision", "steps"}, {"validate", "steps"},
	}, func(path []string) bool { return d.tree.Get(path...).Is(tree.Invalid) })
	if c := d.profile.Provision.Compose; c != nil && c.Project == nil {
		n.partial = true
	} else if c != nil {
		n.services, n.uses = c.Project.Services, d.profile.ServiceUses()
		for name := range n.services {
			n.members[name] = member{entry{Node: &tree.Node{Pos: c.Positions["services."+name]}}, roleService}
		}
	}
	n.declare(d.processes(), roleProcess)
	n.declare(d.steps(), roleStep)
	return n
}

func (n *namespace) declare(entries []entry, r role) {
	for _, e := range entries {
		if other, taken := n.members[e.Key]; taken {
			n.report(e.Node, e.field, fmt.Sprintf("the name %q is taken by the %s at %s", e.Key, other.role, other.Pos),
				"steps, services and processes share one namespace: rename one")
		} else {
			n.members[e.Key] = member{e, r}
		}
	}
}

// lookup reports whether a name stands for something in one of the roles, and complains if not.
func (n *namespace) lookup(name *tree.Node, field string, roles ...role) bool {
	found, ok := n.members[name.Text]
	if ok && slices.Contains(roles, found.role) {
		return true
	}
	wanted := string(roles[0])
	for _, r := range roles[1:] {
		wanted = strings.Replace(wanted, " or ", ", ", 1) + " or " + string(r)
	}
	switch {
	case n.partial:
	case ok:
		n.report(name, field, fmt.Sprintf("%q is a %s, not a %s", name.Text, found.role, wanted), "")
	case slices.Contains(n.disabled, name.Text):
		n.report(name, field, fmt.Sprintf("the service %q is in a Compose profile that is not enabled", name.Text), "add its profile to provision.compose.profiles")
	default:
		n.report(name, field, fmt.Sprintf("unknown %s %q", wanted, name.Text), n.suggest(name.Text, roles))
	}
	return false
}

func (n *namespace) suggest(name string, roles []role) string {
	const worthSuggesting = 100 // beyond this many problems, hints cost time and help nobody
	if len(n.problems) > worthSuggesting {
		return ""
	}
	var candidates []string
	for candidate, m := range n.members {
		if slices.Contains(roles, m.role) {
			candidates = append(candidates, candidate)
		}
	}
	if len(candidates) == 0 && n.profile.Provision.Compose == nil {
		return `the profile has no services: add provision.compose, or extends: "compose-e2e"`
	}
	slices.Sort(candidates)
	return source.Suggest(name, candidates)
}

func (n *namespace) checkStarted(name *tree.Node, field string) {
	if n.members[name.Text].role == roleService && n.uses[name.Text].Cause == "" {
		n.report(name, field, fmt.Sprintf("the service %q is not started", name.Text), "add it to provision.compose.up")
	}
}

func (n *namespace) checkNeeds(e entry) {
	field := e.field + ".needs"
	for _, need := range e.Get("needs").Strings() {
		if !n.lookup(need, field, roleStep, roleService, roleProcess) {
			continue
		}
		n.checkStarted(need, field)
		if stage := n.members[need.Text].stage; stage > e.stage {
			n.report(need, field, fmt.Sprintf("%q is a %s step, and %s comes first", need.Text, stages[stage], stages[e.stage]), "move one of them to the other's stage")
		}
	}
}

// checkCycles reports each need that closes a cycle. Those that run through services are left to the planner.
func (n *namespace) checkCycles(waiters []entry) {
	type need struct {
		from entry
		name *tree.Node
	}
	needsOf := func(e entry) (needs []need) {
		for _, name := range e.Get("needs").Strings() {
			if next, ok := n.members[name.Text]; ok && next.role != roleService && next.stage == e.stage {
				needs = append(needs, need{e, name})
			}
		}
		return needs
	}
	_, cycles := toposort.Sort(waiters, needsOf, func(need need) entry { return n.members[need.name.Text].entry })
	for _, cycle := range cycles {
		chain, last := []string{cycle[0].from.Key}, cycle[len(cycle)-1]
		for _, need := range cycle {
			chain = append(chain, need.name.Text)
		}
		n.report(last.name, last.from.field+".needs", "needs form a cycle: "+strings.Join(chain, " -> "), "remove one of these needs")
	}
}
