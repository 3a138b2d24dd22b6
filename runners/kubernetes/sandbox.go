package kubernetes

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/carry"
	"github.com/cuebox/cuebox/runners/kubernetes/internal/api"
)

// sandbox is pods in a cluster, and processes and a workspace on this machine.
type sandbox struct {
	// Sandbox is the part on this machine.
	runners.Sandbox
	id      string
	cluster *cluster
	notes   *notes
	anchor  *anchor
	pods    *pods
	images  *images
	builder *builder
	store   *store
	ports   *ports
	saved   savedData
	// frozen is set while no service may run.
	frozen atomic.Bool

	mu        sync.Mutex
	instances map[string]*instance
	// setups holds, for each pod that this program has created, a function that waits until it is set up.
	setups map[*pod]func(context.Context) error
}

func newSandbox(life context.Context, options Options, c *cluster, identity runners.Identity, machine runners.Sandbox) *sandbox {
	s := &sandbox{
		Sandbox: machine, id: identity.ID, cluster: c, notes: newNotes(identity.Scratch),
		anchor: &anchor{cluster: c, sandbox: identity.ID, life: life}, pods: newPods(life, c.client, identity.ID),
		instances: map[string]*instance{}, setups: map[*pod]func(context.Context) error{},
	}
	s.images = newImages(c.registries, s.notes)
	s.builder = &builder{options: options, settings: c.settings, identity: identity, images: s.images, notes: s.notes}
	s.store = newStore(s, machine.Capabilities().Host, identity.Scratch)
	s.ports = newPorts(life, options, c, s.pods, identity, machine.Machine())
	s.saved = newSavedData(s, options.StateDir)
	return s
}

func (s *sandbox) refuser() refuser { return refuser{registry: s.cluster.settings.Registry} }

func (s *sandbox) Capabilities() runners.Capabilities {
	offered := s.Sandbox.Capabilities()
	offered.Engine, offered.Refuser, offered.Lease, offered.Volumes, offered.TimedLogs = s.cluster.info(), s.refuser(), s, s.saved, timedLogs{s}
	offered.Confiner, offered.Finder = carry.Enter(s.enter).Confiner(offered.Confiner), carry.Finder(offered.Finder)
	return offered
}

func (s *sandbox) KeepUntil(ctx context.Context, end time.Time) error {
	s.anchor.release()
	if err := s.anchor.setDeadline(ctx, end, true); err != nil {
		return err
	}
	return s.ports.handOver(ctx)
}

func (s *sandbox) Machine() runners.Machine { return machine{s.Sandbox.Machine(), s.enter} }

// machine lets each process see the sandbox's files and ports, and the pods what the process wrote.
type machine struct {
	runners.Machine
	enter carry.Enter
}

func (m machine) Start(ctx context.Context, cmd runners.Command) (runners.Process, error) {
	return m.enter.Start(ctx, m.Machine, cmd)
}

func (s *sandbox) enter(ctx context.Context) (leave func(exit int) error, err error) {
	s.anchor.hold()
	if err := s.ports.Restore(ctx); err != nil {
		return nil, err
	}
	if err := retryOnce(ctx, s.store.workspace.Enter); err != nil {
		return nil, err
	}
	checkOutages := s.ports.tunnels.watchOutages()
	return func(exit int) error { return errors.Join(checkOutages(exit), s.store.leave(ctx)) }, nil
}

func (s *sandbox) Push(ctx context.Context, dir string, paths ...string) (string, error) {
	if err := s.store.workspace.Push(ctx, dir, paths...); err != nil {
		return "", err
	}
	return s.Sandbox.Push(ctx, dir, paths...)
}

func (s *sandbox) Pull(ctx context.Context, _ string) error { return s.store.workspace.Pull(ctx) }

func (s *sandbox) Image(ctx context.Context, request runners.ImageRequest) (runners.Image, error) {
	return s.images.Image(ctx, request)
}

func (s *sandbox) Build(ctx context.Context, build runners.Build, source runners.BuildSource, log io.Writer) error {
	if err := s.refuser().check(runners.Need{Build: &build}); err != nil {
		return err
	}
	return s.builder.build(ctx, build, source, log)
}

// Ensure only takes note. A network is who knows whose names, and the first pod that mounts a volume makes its folder.
func (s *sandbox) Ensure(ctx context.Context, shared runners.Shared) error {
	var name string
	if shared.Network != nil {
		name = shared.Network.Name
	} else {
		name = shared.Volume.Name
	}
	if noted, err := s.notes.read(); err != nil || shared.External && slices.Contains(noted.Shared, name) {
		return err
	}
	if err := s.refuser().check(runners.Need{Shared: &shared}); err != nil {
		return err
	}
	if shared.Volume != nil {
		if err := s.store.create(ctx); err != nil {
			return err
		}
	}
	return s.notes.change(func(noted *notesContent) { noted.Shared = append(noted.Shared, name) })
}

func (s *sandbox) Neighbors(context.Context, runners.Kind) ([]runners.Resource, error) {
	return nil, nil
}

