package plan

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/cuebox/cuebox/runners"
)

// lowerContainer lowers what a service's replicas, one-offs and hooks have in common,
// and makes n wait for what the container is made of. Name, image and labels are left to the caller.
func (p *planner) lowerContainer(n *node, s *service, c types.ContainerSpec) Create {
	create := Create{Service: s.Name, Container: runners.Container{
		Platform:    platformName(c.Platform),
		Entrypoint:  c.Entrypoint,
		Command:     c.Command,
		Env:         composeAssignments(c.Environment),
		Dir:         c.WorkingDir,
		User:        c.User,
		Groups:      c.GroupAdd,
		Init:        valueOf(c.Init),
		StopSignal:  c.StopSignal,
		Mounts:      p.lowerMounts(n, s, c),
		VolumesFrom: p.volumesFrom(n, s, c.VolumesFrom),
		Networking:  p.lowerNetworking(n, s, c),
		Isolation:   p.lowerIsolation(n, s, c),
		Limits:      p.lowerLimits(s, c),
	}}
	p.addSecretsAndConfigs(n, s, c, &create)
	return create
}

func (p *planner) lowerIsolation(n *node, s *service, c types.ContainerSpec) runners.Isolation {
	isolation := runners.Isolation{
		Privileged:   c.Privileged,
		ReadOnlyRoot: c.ReadOnly,
		CapAdd:       c.CapAdd,
		CapDrop:      c.CapDrop,
		Sysctls:      c.Sysctls,
		PID:          p.namespace(n, p.serviceKey(s, "pid"), c.Pid),
		IPC:          p.namespace(n, p.serviceKey(s, "ipc"), c.Ipc),
		UTS:          c.Uts,
		UserNS:       c.UserNSMode,
		CgroupNS:     c.Cgroup,
		CgroupParent: c.CgroupParent,
		Runtime:      c.Runtime,
	}
	for _, option := range c.SecurityOpt {
		if !strings.Contains(option, "=") {
			option = strings.Replace(option, ":", "=", 1)
		}
		if profile, ok := strings.CutPrefix(option, "seccomp="); ok && profile != "unconfined" && profile != "builtin" {
			option = "seccomp=" + p.readPath(n, p.serviceKey(s, "security_opt"), p.projectPath(profile))
		}
		isolation.SecurityOptions = append(isolation.SecurityOptions, strings.Replace(option, "no-new-privileges=true", "no-new-privileges", 1))
	}
	for _, device := range c.Devices {
		isolation.Devices = append(isolation.Devices, runners.Device{
			Source: device.Source, Target: cmp.Or(device.Target, device.Source), Permissions: cmp.Or(device.Permissions, "rwm"),
		})
		p.note(Outside, p.serviceKey(s, "devices"), "the host's device %s", device.Source)
	}
	return isolation
}

// namespace lowers a mode that may name another container, as "service:db" and "container:db" do.
func (p *planner) namespace(n *node, at place, mode string) string {
	if strings.HasPrefix(mode, types.ServicePrefix) || strings.HasPrefix(mode, types.ContainerPrefix) {
		return types.ContainerPrefix + p.sharedContainer(n, at, mode)
	}
	if mode == "host" {
		p.note(Outside, at, "shared with the host")
	}
	return mode
}

// sharedContainer resolves "container:NAME", "service:NAME" or a service's name, and makes n wait until it exists.
func (p *planner) sharedContainer(n *node, at place, reference string) string {
	name := strings.TrimPrefix(reference, types.ServicePrefix)
	if container, ok := strings.CutPrefix(reference, types.ContainerPrefix); ok {
		other := p.stack.byContainerName(container)
		if other == nil {
			p.note(Outside, at, "shared with the container %s, which is not the sandbox's", container)
			return container
		}
		name = other.Name
	}
	n.needs(reason{"it shares a namespace or volumes with it", "let only one of them share"}, operationID(KindCreate, name))
	return p.runningContainer(at, name)
}

func (p *planner) volumesFrom(n *node, s *service, references []string) []string {
	var containers []string
	for _, reference := range references {
		var access string
		if strings.HasSuffix(reference, ":ro") || strings.HasSuffix(reference, ":rw") {
			reference, access = reference[:len(reference)-3], reference[len(reference)-3:]
		}
		containers = append(containers, p.sharedContainer(n, p.serviceKey(s, "volumes_from"), reference)+access)
	}
	return containers
}

func (p *planner) restartPolicy(s *service) (policy string, attempts int) {
	at := p.serviceKey(s, "restart")
	policy, count, bounded := strings.Cut(s.Restart, ":")
	if bounded {
		var err error
		if attempts, err = strconv.Atoi(count); err != nil || attempts < 0 {
			policy = s.Restart
		}
	}
	if s.Deploy != nil && s.Deploy.RestartPolicy != nil {
		at = p.serviceKey(s, "deploy.restart_policy")
		policy, attempts = s.Deploy.RestartPolicy.Condition, int(valueOf(s.Deploy.RestartPolicy.MaxAttempts))
	}
	switch policy {
	case "", "no", "none", "false":
	case "any", "always":
		return "always", 0
	case "unless-stopped":
		return policy, 0
	case "on-failure":
		return policy, attempts
	default:
		p.refuse(at, fmt.Sprintf("%q is not a restart policy", policy), `use "no", always, unless-stopped, on-failure or on-failure:N`)
	}
	return "", 0
}

func lowerHealth(check *types.HealthCheckConfig) *runners.Health {
	switch {
	case check == nil:
		return nil
	case healthDisabled(check):
		return &runners.Health{Test: []string{"NONE"}}
	}
	return &runners.Health{
		Test:          check.Test,
		Interval:      time.Duration(valueOf(check.Interval)),
		Timeout:       time.Duration(valueOf(check.Timeout)),
		StartPeriod:   time.Duration(valueOf(check.StartPeriod)),
		StartInterval: time.Duration(valueOf(check.StartInterval)),
		Retries:       int(valueOf(check.Retries)),
	}
}

func healthDisabled(check *types.HealthCheckConfig) bool {
	return check != nil && (check.Disable || len(check.Test) > 0 && check.Test[0] == "NONE")
}
