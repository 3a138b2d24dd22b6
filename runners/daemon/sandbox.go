package daemon

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/cuebox/cuebox/runners"
)

var errNoEngine = fmt.Errorf("the sandbox has no container engine: %w", errors.ErrUnsupported)

// hostSandbox is a sandbox of processes and files alone.
type hostSandbox struct {
	id    string
	place place
}

func newSandbox(found place, identity runners.Identity) runners.Sandbox {
	onHost := hostSandbox{identity.ID, found}
	if found.engine == nil {
		return onHost
	}
	onHost.place.gatewayFiles = gatewayFilesIn(identity.Scratch)
	return &sandbox{
		hostSandbox: onHost, engine: found.engine, scratch: identity.Scratch,
		images: newImages(found), pending: pendingIn(identity.Scratch), gateways: newGateways(found, identity),
		proc: &proc{host: found.host}, ports: &portPicker{place: found, owners: map[hostPort]string{}}, instances: map[string]*instance{},
	}
}

func (s hostSandbox) Capabilities() runners.Capabilities { return s.place.capabilities() }
func (s hostSandbox) Machine() runners.Machine           { return s.place.host }

func (s hostSandbox) Push(ctx context.Context, dir string, paths ...string) (string, error) {
	return s.place.host.Push(ctx, s.id, dir, paths...)
}

func (s hostSandbox) Pull(ctx context.Context, dir string) error {
	return s.place.host.Pull(ctx, s.id, dir)
}

func (hostSandbox) Reclaim(_ context.Context, foreign *runners.ForeignError, _ []string) error {
	return foreign
}

func (hostSandbox) ReadForeign(_ context.Context, foreign *runners.ForeignError, _ []string, _ runners.Visit) error {
	return foreign
}

func (hostSandbox) Image(context.Context, runners.ImageRequest) (runners.Image, error) {
	return runners.Image{}, errNoEngine
}

func (hostSandbox) Build(context.Context, runners.Build, runners.BuildSource, io.Writer) error {
	return errNoEngine
}

func (hostSandbox) Ensure(context.Context, runners.Shared) error            { return errNoEngine }
func (hostSandbox) Create(context.Context, runners.Workload) error          { return errNoEngine }
func (hostSandbox) Start(context.Context, string) (runners.Instance, error) { return nil, errNoEngine }
func (hostSandbox) Attach(string) (runners.Instance, error)                 { return nil, errNoEngine }
func (hostSandbox) Remove(context.Context, runners.Kind, string) error      { return errNoEngine }
func (hostSandbox) Neighbors(context.Context, runners.Kind) ([]runners.Resource, error) {
	return nil, nil
}

// sandbox is a [hostSandbox] with containers.
type sandbox struct {
	hostSandbox
	engine  runners.Containers
	scratch string
	images  *images
	pending pending
	proc    *proc
	ports   *portPicker

	gateways *gateways

	mu        sync.Mutex
	instances map[string]*instance
}

func (s *sandbox) Capabilities() runners.Capabilities {
	offered := s.place.capabilities()
	offered.Volumes, offered.Gateways = volumes{s}, s.gateways
	return offered
}

func (s *sandbox) Image(ctx context.Context, request runners.ImageRequest) (runners.Image, error) {
	return s.images.Image(ctx, request)
}

func (s *sandbox) Build(ctx context.Context, build runners.Build, source runners.BuildSource, log io.Writer) error {
	err := builder{s.images, s.place.archiver, s.place.host, runners.ProjectName(s.id)}.build(ctx, build, source, log)
	if err == nil {
		return nil
	}
	// The user never chose the name that a sandbox gives to its image.
	if reason, found := strings.CutPrefix(err.Error(), "build "+build.Tag+": "); found {
		return rewordedError{reason, err}
	}
	return err
}

