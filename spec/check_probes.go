package spec

import (
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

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
	text, example := address.Text, "http://web:80/health"
	if address.Key == "tcp" {
		text, example = "http://"+text, "db:5432"
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || !validPort(u.Port()) ||
		strings.Contains(u.Host, "$") || address.Key == "tcp" && u.Host != address.Text {
		n.report(address, field, fmt.Sprintf("%q is not an address to probe", address.Text), fmt.Sprintf("name a service or process and its own port, as in %q", example))
		return false
	}
	host := u.Hostname()
	if address.Key == "tcp" && u.Port() == "" && (isLocal(host) || n.members[host].role == roleService) {
		n.report(address, field, fmt.Sprintf("%q has no port", host), "only a process may be named without one")
	}
	if isLocal(host) {
		return false
	}
	return n.isAlias(host) || n.lookup(&tree.Node{Pos: address.Pos, Text: host}, field, roleService, roleProcess)
}

func validPort(port string) bool {
	number, err := strconv.ParseUint(port, 10, 16)
	return port == "" || err == nil && number > 0
}

func isLocal(host string) bool {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.IsLoopback() || address.IsUnspecified()
	}
	return strings.EqualFold(host, "localhost")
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
