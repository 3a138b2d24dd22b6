package daemon

import (
	"context"
	"log/slog"
	"net"
	"time"

	"github.com/cuebox/cuebox/runners"
)

// wrapped returns a place whose engine is watched, and whose calls are logged if there is a
// log. The wrappers embed nothing that they wrap, so one that lacks a method does not compile.
func (p place) wrapped(log *slog.Logger, mask func(string) string) place {
	if mask == nil {
		mask = func(text string) string { return text }
	}
	if p.engine != nil {
		watched := watchedEngine{p.engine, newWatchdog(p.engine), tracer{log, p.engine.Info().Name, mask}}
		if logger, ok := p.engine.(runners.TimedLogger); ok {
			p.timed = watchedLogger{watched, logger}
		}
		if archiver, ok := p.engine.(runners.ImageArchiver); ok {
			p.archiver = watchedArchiver{watched, archiver}
		}
		p.engine = watched
	}
	if log == nil {
		return p
	}
	onHost := tracer{log, "host", mask}
	p.host = tracedHost{p.host, onHost}
	if p.confiner != nil {
		p.confiner = tracedConfiner{p.confiner, onHost}
	}
	return p
}

// tracer logs calls by the names of what they concern. It leaves out arguments and environments.
type tracer struct {
	// log may be nil.
	log    *slog.Logger
	runner string
	mask   func(string) string
}

// call is deferred as `defer t.call(…)(&err)`.
func (t tracer) call(method, subject string) func(*error) {
	began := time.Now()
	return func(err *error) {
		if t.log == nil {
			return
		}
		log := t.log.With("runner", t.runner, "of", t.mask(subject), "took", time.Since(began).Round(100*time.Microsecond))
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