func (s *sandbox) Ensure(ctx context.Context, shared runners.Shared) error {
	switch {
	case shared.External && shared.Network != nil:
		return s.requireExternal(ctx, runners.KindNetwork, shared.Network.Name)
	case shared.External:
		return s.requireExternal(ctx, runners.KindVolume, shared.Volume.Name)
	case shared.Network != nil:
		return s.createNetwork(ctx, *shared.Network)
	}
	return s.pending.during(shared.Volume.Name, func() error { return s.engine.CreateVolume(ctx, *shared.Volume) })
}

func (s *sandbox) requireExternal(ctx context.Context, kind runners.Kind, name string) error {
	existing, err := s.Neighbors(ctx, kind)
	if err != nil || slices.ContainsFunc(existing, func(r runners.Resource) bool { return r.Name == name || r.ID == name }) {
		return err
	}
	return &runners.Failure{
		Message: fmt.Sprintf("the external %s %s does not exist", kind, name),
		Fix:     fmt.Sprintf("Create it with `%s %s create %s`, or drop `external: true` to give each sandbox its own.", s.engine.Info().Name, kind, name),
		Err:     runners.ErrNotFound,
	}
}

func (s *sandbox) Create(ctx context.Context, workload runners.Workload) error {
	container := workload.Container
	mounts, err := s.place.prepareMounts(container.Mounts, workload.Workspace)
	if err != nil {
		return err
	}
	container.Mounts = mounts
	if container.Networking.Ports, err = s.ports.pick(ctx, container); err != nil {
		return err
	}
	if err := s.gateways.join(&container); err != nil {
		return err
	}
	if err := s.pending.createContainer(ctx, s.engine, container); err != nil {
		return s.place.explainMounts(mounts, err)
	}
	created := s.renew(container.Name, &container)
	if len(workload.Archive) == 0 {
		return nil
	}
	return created.Unpack(ctx, bytes.NewReader(workload.Archive))
}

func (s *sandbox) Start(ctx context.Context, container string) (runners.Instance, error) {
	if err := s.gateways.await(ctx); err != nil {
		return nil, err
	}
	err := s.engine.Start(ctx, container)
	if lacksProgram(err) {
		return nil, noProgramError{err}
	} else if err != nil {
		return nil, err
	}
	return s.renew(container, nil), nil
}

// lacksProgram recognises the words of runc and crun, which no engine turns into a status of its own.
func lacksProgram(err error) bool {
	text := fmt.Sprint(err)
	return strings.Contains(text, "executable file") || strings.Contains(text, "exec: ") && strings.Contains(text, "no such file")
}

// noProgramError is [runners.ErrNoProgram] in the runtime's words.
type noProgramError struct{ error }

func (noProgramError) Unwrap() error { return runners.ErrNoProgram }

// renew forgets what was known of a container's earlier runs. A nil definition keeps the one that it had.
func (s *sandbox) renew(name string, definition *runners.Container) *instance {
	s.mu.Lock()
	defer s.mu.Unlock()
	if earlier := s.instances[name]; definition == nil && earlier != nil {
		definition = earlier.definition
	}
	s.instances[name] = newInstance(s.place, s.proc, name, definition)
	return s.instances[name]
}

func (s *sandbox) Attach(container string) (runners.Instance, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if known := s.instances[container]; known != nil {
		return known, nil
	}
	return newInstance(s.place, s.proc, container, nil), nil
}

func (s *sandbox) Remove(ctx context.Context, kind runners.Kind, name string) error {
	if kind == runners.KindContainer {
		s.mu.Lock()
		delete(s.instances, name)
		s.mu.Unlock()
	}
	if err := s.gateways.forget(ctx, kind, name); err != nil {
		return err
	}
	return s.engine.Remove(ctx, named(kind, name))
}

func (s *sandbox) Neighbors(ctx context.Context, kind runners.Kind) ([]runners.Resource, error) {
	return s.engine.List(ctx, kind, "")
}

func named(kind runners.Kind, name string) runners.Resource {
	return runners.Resource{Kind: kind, ID: name, Name: name}
}
