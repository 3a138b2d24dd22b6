package docker

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/engineapi"
)

func (e *engine) Start(ctx context.Context, name string) error {
	err := e.gate.Finish(ctx, func(ctx context.Context) error {
		_, err := e.api.ContainerStart(ctx, name, client.ContainerStartOptions{})
		return err
	})
	if err == nil {
		e.awaitBindings(ctx, name)
	}
	// A fixed address that is taken is worded like a port, and is a conflict as well.
	return failed(engineapi.StartFailed(err), "start", name)
}

func (e *engine) Stop(ctx context.Context, name string, grace time.Duration) error {
	return failed(e.gate.Stop(ctx, grace, func(ctx context.Context, seconds int) error {
		_, err := e.api.ContainerStop(ctx, name, client.ContainerStopOptions{Timeout: &seconds})
		return err
	}), "stop", name)
}

func (e *engine) Wait(ctx context.Context, name string) (int, error) {
	// The client's goroutine ends only once its result is taken, so ctx is left for it to watch.
	waiting := e.api.ContainerWait(ctx, name, client.ContainerWaitOptions{Condition: container.WaitConditionNotRunning})
	select {
	case err := <-waiting.Error:
		return 0, failed(cmp.Or(ctx.Err(), err), "wait for", name)
	case result := <-waiting.Result:
		if result.Error != nil && result.Error.Message != "" {
			return 0, failed(errors.New(result.Error.Message), "wait for", name)
		}
		return int(result.StatusCode), nil
	}
}

func (e *engine) Inspect(ctx context.Context, name string) (runners.State, error) {
	result, err := e.api.ContainerInspect(ctx, name, client.ContainerInspectOptions{})
	if err != nil {
		return runners.State{}, failed(err, "inspect", name)
	}
	c := result.Container
	state := runners.State{ID: c.ID, Restarts: c.RestartCount, Addresses: map[string]string{}}
	if s := c.State; s != nil {
		state.Running, state.Restarting = s.Running && !s.Restarting, s.Restarting
		state.Paused = s.Paused
		state.ExitCode, state.OOMKilled, state.PID = s.ExitCode, s.OOMKilled, s.Pid
		state.StartedAt, _ = time.Parse(time.RFC3339Nano, s.StartedAt) // Zero until it has started.
	}
	if c.NetworkSettings == nil {
		return state, nil
	}
	for port, bindings := range c.NetworkSettings.Ports {
		for _, binding := range bindings {
			if host, err := strconv.Atoi(binding.HostPort); err == nil {
				state.Ports = append(state.Ports, runners.Port{
					Container: int(port.Num()), Protocol: string(port.Proto()), HostIP: spell(binding.HostIP), Host: host,
				})
			}
		}
	}
	state.Ports = engineapi.SortPorts(state.Ports)
	for network, settings := range c.NetworkSettings.Networks {
		if address := cmp.Or(spell(settings.IPAddress), spell(settings.GlobalIPv6Address)); address != "" {
			state.Addresses[network] = address
		}
	}
	return state, nil
}

func (e *engine) SetPaused(ctx context.Context, name string, paused bool) error {
	if paused {
		_, err := e.api.ContainerPause(ctx, name, client.ContainerPauseOptions{})
		return failed(err, "pause", name)
	}
	_, err := e.api.ContainerUnpause(ctx, name, client.ContainerUnpauseOptions{})
	return failed(err, "unpause", name)
}
