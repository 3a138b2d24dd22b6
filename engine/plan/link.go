package plan

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/symbol"
	"github.com/cuebox/cuebox/spec"
	"github.com/cuebox/cuebox/spec/toposort"
)

// linker orders its own copy of a draft's nodes.
type linker struct {
	graph     graph
	addresses []Address
	found     findings
}

// link is the last stage: it checks who waits for whom, orders the operations, and seals the plan.
func link(d draft, profile *spec.Profile) (*Plan, error) {
	l := &linker{graph: graph{byID: map[string]*node{}}, addresses: d.plan.Addresses, found: d.found.clone()}
	for _, n := range d.nodes {
		own := *n
		own.edges = slices.Clip(n.edges)
		l.graph.nodes, l.graph.byID[n.ID] = append(l.graph.nodes, &own), &own
	}
	for _, name := range sortedKeys(profile.Env) {
		for _, variable := range addressesIn(profile.Env[name]) {
			l.address(profilePlace(profile, profile.Pos, "env."+name), variable)
		}
	}
	l.checkAwaited(l.linkAddresses())
	l.linkSeed(d, profile)
	l.isolateResets()
	d.plan.Operations = l.sortOperations()
	if problems := unique(l.found.problems); len(problems) > 0 {
		slices.SortStableFunc(problems, func(a, b spec.Problem) int {
			return cmp.Or(cmp.Compare(a.Pos.File, b.Pos.File), cmp.Compare(a.Pos.Line, b.Pos.Line))
		})
		return nil, spec.Problems(problems)
	}
	d.found = l.found
	return finish(d)
}

// finish returns a plan that shares no memory with the profile or the draft.
func finish(d draft) (*Plan, error) {
	plan := d.plan
	if d.shell != nil {
		plan.Shell = d.shell.Step.OneOff
	}
	plan.Warnings = slices.Concat(plan.Warnings, unique(d.found.warnings))
	plan.Notes = slices.SortedStableFunc(slices.Values(unique(d.found.notes)), func(a, b Note) int { return cmp.Compare(a.Subject, b.Subject) })
	plan.Claims = slices.SortedFunc(slices.Values(plan.Claims), func(a, b Claim) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Value, b.Value))
	})
	if _, err := json.Marshal(plan); err != nil {
		return nil, spec.Problems{{Message: "the profile holds a value that cannot be stored: " + err.Error()}}
	}
	// Compose has interpolated a stand-in for the project's name.
	plan = symbol.Rewrite(plan, func(text string) string { return strings.ReplaceAll(text, spec.ProjectSymbol, Project) })
	plan.Dir = d.plan.Dir
	for i, secret := range plan.Secrets {
		if secret.Private {
			plan.Secrets[i].Value = new(d.privateValues[secret.Name])
		}
	}
	plan.seal()
	if d.keep {
		plan.Cleanup = "never"
	}
	return &plan, nil
}

// unique returns the first of each item.
func unique[Item comparable](items []Item) (firsts []Item) {
	seen := map[Item]bool{}
	for _, item := range items {
		if !seen[item] {
			seen[item], firsts = true, append(firsts, item)
		}
	}
	return firsts
}

// addressUse is an address that an operation may use only once its owner is up.
type addressUse struct {
	user    *node
	address Address
}

// linkAddresses makes containers and builds wait for the processes whose addresses they hold, and returns all other uses.
func (l *linker) linkAddresses() (uses []addressUse) {
	for _, n := range l.graph.nodes {
		for _, variable := range n.modelAddresses {
			address, ok := l.address(n.at, variable)
			switch {
			case !ok:
			case address.Container == "":
				n.needs(reason{"it uses " + variable, "do without that address"}, operationID(KindReady, address.Owner))
			case n.Kind == KindCreate: // a service's address is fixed, and matters only from the start on
				uses = append(uses, addressUse{l.graph.byID[operationID(KindStart, n.Name)], address})
			default:
				uses = append(uses, addressUse{n, address})
			}
		}
		for _, variable := range n.commandAddresses {
			if address, ok := l.address(n.at, variable); ok {
				uses = append(uses, addressUse{n, address})
			}
		}
	}
	return uses
}

// address looks a variable up, and refuses one that does not exist.
func (l *linker) address(at place, variable string) (Address, bool) {
	addresses := l.addresses
	i, ok := slices.BinarySearchFunc(addresses, variable, func(a Address, variable string) int { return strings.Compare(a.Variable, variable) })
	if ok {
		return addresses[i], true
	}
	fix := "each process has an address, and each TCP port that a service lists under ports"
	if len(addresses) > 0 {
		// Those that sort next to it are the likeliest to be meant.
		var near []string
		for _, address := range addresses[max(0, i-3):min(len(addresses), i+3)] {
			near = append(near, address.Variable)
		}
		fix += "\ndid you mean " + strings.Join(near, " or ") + "?"
	}
	l.found.refuse(at, "there is no address "+variable, fix)
	return Address{}, false
}

