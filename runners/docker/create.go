package docker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/engineapi"
)

func (e *engine) CreateContainer(ctx context.Context, c runners.Container) (string, error) {
	request, err := e.createRequest(ctx, c)
	if err != nil {
		return "", failed(err, "create container", c.Name)
	}
	var id string
	err = e.gate.Finish(ctx, func(ctx context.Context) (err error) {
		id, err = e.create(ctx, request, c.Networking.Networks)
		return err
	})
	return id, failed(engineapi.Mark(err, runners.ErrConflict, "is already in use"), "create container", c.Name)
}

// create joins all networks but the first by calls of their own, as daemons before API 1.44 demand.
func (e *engine) create(ctx context.Context, request client.ContainerCreateOptions, networks []runners.Attachment) (string, error) {
	endpoints, err := endpointsOf(networks)
	if err != nil {
		return "", err
	}
	var legacy legacyFields
	var later []runners.Attachment
	request.NetworkingConfig = &network.NetworkingConfig{EndpointsConfig: endpoints}
	if len(networks) > 0 && !e.speaks("1.44") {
		first := networks[0]
		legacy.MacAddress, later = first.MAC, networks[1:]
		request.NetworkingConfig.EndpointsConfig = map[string]*network.EndpointSettings{first.Network: endpoints[first.Network]}
	}
	if slices.ContainsFunc(later, func(a runners.Attachment) bool { return a.MAC != "" }) {
		return "", errors.New("a MAC address on any network but the first needs Docker 25 or later")
	}
	api, err := e.sending(legacy)
	if err != nil {
		return "", err
	}
	created, err := api.ContainerCreate(ctx, request)
	if err != nil {
		return "", err
	}
	for _, attachment := range later {
		options := client.NetworkConnectOptions{Container: created.ID, EndpointConfig: endpoints[attachment.Network]}
		if _, err := e.api.NetworkConnect(ctx, attachment.Network, options); err != nil {
			return "", errors.Join(err, e.removeContainer(ctx, created.ID))
		}
	}
	return created.ID, nil
}

func (e *engine) createRequest(ctx context.Context, c runners.Container) (client.ContainerCreateOptions, error) {
	c.Env, c.Platform = e.defaults.Env(c.Env), e.platformFor(ctx, c)
	c.Networking.ExtraHosts = e.resolveHostGateway(ctx, c.Networking.ExtraHosts)
	c.Networking.Ports = e.resolvePorts(ctx, c.Networking.Ports)
	request := client.ContainerCreateOptions{Name: c.Name, Config: e.config(c), HostConfig: hostConfig(c)}
	if c.Platform != "" {
		request.Platform = new(engineapi.Platform(c.Platform))
	}
	if engineapi.ClearsCommand(c) {
		image, err := e.api.ImageInspect(ctx, c.Image)
		if err != nil {
			return request, err
		}
		if image.Config != nil {
			request.Config.Entrypoint = image.Config.Entrypoint
		}
	}
	for _, m := range c.Mounts {
		e.addMount(request.HostConfig, m)
	}
	return request, errors.Join(
		engineapi.CheckSubpaths(c, e.info),
		setNetworking(request.Config, request.HostConfig, c.Networking),
		e.setSecurity(ctx, request.HostConfig, c.Isolation.SecurityOptions),
	)
}

func (e *engine) config(c runners.Container) *container.Config {
	config := &container.Config{
		Image:      c.Image,
		Labels:     c.Labels,
		Entrypoint: c.Entrypoint,
		Cmd:        c.Command,
		Env:        c.Env,
		WorkingDir: c.Dir,
		User:       c.User,
		Tty:        c.TTY,
		OpenStdin:  c.OpenStdin,
		StopSignal: c.StopSignal,
	}
	if h := c.Health; h != nil {
		config.Healthcheck = &container.HealthConfig{
			Test: h.Test, Interval: h.Interval, Timeout: h.Timeout, StartPeriod: h.StartPeriod, Retries: h.Retries,
		}
		if e.speaks("1.44") {
			config.Healthcheck.StartInterval = h.StartInterval
		}
	}
	return config
}