// Create does not wait for the pod, so that all start side by side.
func (s *sandbox) Create(ctx context.Context, workload runners.Workload) error {
	if err := s.refuser().check(runners.Need{Workload: &workload}); err != nil {
		return err
	}
	c := workload.Container
	if _, err := s.pods.find(ctx, c.Name); err == nil {
		return fmt.Errorf("the name %s: %w", c.Name, runners.ErrConflict)
	} else if !errors.Is(err, runners.ErrNotFound) {
		return err
	}
	from, err := s.images.resolve(ctx, runners.ImageRequest{Ref: c.Image, Platform: c.Platform, Policy: "missing"})
	if err != nil {
		return err
	} else if len(commandOf(c, from)) == 0 {
		return &runners.Failure{Message: fmt.Sprintf("neither %s nor its image has a command", titleOf(c, s.id)), Fix: "Give the service a command."}
	}
	name := s.podName(titleOf(c, s.id))
	id, made := identityOf(c, s.id, name), servicePod{sandbox: s.id, container: c, image: from, helperImage: s.cluster.helperImage}
	if id.Stored, err = s.store.mounts(ctx, workload, name); err != nil {
		return err
	}
	id.Private = slices.DeleteFunc(slices.Clone(from.Volumes), func(target string) bool {
		return slices.ContainsFunc(id.Stored, func(mount storedMount) bool { return mount.Target == target })
	})
	made.stored = id.Stored
	if made.pullSecret, err = s.images.pullSecret(ctx, s.anchor, from); err != nil {
		return err
	}
	meta, err := s.anchor.own(ctx, name, serviceRole)
	if err != nil {
		return err
	}
	p, err := s.pods.create(ctx, api.Pod{Meta: meta, Spec: made.spec()}, id)
	if err != nil {
		return err
	}
	s.beginSetup(p, made, workload.Archive)
	return s.ports.declare(ctx, c)
}

// podName differs each time, since a node may still be ending the pod that the container had before.
func (s *sandbox) podName(title string) string {
	word := strings.Trim(regexp.MustCompile(`[^a-z0-9]+`).ReplaceAllString(strings.ToLower(title), "-"), "-")
	return fmt.Sprintf("%s-%.24s-%s", runners.ProjectName(s.id), word, strings.ToLower(rand.Text()[:5]))
}

// beginSetup gives a pod its settings and files as soon as it is up, and waits until its volumes are filled.
func (s *sandbox) beginSetup(p *pod, made servicePod, archive []byte) {
	setUp := func(ctx context.Context) error {
		if len(made.stored) > 0 { // It has no node until the files have one.
			if _, err := s.store.pod(ctx); err != nil {
				return err
			}
		}
		if err := p.awaitUp(ctx); err != nil {
			return err
		}
		if _, err := p.shell.tell(ctx, setupScript(made.container, made.image)); err != nil {
			return err
		}
		if slices.ContainsFunc(made.stored, func(mount storedMount) bool { return mount.fills }) {
			if err := p.awaitFilled(ctx); err != nil {
				return err
			}
		}
		if len(archive) == 0 {
			return nil
		}
		return p.unpack(ctx, bytes.NewReader(archive))
	}
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		err = setUp(p.alive)
	}()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setups[p] = func(ctx context.Context) error {
		select {
		case <-done:
			return cmp.Or(context.Cause(p.alive), err)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (p *pod) awaitFilled(ctx context.Context) error {
	for began := time.Now(); ; {
		complaints, exit, err := p.shell.ask(ctx, "[ -e /.cuebox/filled ] && $bb cat /.cuebox/filled")
		if err != nil || exit == 0 && complaints == "" {
			return err
		} else if exit == 0 {
			return clusterError("Raise kubernetes.storage if the claim is full, or set the volume's nocopy.", "cannot copy the image of %s into its volumes: %s", p.Title, complaints)
		}
		if err := sleep(ctx, min(10*time.Millisecond+time.Since(began)/10, time.Second)); err != nil {
			return err
		}
	}
}

func (s *sandbox) awaitSetup(ctx context.Context, p *pod) error {
	s.mu.Lock()
	await := s.setups[p]
	s.mu.Unlock()
	if await == nil {
		return p.awaitUp(ctx)
	}
	return await(ctx)
}

func (s *sandbox) Start(ctx context.Context, container string) (runners.Instance, error) {
	started := s.instance(container)
	p, err := started.pod(ctx)
	if err != nil {
		return nil, err
	}
	s.anchor.hold()
	if err := s.pods.shareHosts(ctx, p); err != nil {
		return nil, err
	}
	if err := s.store.refresh(ctx); err != nil {
		return nil, err
	}
	if err := s.ports.Open(ctx, container); err != nil {
		return nil, err
	}
	complaint, exit, err := p.shell.ask(ctx, "start "+rand.Text())
	switch {
	case err == nil && exit == 0:
		return started, nil
	case err == nil && strings.HasPrefix(complaint, "exec: "):
		err = &runners.Failure{Message: complaint, Err: runners.ErrNoProgram}
	case err == nil:
		err = errors.New(complaint)
	}
	return nil, errors.Join(err, s.ports.Close(context.WithoutCancel(ctx), container))
}

func (s *sandbox) instance(container string) *instance {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.instances[container] == nil {
		s.instances[container] = &instance{sandbox: s, name: container}
	}
	return s.instances[container]
}

func (s *sandbox) Attach(container string) (runners.Instance, error) {
	return s.instance(container), nil
}
