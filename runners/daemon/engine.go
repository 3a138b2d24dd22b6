package daemon

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/cuebox/cuebox/runners"
)

// watchedEngine is the one way to an engine: every call is logged for -v, and none can hang.
type watchedEngine struct {
	engine runners.Containers
	dog    *watchdog
	tracer tracer
}

// begin returns the context for a call, and what is to be deferred as `defer end(&err)`.
func (c watchedEngine) begin(ctx context.Context, method, subject string, patience time.Duration) (_ context.Context, end func(*error)) {
	ctx, _, end = c.beginStream(ctx, method, subject, patience)
	return ctx, end
}

func (c watchedEngine) beginStream(ctx context.Context, method, subject string, patience time.Duration) (context.Context, *watchedCall, func(*error)) {
	logged := c.tracer.call(method, subject)
	ctx, call := c.dog.watch(ctx, method, patience)
	return ctx, call, func(err *error) {
		cause := context.Cause(ctx)
		if *err != nil && errors.Is(cause, runners.ErrHung) {
			*err = cause
		}
		call.end(cause == nil)
		logged(err)
	}
}

func (c watchedEngine) beginLogs(ctx context.Context, container string, follow bool) (context.Context, *watchedCall, func(*error)) {
	if follow {
		return c.beginStream(ctx, "Logs", container, endless)
	}
	return c.beginStream(ctx, "Logs", container, quickCall)
}

func (c watchedEngine) Info() runners.EngineInfo { return c.engine.Info() }
func (c watchedEngine) Close() error             { return c.engine.Close() }

func (c watchedEngine) TagImage(ctx context.Context, ref, tag string) (err error) {
	ctx, end := c.begin(ctx, "TagImage", tag, slowCall)
	defer end(&err)
	return c.engine.TagImage(ctx, ref, tag)
}

func (c watchedEngine) SetPaused(ctx context.Context, container string, paused bool) (err error) {
	ctx, end := c.begin(ctx, "SetPaused", container, quickCall)
	defer end(&err)
	return c.engine.SetPaused(ctx, container, paused)
}

func (c watchedEngine) InspectImage(ctx context.Context, ref string) (_ runners.Image, err error) {
	ctx, end := c.begin(ctx, "InspectImage", ref, quickCall)
	defer end(&err)
	return c.engine.InspectImage(ctx, ref)
}

func (c watchedEngine) PullImage(ctx context.Context, ref, platform string, progress func(runners.Progress)) (err error) {
	ctx, end := c.begin(ctx, "PullImage", ref, endless)
	defer end(&err)
	return c.engine.PullImage(ctx, ref, platform, progress)
}

func (c watchedEngine) BuildImage(ctx context.Context, build runners.Build, buildContext io.Reader, log io.Writer) (_ string, err error) {
	ctx, end := c.begin(ctx, "BuildImage", build.Tag, endless)
	defer end(&err)
	return c.engine.BuildImage(ctx, build, buildContext, log)
}

func (c watchedEngine) CreateNetwork(ctx context.Context, network runners.Network) (err error) {
	ctx, end := c.begin(ctx, "CreateNetwork", network.Name, slowCall)
	defer end(&err)
	return c.engine.CreateNetwork(ctx, network)
}

func (c watchedEngine) CreateVolume(ctx context.Context, volume runners.Volume) (err error) {
	ctx, end := c.begin(ctx, "CreateVolume", volume.Name, slowCall)
	defer end(&err)
	return c.engine.CreateVolume(ctx, volume)
}

func (c watchedEngine) CreateContainer(ctx context.Context, container runners.Container) (_ string, err error) {
	ctx, end := c.begin(ctx, "CreateContainer", container.Name, slowCall)
	defer end(&err)
	return c.engine.CreateContainer(ctx, container)
}