// checkAwaited refuses an address that is used before its owner is ready.
func (l *linker) checkAwaited(uses []addressUse) {
	tests := map[string]func(*node) bool{}
	for _, u := range uses {
		awaited := u.user.awaitedFor(u.address)
		if awaited == "" {
			continue
		}
		if tests[awaited] == nil {
			tests[awaited] = l.graph.waitsFor(awaited)
		}
		if !tests[awaited](u.user) {
			l.found.refuse(u.user.at, fmt.Sprintf("%s is used before %s is ready", u.address.Variable, u.address.Owner), u.user.howToAwait(u.address))
		}
	}
}

// awaitedFor returns the operation that n must wait for to use an address, if any.
func (n *node) awaitedFor(address Address) string {
	switch {
	case n.Stage != Provision, n.Kind != KindStep && n.Name == address.Owner, n.Start != nil && n.Start.Service == address.Owner:
		return ""
	case n.Kind == KindStart && address.Container != "": // depends_on says how ready it has to be
		return operationID(KindStart, address.Owner)
	}
	return operationID(KindReady, address.Owner)
}

func (n *node) howToAwait(address Address) string {
	switch n.Kind {
	case KindStep, KindProcess:
		return fmt.Sprintf("add %q to its needs", address.Owner)
	case KindStart:
		return fmt.Sprintf("add %s to its depends_on, or write %s:%d", address.Owner, address.Owner, address.Port)
	case KindReady:
		return fmt.Sprintf("make %s wait for %s", n.Name, address.Owner)
	}
	return "pass the address to the container instead, under environment"
}

// wait is an edge with the node that it leaves.
type wait struct {
	from *node
	edge
}

// waits returns the edges of n within its stage. Stages are barriers, which makes the others idle.
func (l *linker) waits(n *node) (waits []wait) {
	for _, e := range n.edges {
		if other := l.graph.byID[e.to]; other != nil && other.Stage == n.Stage {
			waits = append(waits, wait{n, e})
		}
	}
	return waits
}

// sortOperations lists each operation after those that it waits for, and refuses cycles.
func (l *linker) sortOperations() (operations []Operation) {
	stages := []Stage{Provision, Validate, Teardown}
	first := []Kind{KindWorkspace, KindPull, KindNetwork, KindVolume, KindBuild, KindCreate}
	rank := func(n *node) int {
		if i := slices.Index(first, n.Kind); i >= 0 {
			return i
		}
		return len(first) + slices.Index(stages, n.Stage)
	}
	ranked := slices.SortedStableFunc(slices.Values(l.graph.nodes), func(a, b *node) int { return cmp.Compare(rank(a), rank(b)) })
	sorted, cycles := toposort.Sort(ranked, l.waits, func(w wait) *node { return l.graph.byID[w.to] })
	for _, cycle := range cycles {
		l.refuseCycle(cycle)
	}
	for _, n := range sorted {
		operations = append(operations, withWaits(n.Operation, l.waits(n)))
	}
	return operations
}

func withWaits(op Operation, waits []wait) Operation {
	mustPass := map[string]bool{}
	for _, e := range waits {
		mustPass[e.to] = mustPass[e.to] || !e.ended
	}
	for _, id := range sortedKeys(mustPass) {
		if mustPass[id] {
			op.Needs = append(op.Needs, id)
		} else {
			op.After = append(op.After, id)
		}
	}
	return op
}

func (l *linker) refuseCycle(cycle []wait) {
	// Begin at an edge that the user can undo.
	start := max(0, slices.IndexFunc(cycle, func(w wait) bool { return w.why.remedy != "" }))
	cycle = slices.Concat(cycle[start:], cycle[:start])

	chain := []string{cycle[0].from.ID}
	var lines, remedies []string
	for _, w := range cycle {
		chain = append(chain, w.to)
		if w.why.remedy == "" {
			continue
		}
		lines = append(lines, fmt.Sprintf("%s waits for %s: %s", w.from.ID, w.to, w.why.text))
		if !slices.Contains(remedies, w.why.remedy) {
			remedies = append(remedies, w.why.remedy)
		}
	}
	lines = append(lines, "to break the cycle, "+strings.Join(remedies, ", or "))
	l.found.refuse(cycle[0].from.at, "these wait for each other: "+strings.Join(chain, " -> "), strings.Join(lines, "\n"))
}
