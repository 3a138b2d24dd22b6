package plan

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/script"
)

const addressPrefix = "CUEBOX_ADDR_"

var (
	addressSymbol = regexp.MustCompile(`\$\{(` + addressPrefix + `\w+)\}`)
	notInVariable = regexp.MustCompile(`[^A-Z0-9]`)
)

func addressVariable(name string) string {
	return addressPrefix + notInVariable.ReplaceAllString(strings.ToUpper(name), "_")
}

func (p *planner) listAddresses() {
	byVariable := map[string][]Address{}
	add := func(address Address) {
		if same := byVariable[address.Variable]; !slices.Contains(same, address) {
			byVariable[address.Variable] = append(same, address)
		}
	}
	for _, s := range p.stack.used {
		for _, port := range s.ports {
			if port.Protocol == "tcp" {
				variable := addressVariable(fmt.Sprintf("%s_%d", s.Name, port.Container))
				add(Address{Variable: variable, Owner: s.Name, Container: p.containerName(s, 1), Port: port.Container})
			}
		}
	}
	for _, process := range p.profile.Provision.Processes {
		add(Address{Variable: addressVariable(process.Name), Owner: process.Name})
	}
	for _, variable := range sortedKeys(byVariable) {
		if same := byVariable[variable]; len(same) == 1 {
			p.plan.Addresses = append(p.plan.Addresses, same[0])
		} else {
			p.warn(p.graph.byID[operationID(KindReady, same[1].Owner)].at,
				fmt.Sprintf("%s is not set: it could mean %s or %s", variable, same[0].Owner, same[1].Owner), "rename one of them")
		}
	}
}

// checkAddressUses refuses an address that does not exist, or is used before its owner is ready.
func (p *planner) checkAddressUses() {
	for _, name := range sortedKeys(p.profile.Env) {
		for _, variable := range addressesIn(p.profile.Env[name]) {
			p.address(p.place(p.profile.Pos, "env."+name), variable)
		}
	}
	type use struct {
		user    *node
		address Address
	}
	var uses []use
	for _, n := range p.graph.nodes {
		for _, variable := range n.addressesInModel() {
			address, ok := p.address(n.at, variable)
			switch {
			case !ok:
			case address.Container == "":
				n.needs(reason{"it uses " + variable, "do without that address"}, operationID(KindReady, address.Owner))
			case n.Kind == KindCreate: // a service's address is fixed, and matters only from the start on
				uses = append(uses, use{p.graph.byID[operationID(KindStart, n.Name)], address})
			default:
				uses = append(uses, use{n, address})
			}
		}
		for _, variable := range p.addressesInCommand(n.Command()) {
			if address, ok := p.address(n.at, variable); ok {
				uses = append(uses, use{n, address})
			}
		}
	}
	tests := map[string]func(*node) bool{}
	for _, u := range uses {
		awaited := u.user.awaitedFor(u.address)
		if awaited == "" {
			continue
		}
		if tests[awaited] == nil {
			tests[awaited] = p.graph.waitsFor(awaited)
		}
		if !tests[awaited](u.user) {
			p.refuse(u.user.at, fmt.Sprintf("%s is used before %s is ready", u.address.Variable, u.address.Owner), u.user.howToAwait(u.address))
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

func (p *planner) address(at place, variable string) (Address, bool) {
	addresses := p.plan.Addresses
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
	p.refuse(at, "there is no address "+variable, fix)
	return Address{}, false
}

// addressesInModel returns the addresses in what the operation takes from the Compose file.
func (op *Operation) addressesInModel() []string {
	model := Operation{Build: op.Build, Create: op.Create, Start: op.Start}
	if op.Step != nil {
		model.Create = op.meaning().Step.OneOff // without the step's own command
	}
	return addressesIn(string(encode(model)))
}

// addressesInCommand includes those that a script reads through a variable of the profile's env.
func (p *planner) addressesInCommand(command *Command) []string {
	if command == nil {
		return nil
	}
	variables := addressesIn(command.Dir + "\n" + strings.Join(command.Env, "\n"))
	for _, name := range script.Variables(command.Shell, command.Text) {
		switch {
		case slices.ContainsFunc(command.Env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") }):
		case strings.HasPrefix(name, addressPrefix):
			variables = append(variables, name)
		default:
			variables = append(variables, addressesIn(p.profile.Env[name])...)
		}
	}
	return variables
}

func addressesIn(text string) []string {
	var variables []string
	for _, match := range addressSymbol.FindAllStringSubmatch(text, -1) {
		variables = append(variables, match[1])
	}
	return variables
}
