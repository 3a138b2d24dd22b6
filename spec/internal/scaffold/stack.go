package scaffold

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/spec/internal/cuefile"
	"github.com/cuebox/cuebox/spec/internal/lazy"
	"github.com/cuebox/cuebox/spec/internal/tasks"
)

// chooseServices starts what the suite's commands would, and returns those services.
func (b *builder) chooseServices() []string {
	p, all := b.profile, b.services.ServiceNames()
	enabled := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return slices.Contains(b.disabled, name) })
	var wanted, fresh, oneOff []string
	if !slices.ContainsFunc(b.suite.actions, func(a action) bool { return a.compose.is("up", "run") }) {
		wanted = enabled
	}
	for _, a := range b.suite.actions {
		if a.compose.is("up") && len(a.compose.flags.Operands) == 0 {
			wanted = union(wanted, enabled)
		} else if a.compose.is("up") {
			wanted = union(wanted, a.compose.flags.Operands)
		}
	}
	for _, st := range slices.Concat(p.provision, p.validate) {
		if st.fresh {
			fresh = union(fresh, []string{st.service})
			if s := b.services.Services[st.service]; st.args == nil || namedForTests(st.service) || runsNothing(b.root, s) {
				oneOff = append(oneOff, st.service)
			}
		} else if st.service != "" {
			wanted = union(wanted, []string{st.service})
		}
	}
	inUse := func(name string) bool {
		return slices.ContainsFunc(slices.Concat(p.provision, p.validate), func(st *step) bool { return st.service == name && !st.fresh })
	}
	// Another suite in the file would run beside this one, with nobody looking at its result.
	otherSuites := Suites(b.root, b.services)
	wanted = slices.DeleteFunc(slices.Clone(wanted), func(name string) bool {
		return !slices.Contains(all, name) || !inUse(name) && (slices.Contains(oneOff, name) || slices.Contains(otherSuites, name))
	})
	started := b.withDependencies(wanted, fresh)
	byDefault := b.withDependencies(slices.DeleteFunc(slices.Clone(enabled), func(name string) bool { return slices.Contains(fresh, name) && !inUse(name) }), fresh)
	switch {
	case slices.Equal(started, byDefault):
	case len(started) > 0:
		p.up = started
	case len(fresh) > 0:
		for _, name := range byDefault {
			if !slices.Contains(fresh, name) {
				p.override(name, "", "null", "The tests do not start "+name+".")
			}
		}
	default:
		return byDefault
	}
	return started
}

// withDependencies returns the wanted services, and all that those and the others depend on, sorted.
func (b *builder) withDependencies(wanted, others []string) []string {
	found := slices.Clone(wanted)
	for queue := slices.Concat(wanted, others); len(queue) > 0; queue = queue[1:] {
		for name := range b.services.Services[queue[0]].DependsOn {
			if _, enabled := b.services.Services[name]; enabled && !slices.Contains(found, name) {
				found, queue = append(found, name), append(queue, name)
			}
		}
	}
	slices.Sort(found)
	return found
}

var localURL = lazy.Regexp(`\bhttps?://(?:localhost|127\.0\.0\.1)(?::(\d+))?(/[^\s"']*)?`)

