package daemon

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/posix"
)

const (
	loopback = "127.0.0.1"
	// enginePatience is how long an engine may take to notice a death.
	enginePatience = 10 * time.Second
)

type instance struct {
	place place
	proc  *proc
	name  string
	// definition is empty for a container that another program created.
	definition *runners.Container
	// outOfSight is set if its process runs but is not in /proc, although others are. noCat is set if its image has none.
	outOfSight, noCat atomic.Bool

	mu sync.Mutex
	// last is the latest state that the engine reported, and inProc says that its process has been found in /proc.
	last   runners.State
	inProc bool
	// nextRead is when a command may read its sockets again.
	nextRead time.Time
}

func newInstance(found place, proc *proc, name string, definition *runners.Container) *instance {
	return &instance{place: found, proc: proc, name: name, definition: cmp.Or(definition, &runners.Container{})}
}

func (i *instance) known() (last runners.State, inProc bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.last, i.inProc
}

func (i *instance) inspect(ctx context.Context) (runners.State, error) {
	state, err := i.place.engine.Inspect(ctx, i.name)
	i.mu.Lock()
	defer i.mu.Unlock()
	if err == nil && !state.StartedAt.Before(i.last.StartedAt) { // answers may overtake each other
		i.last, i.inProc = state, i.inProc && state.PID == i.last.PID
	}
	return state, err
}

// alive looks for the process of state in /proc.
func (i *instance) alive(ctx context.Context, state runners.State) bool {
	found := i.proc.alive(ctx, state)
	i.mu.Lock()
	defer i.mu.Unlock()
	if state.PID == i.last.PID {
		i.inProc = found
	}
	return found
}

func (i *instance) Status(ctx context.Context) (runners.Status, error) {
	state, err := i.state(ctx)
	return runners.Status{
		Running: state.Running, Paused: state.Paused, Restarting: state.Restarting, ExitCode: state.ExitCode, OOMKilled: state.OOMKilled,
		Restarts: state.Restarts, StartedAt: state.StartedAt, Lags: !i.proc.works.Load(),
		Forwarded: !i.proc.works.Load() && !i.place.engine.Info().Distant && i.place.ports == nil,
	}, err
}

// state asks the engine only if the process is not in /proc. It is then out of
// sight, or it is gone, which the engine takes a while to notice.
func (i *instance) state(ctx context.Context) (runners.State, error) {
	last, _ := i.known()
	if i.alive(ctx, last) && !i.definition.Controlled { // /proc does not tell of a pause
		return last, nil
	}
	for began := time.Now(); ; {
		state, err := i.inspect(ctx)
		unchanged := last.Running && !last.Restarting && state.Running && !state.Restarting && state.StartedAt.Equal(last.StartedAt)
		if err != nil || !unchanged || !i.proc.works.Load() || i.outOfSight.Load() || i.alive(ctx, state) {
			return state, err
		}
		i.outOfSight.Store(time.Since(began) > enginePatience)
		if err := sleep(ctx, backoff(began)); err != nil {
			return state, err
		}
	}
}

// Wait also looks for a restart, since Podman's wait sleeps through a quick one.
func (i *instance) Wait(ctx context.Context, startedAt time.Time) (int, error) {
	last, _ := i.known()
	i.alive(ctx, last) // learn whether /proc works while the process is still there
	if policy := i.definition.Restart; policy == "" || policy == "no" {
		return i.place.engine.Wait(ctx, i.name)
	}
	var looking sync.WaitGroup
	defer looking.Wait()
	restarted := errors.New("restarted")
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	looking.Go(func() {
		for sleep(ctx, time.Second) == nil {
			if state, _ := i.state(ctx); state.StartedAt.After(startedAt) {
				stop(restarted)
			}
		}
	})
	exit, err := i.place.engine.Wait(ctx, i.name)
	if err != nil && errors.Is(context.Cause(ctx), restarted) {
		return runners.MissedExit, nil
	}
	return exit, err
}

func (i *instance) Stop(ctx context.Context, grace time.Duration) error {
	err := i.place.engine.Stop(ctx, i.name, grace)
	if err != nil && i.place.engine.SetPaused(ctx, i.name, false) == nil { // Podman stops no paused container.
		return i.place.engine.Stop(ctx, i.name, grace)
	}
	return err
}

func (i *instance) Exec(ctx context.Context, exec runners.Exec) (int, error) {
	return i.place.engine.Exec(ctx, i.name, exec)
}

func (i *instance) Logs(ctx context.Context, follow bool, stdout, stderr io.Writer) error {
	return i.place.engine.Logs(ctx, i.name, follow, stdout, stderr)
}

