// Package supervise tells when a sandbox's services and processes are ready, and notices when they die.
package supervise

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/mask"
	"github.com/cuebox/cuebox/engine/internal/timeline"
	"github.com/cuebox/cuebox/runners"
)

// Instance is what the supervisor needs of a [runners.Instance]. A host process is one too.
type Instance interface {
	Status(ctx context.Context) (runners.Status, error)
	Wait(ctx context.Context, startedAt time.Time) (int, error)
	Exec(ctx context.Context, exec runners.Exec) (int, error)
	Logs(ctx context.Context, follow bool, stdout, stderr io.Writer) error
	Address(port int) (string, bool)
	Sockets(ctx context.Context) (runners.Sockets, error)
	OOMKills(ctx context.Context) int
}

// Service is a started container or process.
type Service struct {
	// Key is the container's name, or [ProcessKey]. Name is what the user calls it.
	Key, Name string
	Instance  Instance
	// Container has its restart policy and health check. It is zero for a process.
	Container runners.Container
}

const processPrefix = "process:"

// ProcessKey cannot be a container's name.
func ProcessKey(name string) string { return processPrefix + name }

// Supervisor watches the services of one sandbox. It is safe for concurrent use.
type Supervisor struct {
	// TimedLogs, if it is set before use, tells when containers printed their lines.
	TimedLogs runners.TimedLogger

	mask   *mask.Masker
	deaths chan *fault.Error
	// validating is set while validate steps run, when not even a restart policy excuses a death.
	validating atomic.Bool
	// forwardsFail is set once a published port has not opened in time. No other is then waited for.
	forwardsFail atomic.Bool

	// watching lasts as long as the supervisor, so that services are watched between operations.
	watching context.Context
	stop     context.CancelFunc
	watchers sync.WaitGroup

	mu      sync.Mutex
	members []*member
}

// New returns a supervisor with nothing to watch.
func New(ctx context.Context, masker *mask.Masker) *Supervisor {
	s := &Supervisor{mask: masker, deaths: make(chan *fault.Error, 64)}
	s.watching, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	return s
}

// Close stops watching the services, and leaves them running.
func (s *Supervisor) Close() {
	s.stop()
	s.watchers.Wait()
}

// Deaths tells of each service that dies after it was ready.
func (s *Supervisor) Deaths() <-chan *fault.Error { return s.deaths }

func (s *Supervisor) report(death *fault.Error) {
	select {
	case s.deaths <- death:
	default: // The buffer is full; the first deaths are the ones that matter.
	}
}

// Watch follows a service that has just started.
func (s *Supervisor) Watch(ctx context.Context, service Service) error {
	m, err := s.add(ctx, service, starting)
	if err == nil {
		first := m.lastStatus()
		s.watchers.Go(func() { s.follow(s.watching, m, first) })
	}
	return err
}

// Adopt takes in a service that another program started, so that its output can be read. It is not watched.
func (s *Supervisor) Adopt(ctx context.Context, service Service) error {
	_, err := s.add(ctx, service, excused)
	return err
}

func (s *Supervisor) add(ctx context.Context, service Service, first role) (*member, error) {
	m := &member{service: service, mask: s.mask, role: first, started: time.Now(), exit: runners.MissedExit, ended: make(chan struct{})}
	if _, err := m.refresh(ctx); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.members = append(s.members, m)
	return m, nil
}

// follow watches a member through its restarts to its last exit.
func (s *Supervisor) follow(ctx context.Context, m *member, run runners.Status) {
	for ; ; run = m.lastStatus() {
		exit, err := m.service.Instance.Wait(ctx, run.StartedAt)
		if ctx.Err() != nil {
			return
		}
		_, _ = m.refresh(ctx) // for the report, which stands without it
		if err == nil && (exit == runners.MissedExit || willRestart(m.service.Container, exit, run.Restarts)) {
			if m.endRun(run, exit) && s.validating.Load() {
				s.report(m.exited(ctx, m.lastExit(), s.phase()))
			}
			if m.awaitRestart(ctx, run) {
				continue
			}
		}
		if m.end(exit, err) && ctx.Err() == nil {
			s.report(m.death(ctx, s.phase()))
		}
		return
	}
}

const duringValidate = "during validate"

func (s *Supervisor) phase() string {
	if s.validating.Load() {
		return duringValidate
	}
	return "after it was started"
}

// member returns nil if nothing with this key was started.
func (s *Supervisor) member(key string) *member {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.members, func(m *member) bool { return m.service.Key == key }); i >= 0 {
		return s.members[i]
	}
	return nil
}

func (s *Supervisor) all() []*member {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.members)
}

// Address returns where the host reaches a started container's TCP port, if that is published.
func (s *Supervisor) Address(container string, port int) (string, bool) {
	if m := s.member(container); m != nil {
		return m.service.Instance.Address(port)
	}
	return "", false
}

// Excuse makes sure that a service's exit is no longer reported as a death.
func (s *Supervisor) Excuse(key string) {
	if m := s.member(key); m != nil {
		m.settle(excused)
	}
}

// Forget drops a service that is about to be ended on purpose, and reports whether it was started.
func (s *Supervisor) Forget(key string) bool {
	s.Excuse(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	before := len(s.members)
	s.members = slices.DeleteFunc(s.members, func(m *member) bool { return m.service.Key == key })
	return len(s.members) < before
}

// Unhealthy names the services that have died, have lost a process to the OOM killer, or are not as the tests found them.
func (s *Supervisor) Unhealthy() (names []string) {
	for _, m := range s.all() {
		if m.isUnhealthy() {
			names = append(names, m.service.Name)
		}
	}
	return names
}

// Output is what a service has printed.
type Output struct {
	Name     string
	Restarts int
	// Copy masks secrets.
	Copy timeline.Copy
	// FailedStart returns the last lines of a start that failed before validation, if a restart followed it.
	FailedStart func(ctx context.Context) string
}

// Outputs returns the output of all that was started, sorted by name.
func (s *Supervisor) Outputs() (outputs []Output) {
	for _, m := range s.all() {
		output := s.outputOf(m)
		outputs = append(outputs, Output{
			Name: m.service.Name, Restarts: m.lastStatus().Restarts, Copy: output,
			FailedStart: func(ctx context.Context) string { return m.failedStart(ctx, output) },
		})
	}
	slices.SortFunc(outputs, func(a, b Output) int { return strings.Compare(a.Name, b.Name) })
	return outputs
}

func (s *Supervisor) outputOf(m *member) timeline.Copy {
	return func(ctx context.Context, w io.Writer, follow bool, at func(time.Time)) error {
		if at == nil || s.TimedLogs == nil || strings.HasPrefix(m.service.Key, processPrefix) {
			return m.copyOutput(ctx, w, follow)
		}
		// The times go before the masking, or they would cut a secret of several lines.
		stdout, stderr := s.mask.Writer(w), s.mask.Writer(w)
		out, errOut := &timeline.Unstamper{To: stdout, At: at}, &timeline.Unstamper{To: stderr, At: at}
		err := s.TimedLogs.LogsWithTimes(ctx, m.service.Key, follow, out, errOut)
		return cmp.Or(err, out.Close(), errOut.Close(), stdout.Close(), stderr.Close())
	}
}

// backoff paces attempts so that the time lost to waiting stays a small share of the time spent.
func backoff(since time.Time) time.Duration {
	return min(5*time.Millisecond+time.Since(since)/20, 500*time.Millisecond)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