// addProbes adds a wait only for what is sure to happen.
func (b *builder) addProbes(started []string) {
	probes, calls := map[string]entry{}, ""
	add := func(name, value, comment string) {
		if _, taken := probes[name]; !taken && slices.Contains(started, name) {
			probes[name] = entry{"provision: ready: " + cuefile.Label(name) + ": " + value, comment}
		}
	}
	for _, a := range b.suite.actions {
		for c := range a.All {
			calls += " " + c.Text + fmt.Sprint(c.Env)
		}
		if a.role != waits || strings.Contains(a.Text+line(a.Args), tasks.Unknown) {
			continue
		}
		if operands := a.compose.flags.Operands; a.compose.is("exec") && len(operands) > 1 && a.Output == "" {
			add(operands[0], "run: "+cuefile.List(operands[1:]), "From the loop at "+a.Pos.String()+".")
		} else if match := localURL().FindStringSubmatch(line(a.Args)); match != nil && failsOnError().MatchString(a.Text) && !strings.HasPrefix(match[0], "https") {
			if name, port := b.publisher(match[1]); name != "" {
				add(name, "http: "+cuefile.Quote(fmt.Sprintf("http://%s:%d%s", name, port, match[2])), "From the loop at "+a.Pos.String()+".")
			}
		}
	}
	for _, s := range b.services.Services {
		calls += " " + strings.Join(s.Command, " ")
		for _, value := range s.Environment {
			if value != nil {
				calls += " " + *value
			}
		}
	}
	for _, name := range started {
		switch s := b.services.Services[name]; {
		case s.GetScale() == 0 || isAwaitedJob(b.services, name) || s.HealthCheck != nil:
		case isSeedJob(b.root, b.services, name):
			add(name, "exit: 0", fmt.Sprintf("By its name, %s is a job that the tests must wait for.", name))
		default:
			if port, why := listeningPort(b.root, s, calls); port != 0 {
				add(name, fmt.Sprintf(`tcp: "%s:%d"`, name, port), fmt.Sprintf("%s has no health check, and %s.", name, why))
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(probes)) {
		b.profile.probes = append(b.profile.probes, probes[name])
	}
	// A fixed sleep is only kept while something cannot say that it is ready.
	if !slices.ContainsFunc(started, func(name string) bool {
		return b.services.Services[name].HealthCheck == nil && !isAwaitedJob(b.services, name) && !strings.Contains(probes[name].comment, "loop")
	}) {
		b.profile.provision = slices.DeleteFunc(b.profile.provision, func(st *step) bool { return strings.HasPrefix(st.script, "sleep ") })
	}
}

// publisher returns the service that publishes a host port, and its own port.
func (b *builder) publisher(published string) (string, uint32) {
	for _, name := range b.services.ServiceNames() {
		for _, port := range b.services.Services[name].Ports {
			if port.Published == published || published == "" && port.Published == "80" {
				return name, port.Target
			}
		}
	}
	return "", 0
}

// orderSteps makes the first provision step that came after an `up` wait for the services that were up by then.
func (b *builder) orderSteps(started []string) {
	var up []string
	for _, a := range b.suite.actions {
		if a.compose.is("up") && len(a.compose.flags.Operands) == 0 {
			up = started
		} else if a.compose.is("up") {
			up = union(slices.Clone(up), a.compose.flags.Operands)
		}
		for _, st := range b.profile.provision {
			if st.call == a.Call && len(up) > 0 {
				st.needs = slices.DeleteFunc(slices.Clone(up), func(name string) bool {
					s := b.services.Services[name]
					return !slices.Contains(started, name) || s.GetScale() == 0
				})
				up = nil
			}
		}
	}
	// An image that a step builds is in no registry.
	steps := slices.Concat(b.profile.provision, b.profile.validate)
	for _, st := range b.profile.provision {
		for _, name := range b.services.ServiceNames() {
			used := slices.Contains(started, name) || slices.ContainsFunc(steps, func(st *step) bool { return st.service == name })
			if s := b.services.Services[name]; used && s.Build == nil && s.Image != "" && !st.late && st.call != nil && st.call.Any(func(c *tasks.Call) bool { return builds(c, s.Image) }) {
				b.profile.override(name, "pull_policy", `"never"`, "A step builds "+s.Image+".")
			}
		}
	}
}

func builds(c *tasks.Call, image string) bool {
	return slices.Contains(c.Args, "build") && slices.ContainsFunc(tasks.ParseFlags(c.Args, "-t --tag", true).All("-t", "--tag"), func(tag string) bool {
		return strings.TrimSuffix(tag, ":latest") == strings.TrimSuffix(image, ":latest")
	})
}