func (i *instance) Unpack(ctx context.Context, archive io.Reader) error {
	return i.place.engine.CopyTo(ctx, i.name, "/", archive)
}

func (i *instance) sharesHostNetwork() bool { return i.definition.Networking.Mode == "host" }

func (i *instance) Address(port int) (string, bool) {
	host := i.place.engine.Info().PublishHost
	if i.sharesHostNetwork() {
		return net.JoinHostPort(host, strconv.Itoa(port)), true
	}
	last, _ := i.known()
	for _, published := range last.Ports {
		if published.Container == port && published.Protocol == "tcp" && published.Host != 0 {
			if ip := net.ParseIP(published.HostIP); ip != nil && !ip.IsUnspecified() && host == loopback {
				host = published.HostIP
			}
			return net.JoinHostPort(host, strconv.Itoa(published.Host)), true
		}
	}
	return "", false
}

func (i *instance) Dial(ctx context.Context, port int) (net.Conn, error) {
	if i.place.ports != nil {
		return i.place.ports.dial(ctx, i.name, i.definition.Networking.Mode, port)
	}
	if address, ok := i.Address(port); ok {
		return i.place.host.Dial(ctx, "tcp", address)
	}
	if i.place.confiner == nil {
		return nil, fmt.Errorf("port %d is not published", port)
	}
	state, err := i.stateOnHost(ctx)
	if err != nil {
		return nil, err
	}
	ip := loopback
	if networks := slices.Sorted(maps.Keys(state.Addresses)); len(networks) > 0 && state.Addresses[networks[0]] != "" {
		ip = state.Addresses[networks[0]]
		if slices.Contains(i.place.gatewayFiles.list(runners.KindNetwork), networks[0]) {
			return i.place.dialFromGateway(ctx, networks[0], net.JoinHostPort(ip, strconv.Itoa(port)))
		}
	}
	address := net.JoinHostPort(ip, strconv.Itoa(port))
	if ip == loopback || i.place.engine.Info().Rootless || i.place.dropsHostAddress(ctx) {
		return i.place.confiner.DialWithin(ctx, state.PID, address)
	}
	return i.place.host.Dial(ctx, "tcp", address)
}

// stateOnHost returns the state only if its pid and addresses mean the same on the host.
func (i *instance) stateOnHost(ctx context.Context) (runners.State, error) {
	if last, _ := i.known(); i.alive(ctx, last) {
		return last, nil
	}
	state, err := i.inspect(ctx)
	switch {
	case err != nil:
	case !state.Running:
		err = runners.ErrNotRunning
	case !i.alive(ctx, state):
		err = errors.New("the engine runs in another machine, whose internal networks cannot be reached from here")
	}
	return state, err
}

func (i *instance) Sockets(ctx context.Context) (runners.Sockets, error) {
	// What listens in a shared namespace may be anybody's.
	if i.sharesHostNetwork() || i.noCat.Load() {
		return runners.Sockets{}, errors.ErrUnsupported
	}
	if last, inProc := i.known(); inProc || i.alive(ctx, last) {
		return i.proc.sockets(ctx, last.PID), nil
	}
	i.mu.Lock()
	pause := time.Until(i.nextRead)
	i.mu.Unlock()
	if err := sleep(ctx, pause); err != nil {
		return runners.Sockets{}, err
	}
	tables, exit, err := i.cat(ctx, "/proc/self/net/tcp", "/proc/self/net/tcp6", "/proc/self/net/unix")
	i.mu.Lock()
	i.nextRead = time.Now().Add(100 * time.Millisecond)
	i.mu.Unlock()
	if err == nil && (exit == 126 || exit == 127) {
		i.noCat.Store(true)
		return runners.Sockets{}, errors.ErrUnsupported
	}
	return posix.ParseSockets(tables), err
}

func (i *instance) OOMKills(ctx context.Context) int {
	if last, inProc := i.known(); inProc {
		return i.proc.oomKills(ctx, last)
	}
	// Without a limit that holds, the cgroup that it sees is not its own.
	if i.definition.Limits.Memory == 0 || !i.place.engine.Info().Enforces.Memory {
		return 0
	}
	// One of the two files is missing, so the status says nothing.
	counters, _, _ := i.cat(ctx, "/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")
	return parseOOMKills(counters)
}

func (i *instance) cat(ctx context.Context, files ...string) (text string, exit int, err error) {
	var output bytes.Buffer
	exit, err = i.Exec(ctx, runners.Exec{Args: append([]string{"cat"}, files...), Streams: runners.Streams{Stdout: &output}})
	return output.String(), exit, err
}