func (c watchedEngine) List(ctx context.Context, kind runners.Kind, label string) (_ []runners.Resource, err error) {
	ctx, end := c.begin(ctx, "List", string(kind)+" "+label, quickCall)
	defer end(&err)
	return c.engine.List(ctx, kind, label)
}

func (c watchedEngine) Remove(ctx context.Context, resource runners.Resource) (err error) {
	patience := quickCall
	if resource.Kind == runners.KindVolume {
		patience = slowCall // it may hold millions of files
	}
	ctx, end := c.begin(ctx, "Remove", resource.Name, patience)
	defer end(&err)
	return c.engine.Remove(ctx, resource)
}

func (c watchedEngine) Start(ctx context.Context, container string) (err error) {
	ctx, end := c.begin(ctx, "Start", container, slowCall)
	defer end(&err)
	return c.engine.Start(ctx, container)
}

func (c watchedEngine) Stop(ctx context.Context, container string, grace time.Duration) (err error) {
	ctx, end := c.begin(ctx, "Stop", container, grace+quickCall)
	defer end(&err)
	return c.engine.Stop(ctx, container, grace)
}

func (c watchedEngine) Wait(ctx context.Context, container string) (_ int, err error) {
	// A wait is not watched: an idle sandbox asks its engine nothing.
	defer c.tracer.call("Wait", container)(&err)
	return c.engine.Wait(ctx, container)
}

func (c watchedEngine) Inspect(ctx context.Context, container string) (_ runners.State, err error) {
	ctx, end := c.begin(ctx, "Inspect", container, quickCall)
	defer end(&err)
	return c.engine.Inspect(ctx, container)
}

func (c watchedEngine) Exec(ctx context.Context, container string, exec runners.Exec) (_ int, err error) {
	ctx, end := c.begin(ctx, "Exec", container, endless)
	defer end(&err)
	return c.engine.Exec(ctx, container, exec)
}

func (c watchedEngine) Logs(ctx context.Context, container string, follow bool, stdout, stderr io.Writer) (err error) {
	ctx, call, end := c.beginLogs(ctx, container, follow)
	defer end(&err)
	return c.engine.Logs(ctx, container, follow, call.writer(stdout), call.writer(stderr))
}

func (c watchedEngine) CopyTo(ctx context.Context, container, dir string, archive io.Reader) (err error) {
	ctx, call, end := c.beginStream(ctx, "CopyTo", container+":"+dir, slowCall)
	defer end(&err)
	return c.engine.CopyTo(ctx, container, dir, watchedReader{call, archive})
}

func (c watchedEngine) CopyFrom(ctx context.Context, container, path string, archive io.Writer) (err error) {
	ctx, call, end := c.beginStream(ctx, "CopyFrom", container+":"+path, slowCall)
	defer end(&err)
	return c.engine.CopyFrom(ctx, container, path, call.writer(archive))
}

type watchedLogger struct {
	watchedEngine
	logger runners.TimedLogger
}

func (c watchedLogger) LogsWithTimes(ctx context.Context, container string, follow bool, stdout, stderr io.Writer) (err error) {
	ctx, call, end := c.beginLogs(ctx, container, follow)
	defer end(&err)
	return c.logger.LogsWithTimes(ctx, container, follow, call.writer(stdout), call.writer(stderr))
}

type watchedArchiver struct {
	watchedEngine
	archiver runners.ImageArchiver
}

func (c watchedArchiver) SaveImage(ctx context.Context, ref string, archive io.Writer) (err error) {
	ctx, call, end := c.beginStream(ctx, "SaveImage", ref, endless)
	defer end(&err)
	return c.archiver.SaveImage(ctx, ref, call.writer(archive))
}

func (c watchedArchiver) LoadImage(ctx context.Context, archive io.Reader) (err error) {
	ctx, call, end := c.beginStream(ctx, "LoadImage", "", endless)
	defer end(&err)
	return c.archiver.LoadImage(ctx, watchedReader{call, archive})
}
