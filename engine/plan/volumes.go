package plan

import (
	"maps"
	"slices"
	"strings"
)

// volume returns the engine's name for a volume of the project, and makes user wait for it.
func (p *planner) volume(user *node, name string) string {
	n := p.graph.byID[operationID(KindVolume, name)]
	if n == nil {
		n = p.addVolume(name, user.Name)
	}
	user.uses(n.ID)
	return n.Volume.Name
}

func (p *planner) addVolume(name, user string) *node {
	config := p.stack.project.Volumes[name]
	n := p.graph.add(Operation{Stage: Provision, Kind: KindVolume, Name: name, Cause: user + " mounts it"}, p.stack.at("volumes", name))
	p.reviewKeys("volumes", name, config)
	n.Volume = &Volume{External: bool(config.External)}
	n.Volume.Name = p.resourceName(n, config.Name, n.Volume.External)
	if n.Volume.External {
		return n
	}
	n.Volume.Driver, n.Volume.Options = config.Driver, maps.Clone(config.DriverOpts)
	n.Volume.Labels = ownedLabels(config.Labels, "volume", name)
	binds, writable := bindsDevice(config.DriverOpts)
	if device := config.DriverOpts["device"]; device != "" && binds {
		n.Volume.Options["device"] = p.hostPath(n, p.stack.at("volumes", name, "driver_opts"), device, writable)
		n.needs(earlyStep, p.early...)
	}
	return n
}

// bindsDevice reports whether a volume's options make it a bind of its device, and if so a writable one.
func bindsDevice(options map[string]string) (binds, writable bool) {
	flags := strings.Split(options["o"], ",")
	return slices.Contains(flags, "bind") || slices.Contains(flags, "rbind"), !slices.Contains(flags, "ro")
}
