package spec

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/cuebox/cuebox/spec/internal/tree"
)

func (d *draft) checkProbe(probe entry) {
	d.checkRun(probe)
	d.exactlyOne(probe, "a probe", "http", "tcp", "run", "log", "exit")
	if service := probe.Get("service"); service != nil && probe.Get("run") == nil {
		d.report(service, probe.field+".service", "service says where run runs, and the probe has no run", "remove it")
	}
	if log := probe.Get("log"); log.Is(tree.String) {
		if _, err := regexp.Compile(log.Text); err != nil {
			d.report(log, probe.field+".log", err.Error(), fmt.Sprintf("to match the text as it is, write %q", regexp.QuoteMeta(log.Text)))
		}
	}
}

func (n *namespace) checkProbeNames(probe entry) {
	if service := probe.Get("service"); service.Is(tree.String) && n.lookup(service, probe.field+".service", roleService) {
		n.checkStarted(service, probe.field+".service")
	}
	anyName := probe.HoldsInvalid()
	for _, key := range []string{"http", "tcp"} {
		if address := probe.Get(key); address.Is(tree.String) && !n.checkAddress(address, probe.field+"."+key) {
			anyName = true
		}
	}
	name := &tree.Node{Pos: probe.Pos, Text: probe.Key}
	if !anyName && n.lookup(name, probe.field, roleService, roleProcess) {
		n.checkStarted(name, probe.field)
	}
}

// checkAddress checks a probe's http or tcp, and reports whether it names something in the stack.
func (n *namespace) checkAddress(address *tree.Node, field string) bool {
	probe, example := Probe{HTTP: address.Text}, "http://web:80/health"
	if address.Key == "tcp" {
		probe, example = Probe{TCP: address.Text}, "db:5432"
	}
	to, ok := probe.Address()
	if !ok {
		n.report(address, field, fmt.Sprintf("%q is not an address to probe", address.Text), fmt.Sprintf("name a service or process and its own port, as in %q", example))
		return false
	}
	host := to.Host
	if address.Key == "tcp" && to.Port == 0 && (to.Local || n.members[host].role == roleService) {
		n.report(address, field, fmt.Sprintf("%q has no port", host), "only a process may be named without one")
	}
	if to.Local {
		return false
	}
	return n.isAlias(host) || n.lookup(&tree.Node{Pos: address.Pos, Text: host}, field, roleService, roleProcess)
}

// isAlias reports whether a service answers to host under a name that is not its own.
func (n *namespace) isAlias(host string) bool {
	for _, service := range n.services {
		if service.ContainerName == host {
			return true
		}
		for _, network := range service.Networks {
			if network != nil && slices.Contains(network.Aliases, host) {
				return true
			}
		}
	}
	return false
}
