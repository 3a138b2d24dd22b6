package daemon

import (
	"context"
	"io"
	"log/slog"
	"net"
	"time"

	"github.com/cuebox/cuebox/runners"
)

// traced returns a place whose calls are logged, if there is a log. The wrappers
// embed nothing, so one that lacks a method does not compile.
func (p place) traced(log *slog.Logger, mask func(string) string) place {
	if log == nil {
		return p
	}
	if mask == nil {
		mask = func(text string) string { return text }
	}
	onHost := tracer{log.With("runner", "host"), mask}
	traced := place{host: tracedHost{p.host, onHost}}
	if p.confiner != nil {
		traced.confiner = tracedConfiner{p.confiner, onHost}
	}
	if p.engine != nil {
		traced.engine = tracedContainers{p.engine, tracer{log.With("runner", p.engine.Info().Name), mask}}
	}
	return traced
}

// tracer logs calls by the names of what they concern. It leaves out arguments and environments.
type tracer struct {
	log  *slog.Logger
	mask func(string) string
}

// call is deferred as `defer t.call(…)(&err)`.
func (t tracer) call(method, subject string) func(*error) {
	began := time.Now()
	return func(err *error) {
		log := t.log.With("of", t.mask(subject), "took", time.Since(began).Round(100*time.Microsecond))
		if *err != nil {
			log = log.With("error", t.mask((*err).Error()))
		}
		log.Info(method)
	}
}

type tracedHost struct {
	host runners.Host
	tracer
}

func (h tracedHost) Info() runners.HostInfo { return h.host.Info() }
func (h tracedHost) Close() error           { return h.host.Close() }

func (h tracedHost) Start(ctx context.Context, cmd runners.Command) (_ runners.Process, err error) {
	defer h.call("Start", cmd.Args[0])(&err)
	return h.host.Start(ctx, cmd)
}

func (h tracedHost) Push(ctx context.Context, sandbox, dir string, paths ...string) (_ string, err error) {
	defer h.call("Push", dir)(&err)
	return h.host.Push(ctx, sandbox, dir, paths...)
}

func (h tracedHost) Pull(ctx context.Context, sandbox, dir string) (err error) {
	defer h.call("Pull", dir)(&err)
	return h.host.Pull(ctx, sandbox, dir)
}

func (h tracedHost) ReadFile(ctx context.Context, path string) (_ []byte, err error) {
	defer h.call("ReadFile", path)(&err)
	return h.host.ReadFile(ctx, path)
}

func (h tracedHost) Dial(ctx context.Context, network, address string) (_ net.Conn, err error) {
	defer h.call("Dial", address)(&err)
	return h.host.Dial(ctx, network, address)
}

func (h tracedHost) Lock(ctx context.Context, name string) (_ runners.Lock, err error) {
	defer h.call("Lock", name)(&err)
	return h.host.Lock(ctx, name)
}

func (h tracedHost) Clear(ctx context.Context, sandbox string) (err error) {
	defer h.call("Clear", sandbox)(&err)
	return h.host.Clear(ctx, sandbox)
}

type tracedConfiner struct {
	confiner runners.Confiner
	tracer
}

func (h tracedConfiner) Confines(ctx context.Context) runners.ConfinementSupport {
	defer h.call("Confines", "")(new(error))
	return h.confiner.Confines(ctx)
}

func (h tracedConfiner) StartConfined(ctx context.Context, cmd runners.Command, limits runners.Confinement) (_ runners.ConfinedProcess, err error) {
	defer h.call("StartConfined", cmd.Args[0])(&err)
	return h.confiner.StartConfined(ctx, cmd, limits)
}

func (h tracedConfiner) DialWithin(ctx context.Context, pid int, address string) (_ net.Conn, err error) {
	defer h.call("DialWithin", address)(&err)
	return h.confiner.DialWithin(ctx, pid, address)
}

type tracedContainers struct {
	engine runners.Containers
	tracer
}

func (c tracedContainers) Info() runners.EngineInfo { return c.engine.Info() }
func (c tracedContainers) Close() error             { return c.engine.Close() }