func hostConfig(c runners.Container) *container.HostConfig {
	isolation := c.Isolation
	host := &container.HostConfig{
		// The daemon's default driver may be one that cannot be read back, and its rotation would lose output.
		LogConfig:      container.LogConfig{Type: "json-file", Config: map[string]string{"max-size": "1t", "max-file": "1", "compress": "false"}},
		RestartPolicy:  container.RestartPolicy{Name: container.RestartPolicyMode(c.Restart), MaximumRetryCount: c.MaxRestarts},
		GroupAdd:       c.Groups,
		VolumesFrom:    c.VolumesFrom,
		Privileged:     isolation.Privileged,
		ReadonlyRootfs: isolation.ReadOnlyRoot,
		CapAdd:         isolation.CapAdd,
		CapDrop:        isolation.CapDrop,
		Sysctls:        isolation.Sysctls,
		PidMode:        container.PidMode(isolation.PID),
		IpcMode:        container.IpcMode(isolation.IPC),
		UTSMode:        container.UTSMode(isolation.UTS),
		UsernsMode:     container.UsernsMode(isolation.UserNS),
		CgroupnsMode:   container.CgroupnsMode(isolation.CgroupNS),
		Runtime:        isolation.Runtime,
		ShmSize:        c.Limits.ShmSize,
		OomScoreAdj:    c.Limits.OOMScoreAdj,
		Resources:      resources(c.Limits),
		Tmpfs:          map[string]string{},
	}
	host.CgroupParent = isolation.CgroupParent
	if c.Init {
		host.Init = new(true)
	}
	for _, device := range isolation.Devices {
		host.Devices = append(host.Devices, container.DeviceMapping{
			PathOnHost: device.Source, PathInContainer: device.Target, CgroupPermissions: device.Permissions,
		})
	}
	return host
}

func resources(limits runners.Limits) container.Resources {
	resources := container.Resources{
		NanoCPUs:          int64(limits.CPUs * 1e9),
		CPUShares:         limits.CPUShares,
		CpusetCpus:        limits.CPUSet,
		Memory:            limits.Memory,
		MemoryReservation: limits.MemoryReservation,
		MemorySwap:        limits.MemorySwap,
		Ulimits:           ulimits(limits.Ulimits),
	}
	if limits.Pids != 0 {
		resources.PidsLimit = &limits.Pids
	}
	return resources
}

func ulimits(limits []runners.Ulimit) []*container.Ulimit {
	var converted []*container.Ulimit
	for _, limit := range limits {
		converted = append(converted, &container.Ulimit{Name: limit.Name, Soft: limit.Soft, Hard: limit.Hard})
	}
	return converted
}

func (e *engine) addMount(host *container.HostConfig, m runners.Mount) {
	converted := mount.Mount{Type: mount.Type(m.Type), Source: m.Source, Target: m.Target, ReadOnly: m.ReadOnly}
	access := "rw"
	if m.ReadOnly {
		access = "ro"
	}
	relabel := m.Relabel && e.info.SELinux
	switch {
	case m.Type == runners.MountTmpfs:
		host.Tmpfs[m.Target] = strings.Join(append([]string{access}, m.Options...), ",")
		return
	case m.Type == runners.MountVolume:
		converted.VolumeOptions = &mount.VolumeOptions{NoCopy: m.NoCopy, Subpath: m.Subpath}
	case relabel || m.CreateSource && !hasColon(m):
		// Only the older, textual form relabels, or creates its source on every daemon.
		options := []string{access}
		if relabel {
			options = append(options, "z")
		}
		if m.Propagation != "" {
			options = append(options, m.Propagation)
		}
		host.Binds = append(host.Binds, m.Source+":"+m.Target+":"+strings.Join(options, ","))
		return
	default:
		converted.BindOptions = &mount.BindOptions{Propagation: mount.Propagation(m.Propagation), CreateMountpoint: m.CreateSource}
	}
	host.Mounts = append(host.Mounts, converted)
}

// hasColon reports whether a path of m has a colon other than a drive's.
func hasColon(m runners.Mount) bool {
	return strings.LastIndex(m.Source, ":") > 1 || strings.Contains(m.Target, ":")
}

// setSecurity does the part of the options that Docker leaves to its clients.
func (e *engine) setSecurity(ctx context.Context, host *container.HostConfig, options []string) error {
	for _, option := range options {
		switch name, value := engineapi.SecurityOption(option); {
		case name == "systempaths" && value == "unconfined":
			host.MaskedPaths, host.ReadonlyPaths = []string{}, []string{}
			continue
		case name == "seccomp" && value != "unconfined" && value != "builtin":
			profile, err := e.host.ReadFile(ctx, value)
			if err != nil {
				return fmt.Errorf("read the seccomp profile: %w", err)
			}
			option = "seccomp=" + string(profile)
		}
		host.SecurityOpt = append(host.SecurityOpt, option)
	}
	return nil
}
