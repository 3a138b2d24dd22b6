package podman

import (
	"cmp"
	"context"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/containers/podman/v5/libpod/define"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/engineapi"
)

func (e *engine) Start(ctx context.Context, name string) error {
	err := e.gate.Finish(ctx, func(ctx context.Context) error { return e.api.call(ctx, post("/containers/%s/start", name), nil) })
	return engineapi.During(engineapi.StartFailed(err), "start", name)
}

func (e *engine) Stop(ctx context.Context, name string, grace time.Duration) error {
	return engineapi.During(e.gate.Stop(ctx, grace, func(ctx context.Context, seconds int) error {
		return e.api.call(ctx, post("/containers/%s/stop", name).with(url.Values{"timeout": {strconv.Itoa(seconds)}}), nil)
	}), "stop", name)
}

func (e *engine) Wait(ctx context.Context, name string) (int, error) {
	// Podman 4 polls. Doing so eagerly for a start serves short jobs, and spares the engine with many services.
	if !e.since(5, 0) {
		eager, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		if code, err := e.wait(eager, name, "25ms"); err == nil || eager.Err() == nil {
			return code, err
		}
	}
	return e.wait(ctx, name, "250ms")
}

func (e *engine) wait(ctx context.Context, name, interval string) (int, error) {
	var code int
	err := e.api.call(ctx, post("/containers/%s/wait", name).with(url.Values{"interval": {interval}}), &code)
	if err == nil && code < 0 {
		err = engineapi.Fail(nil, "Podman does not know the exit status")
	}
	return code, engineapi.During(engineapi.Mark(err, runners.ErrNotFound, "no such container", "has already been removed"), "wait for", name)
}

// containerData is the part of an inspection that reads the same on Podman 4 and 5.
type containerData struct {
	ID           string
	RestartCount int
	State        struct {
		Status             string
		Running, OOMKilled bool
		StoppedByUser      bool
		Pid, ExitCode      int
		StartedAt          time.Time
	}
	HostConfig      struct{ RestartPolicy define.InspectRestartPolicy }
	NetworkSettings struct {
		Ports    map[string][]define.InspectHostPort
		Networks map[string]struct{ IPAddress, GlobalIPv6Address string }
	}
}

func (e *engine) Inspect(ctx context.Context, name string) (runners.State, error) {
	var c containerData
	// Podman reads the container's files in /proc, which fails if its process exits just then.
	exiting := func(err error) bool { return engineapi.Says(err, "no such process") }
	if err := engineapi.Retry(ctx, exiting, func() error { return e.api.call(ctx, get("/containers/%s/json", name), &c) }); err != nil {
		return runners.State{}, engineapi.During(engineapi.Mark(err, runners.ErrNotFound, "no such container", "has already been removed"), "inspect", name)
	}
	state := runners.State{
		ID:         c.ID,
		Running:    c.State.Running || c.State.Status == "stopping" || c.State.Status == "paused",
		Paused:     c.State.Status == "paused",
		Restarting: c.restarting(),
		ExitCode:   c.State.ExitCode,
		OOMKilled:  c.State.OOMKilled,
		Restarts:   c.RestartCount,
		StartedAt:  c.State.StartedAt,
		PID:        c.State.Pid,
		Addresses:  map[string]string{},
	}
	if state.Running {
		state.Ports = c.ports()
	}
	for network, settings := range c.NetworkSettings.Networks {
		if address := cmp.Or(settings.IPAddress, settings.GlobalIPv6Address); address != "" {
			state.Addresses[network] = address
		}
	}
	return state, nil
}

// restarting works out what Podman does not tell. A container is "stopped" from its exit until
// it is cleaned up, which is when the policy is applied; one that stays down is "exited".
func (c containerData) restarting() bool {
	if c.State.Status != "stopped" || c.State.StoppedByUser {
		return false
	}
	switch policy := c.HostConfig.RestartPolicy; policy.Name {
	case define.RestartPolicyAlways, define.RestartPolicyUnlessStopped:
		return true
	case define.RestartPolicyOnFailure:
		return c.State.ExitCode != 0 && (policy.MaximumRetryCount == 0 || c.RestartCount < int(policy.MaximumRetryCount))
	}
	return false
}

func (c containerData) ports() []runners.Port {
	var ports []runners.Port
	for key, bindings := range c.NetworkSettings.Ports {
		number, protocol, _ := strings.Cut(key, "/")
		for _, binding := range bindings {
			inner, _ := strconv.Atoi(number)
			if outer, err := strconv.Atoi(binding.HostPort); err == nil {
				ports = append(ports, runners.Port{Container: inner, Protocol: protocol, HostIP: binding.HostIP, Host: outer})
			}
		}
	}
	return engineapi.SortPorts(ports)
}

func (e *engine) SetPaused(ctx context.Context, name string, paused bool) error {
	verb := "unpause"
	if paused {
		verb = "pause"
	}
	return engineapi.During(e.api.call(ctx, post("/containers/%s/"+verb, name), nil), verb, name)
}