func (c tracedContainers) TagImage(ctx context.Context, ref, tag string) (err error) {
	defer c.call("TagImage", tag)(&err)
	return c.engine.TagImage(ctx, ref, tag)
}

func (c tracedContainers) SetPaused(ctx context.Context, container string, paused bool) (err error) {
	defer c.call("SetPaused", container)(&err)
	return c.engine.SetPaused(ctx, container, paused)
}

func (c tracedContainers) InspectImage(ctx context.Context, ref string) (_ runners.Image, err error) {
	defer c.call("InspectImage", ref)(&err)
	return c.engine.InspectImage(ctx, ref)
}

func (c tracedContainers) PullImage(ctx context.Context, ref, platform string, progress func(runners.Progress)) (err error) {
	defer c.call("PullImage", ref)(&err)
	return c.engine.PullImage(ctx, ref, platform, progress)
}

func (c tracedContainers) BuildImage(ctx context.Context, build runners.Build, buildContext io.Reader, log io.Writer) (_ string, err error) {
	defer c.call("BuildImage", build.Tag)(&err)
	return c.engine.BuildImage(ctx, build, buildContext, log)
}

func (c tracedContainers) CreateNetwork(ctx context.Context, network runners.Network) (err error) {
	defer c.call("CreateNetwork", network.Name)(&err)
	return c.engine.CreateNetwork(ctx, network)
}

func (c tracedContainers) CreateVolume(ctx context.Context, volume runners.Volume) (err error) {
	defer c.call("CreateVolume", volume.Name)(&err)
	return c.engine.CreateVolume(ctx, volume)
}

func (c tracedContainers) CreateContainer(ctx context.Context, container runners.Container) (_ string, err error) {
	defer c.call("CreateContainer", container.Name)(&err)
	return c.engine.CreateContainer(ctx, container)
}

func (c tracedContainers) List(ctx context.Context, kind runners.Kind, label string) (_ []runners.Resource, err error) {
	defer c.call("List", string(kind)+" "+label)(&err)
	return c.engine.List(ctx, kind, label)
}

func (c tracedContainers) Remove(ctx context.Context, resource runners.Resource) (err error) {
	defer c.call("Remove", resource.Name)(&err)
	return c.engine.Remove(ctx, resource)
}

func (c tracedContainers) Start(ctx context.Context, container string) (err error) {
	defer c.call("Start", container)(&err)
	return c.engine.Start(ctx, container)
}

func (c tracedContainers) Stop(ctx context.Context, container string, grace time.Duration) (err error) {
	defer c.call("Stop", container)(&err)
	return c.engine.Stop(ctx, container, grace)
}

func (c tracedContainers) Wait(ctx context.Context, container string) (_ int, err error) {
	defer c.call("Wait", container)(&err)
	return c.engine.Wait(ctx, container)
}

func (c tracedContainers) Inspect(ctx context.Context, container string) (_ runners.State, err error) {
	defer c.call("Inspect", container)(&err)
	return c.engine.Inspect(ctx, container)
}

func (c tracedContainers) Exec(ctx context.Context, container string, exec runners.Exec) (_ int, err error) {
	defer c.call("Exec", container)(&err)
	return c.engine.Exec(ctx, container, exec)
}

func (c tracedContainers) Logs(ctx context.Context, container string, follow bool, stdout, stderr io.Writer) (err error) {
	defer c.call("Logs", container)(&err)
	return c.engine.Logs(ctx, container, follow, stdout, stderr)
}

func (c tracedContainers) CopyTo(ctx context.Context, container, dir string, archive io.Reader) (err error) {
	defer c.call("CopyTo", container+":"+dir)(&err)
	return c.engine.CopyTo(ctx, container, dir, archive)
}

func (c tracedContainers) CopyFrom(ctx context.Context, container, path string, archive io.Writer) (err error) {
	defer c.call("CopyFrom", container+":"+path)(&err)
	return c.engine.CopyFrom(ctx, container, path, archive)
}
