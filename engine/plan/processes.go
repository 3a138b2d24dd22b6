package plan

import (
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

func (p *planner) addProcesses() {
	for _, process := range p.profile.Provision.Processes {
		at := p.place(process.Pos, "provision.processes."+process.Name)
		lowered := &Process{Command: p.command(at, process.Run, true), Port: process.Port, Sources: process.Sources}
		lowered.Env, lowered.Dir = assignments(process.Env), process.Dir
		n := p.graph.add(Operation{Stage: Provision, Kind: KindProcess, Name: process.Name, Cause: "a process on the host", Process: lowered}, at)
		n.uses(workspaceID)
		n.needs(earlyStep, p.early...)
		p.addNeeds(n, process.Needs)
		if process.Port != 0 {
			p.claimPort(at, process.Name, process.Port, "tcp")
		}
	}
}

func (p *planner) process(name string) (spec.Process, bool) {
	processes := p.profile.Provision.Processes
	if i := slices.IndexFunc(processes, func(process spec.Process) bool { return process.Name == name }); i >= 0 {
		return processes[i], true
	}
	return spec.Process{}, false
}

// reachProcesses lets a container find the host's processes by name.
func (p *planner) reachProcesses(networking *runners.Networking) {
	processes := p.profile.Provision.Processes
	if len(processes) == 0 || networking.Mode == "none" || strings.HasPrefix(networking.Mode, types.ContainerPrefix) {
		return
	}
	names := []string{"host.docker.internal"}
	for _, process := range processes {
		names = append(names, process.Name)
	}
	for _, name := range names {
		if !slices.ContainsFunc(networking.ExtraHosts, func(entry string) bool { return strings.HasPrefix(entry, name+":") }) {
			networking.ExtraHosts = append(networking.ExtraHosts, name+":host-gateway")
		}
	}
}
