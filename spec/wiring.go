package spec

import (
	"cmp"
	"maps"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
)

// How the parts of a profile find each other. The checks here and the planner both go by these rules.

var notInVariable = regexp.MustCompile(`[^A-Z0-9]`)

// AddressVariable returns the CUEBOX_ADDR_* variable of a service's port or, if port is zero, of a process.
func AddressVariable(name string, port int) string {
	if port != 0 {
		name += "_" + strconv.Itoa(port)
	}
	return "CUEBOX_ADDR_" + notInVariable.ReplaceAllString(strings.ToUpper(name), "_")
}

// ProbeAddress is where an http or tcp probe looks.
type ProbeAddress struct {
	Host string
	// Local is set if Host is localhost, by name or by number.
	Local bool
	// Port is zero if none is written. SchemePort is the URL's default, and zero for tcp.
	Port, SchemePort int
}

// Address returns where the probe looks. It reports false if neither HTTP nor TCP holds a valid address.
func (p Probe) Address() (ProbeAddress, bool) {
	u, err := url.Parse(cmp.Or(p.HTTP, "tcp://"+p.TCP))
	if err != nil || u.Hostname() == "" || strings.Contains(u.Host, "$") {
		return ProbeAddress{}, false
	}
	ip, _ := netip.ParseAddr(u.Hostname())
	port, err := strconv.ParseUint(u.Port(), 10, 16)
	address := ProbeAddress{
		Host:       u.Hostname(),
		Local:      strings.EqualFold(u.Hostname(), "localhost") || ip.IsLoopback() || ip.IsUnspecified(),
		Port:       int(port),
		SchemePort: map[string]int{"http": 80, "https": 443}[u.Scheme],
	}
	validPort := u.Port() == "" || err == nil && port > 0
	return address, validPort && (address.SchemePort != 0 || p.HTTP == "" && u.Host == p.TCP)
}

// ServiceOf returns the service whose first container Compose would call container, or "" if there is none.
func (c *Compose) ServiceOf(container string) string {
	for _, name := range slices.Sorted(maps.Keys(c.Project.Services)) {
		if container != "" && container == c.Project.Services[name].ContainerName || container == ProjectSymbol+"-"+name+"-1" {
			return name
		}
	}
	return ""
}

// Dependencies returns the enabled services that a service waits for, sorted: those
// in its depends_on, and those whose namespaces or volumes it shares.
func (c *Compose) Dependencies(service string) []string {
	s := c.Project.Services[service]
	names := slices.Collect(maps.Keys(s.DependsOn)) // the loader has added those that are named by "service:"
	for _, reference := range append([]string{s.NetworkMode, s.Pid, s.Ipc}, s.VolumesFrom...) {
		if container, ok := strings.CutPrefix(reference, types.ContainerPrefix); ok {
			container, _, _ = strings.Cut(container, ":")
			names = append(names, c.ServiceOf(container))
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		_, enabled := c.Project.Services[name]
		return !enabled
	})
}

// ServiceUse is what a profile makes of a Compose service.
type ServiceUse struct {
	// Cause says why its replicas are started. It is empty if they are not.
	Cause string
	// Named is set if the profile itself asks for its containers, and Fresh if a step runs a new one.
	Named, Fresh bool
}

// ServiceUses decides which of the enabled services are started, and which only lend themselves to fresh steps.
func (p *Profile) ServiceUses() map[string]ServiceUse {
	compose, uses := p.Provision.Compose, map[string]ServiceUse{}
	if compose == nil {
		return uses
	}
	named, fresh := p.mentionedServices()
	var roots []string
	for _, name := range slices.Sorted(maps.Keys(compose.Project.Services)) {
		use := ServiceUse{Named: named[name], Fresh: fresh[name]}
		switch {
		case slices.Contains(compose.Up, name):
			use.Cause, use.Named = "named in up", true
		case len(compose.Up) == 0 && (use.Named || !use.Fresh && !slices.Contains(compose.OnDemand, name)):
			use.Cause = "a service of the stack"
		}
		uses[name] = use
		if use.Cause != "" || use.Fresh {
			roots = append(roots, name)
		}
	}
	var addDependencies func(name string)
	addDependencies = func(name string) {
		for _, other := range compose.Dependencies(name) {
			if use := uses[other]; use.Cause == "" {
				use.Cause = name + " depends on it"
				uses[other] = use
				addDependencies(other)
			}
		}
	}
	for _, name := range roots {
		addDependencies(name)
	}
	return uses
}

// mentionedServices returns the names that steps, processes and probes expect to be running, and those of fresh steps.
func (p *Profile) mentionedServices() (running, fresh map[string]bool) {
	running, fresh = map[string]bool{}, map[string]bool{}
	expect := func(names ...string) {
		for _, name := range names {
			running[name] = true
		}
	}
	for _, step := range slices.Concat(p.Provision.Steps, p.Validate.Steps, p.Teardown.Steps) {
		expect(step.Needs...)
		if step.Fresh {
			fresh[step.Service] = true
		} else {
			expect(step.Service)
		}
	}
	for _, process := range p.Provision.Processes {
		expect(process.Needs...)
	}
	for _, probe := range p.Provision.Ready {
		expect(probe.Name, probe.Service)
	}
	return running, fresh
}
