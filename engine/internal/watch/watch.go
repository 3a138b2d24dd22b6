// Package watch keeps a sandbox warm, and after each change redoes what the change touches.
//
// [next] decides, and a loop carries its actions out with two helpers: [files] follows the
// checkout and keeps the workspace current, and [warm.Rounds] has the executor redo what is stale.
package watch

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/execute"
	"github.com/cuebox/cuebox/engine/internal/filewatch"
	"github.com/cuebox/cuebox/engine/internal/launch"
	"github.com/cuebox/cuebox/engine/internal/redo"
	"github.com/cuebox/cuebox/engine/internal/session"
	records "github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/internal/warm"
	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/engine/plan"
)

// Request is something that the user asks for, with the values of engine.WatchRequest.
type Request int

// The requests.
const (
	RerunAll Request = iota
	RerunFailed
	ProvisionAfresh
)

// Options says what to watch, and how.
type Options struct {
	// Plan reads the spec as it is now, and plans the profile.
	Plan   func(context.Context) (*plan.Plan, error)
	Launch launch.Options
	Events event.Sink
	Jobs   int
	Poll   bool
	// Requests may be nil, and is never closed.
	Requests <-chan Request
	// Transcripts are the files that events are written to. Their changes do not count.
	Transcripts []fs.FileInfo
}

// Run watches the repository in dir until ctx ends, and then removes the sandbox.
func Run(ctx context.Context, env *session.Env, dir string, options Options) error {
	source := planSource{env: env, options: options}
	p, err := source.first(ctx, dir)
	for known := (&history{}); p != nil && err == nil; {
		p, err = runSandbox(ctx, source, p, known)
	}
	return err
}

// history outlasts a sandbox: restless files may be the very reason for the next, and its addresses are to be the same.
type history struct {
	pace   redo.Pace
	rounds *warm.Rounds
}

// runSandbox is watch mode over the life of one sandbox. It returns the plan of the next, if there is to be one.
func runSandbox(ctx context.Context, source planSource, p *plan.Plan, known *history) (successor *plan.Plan, err error) {
	draft, err := source.env.Draft(p, source.options.Events)
	if err != nil {
		return nil, err
	}
	owned, err := launch.New(ctx, draft, source.options.Launch)
	if err != nil {
		return nil, unlessEnded(ctx, err)
	}
	defer owned.Close()

	successor, err = watchSandbox(ctx, source, owned, known)
	if ctx.Err() != nil {
		successor, err = nil, nil
	}
	s := owned.Session
	teardownErr := execute.TearDown(ctx, s, source.options.Jobs)
	if teardownErr != nil && successor != nil && s.Handle.Record().State == records.Destroyed {
		s.Events.Warnf("%v", teardownErr) // a failed teardown step is no reason to stop watching
		return successor, nil
	}
	return successor, errors.Join(err, teardownErr)
}

func unlessEnded(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func watchSandbox(ctx context.Context, source planSource, owned *launch.Owned, known *history) (*plan.Plan, error) {
	s, options := owned.Session, source.options
	rounds := warm.NewRounds(owned, options.Jobs, known.rounds)
	known.rounds = rounds
	// Watching begins before the copy, so that no change can fall between the two.
	files, err := watchFiles(ctx, s, options, rounds)
	if err != nil {
		return nil, err
	}
	defer files.close()
	copying := session.WorkspaceOptions(s.Plan.Plan)
	copying.Watch = true
	if err := s.Files.Create(ctx, copying); err != nil {
		return nil, err
	}
	if err := s.Files.Push(ctx); err != nil {
		return nil, err
	}
	defer rounds.Stop()

	l := &loop{session: s, source: source, files: files, rounds: rounds}
	l.state = state{inPlace: s.Plan.Workspace.Strategy == workspace.None, pace: known.pace, replanCause: "the spec changed"} // the plan is older than the watcher
	l.handle(ctx, timerFired{})
	for l.successor == nil && ctx.Err() == nil {
		l.wait(ctx)
	}
	known.pace = l.state.pace
	return l.successor, nil
}

// loop feeds [next] with what happens, and carries out its actions.
type loop struct {
	session *session.Session
	source  planSource
	files   *files
	rounds  *warm.Rounds

	state     state
	timer     <-chan time.Time
	successor *plan.Plan
}

// wait waits for one thing to happen, and deals with it.
func (l *loop) wait(ctx context.Context) {
	finished, deaths := l.rounds.Done(), l.session.Stack.Supervisor.Deaths()
	if finished != nil {
		deaths = nil // the round listens itself
	}
	select {
	case <-ctx.Done():
	case batch, open := <-l.files.changes():
		if open {
			l.onBatch(ctx, batch)
		}
	case <-l.timer:
		l.handle(ctx, timerFired{})
	case <-finished:
		l.onRoundEnd(ctx)
	case death := <-deaths:
		l.rounds.ReportError(ctx, death)
	case request := <-l.source.options.Requests:
		l.handle(ctx, requested{request})
	}
}

func (l *loop) onBatch(ctx context.Context, batch filewatch.Batch) {
	// Whether a change is a step's output depends on whether its round has ended.
	select {
	case <-l.rounds.Done():
		l.onRoundEnd(ctx)
	default:
	}
	if changed, counts := l.files.take(ctx, batch); counts {
		l.handle(ctx, changed)
	}
}

func (l *loop) onRoundEnd(ctx context.Context) {
	l.rounds.Stop()
	l.handle(ctx, roundEnded{})
}

// handle follows an input through to the last action that comes of it.
func (l *loop) handle(ctx context.Context, in input) {
	for in != nil && l.successor == nil && ctx.Err() == nil {
		var actions []action
		l.state, actions = next(l.state, in)
		in = nil
		for _, a := range actions {
			in = l.perform(ctx, a)
		}
	}
}

// perform returns the action's outcome, if it has one.
func (l *loop) perform(ctx context.Context, a action) input {
	switch a := a.(type) {
	case stopRound:
		l.rounds.Stop()
	case beginRound:
		l.timer = nil
		if l.rounds.Begin(ctx, a.edits, a.blocked) {
			return roundBegan{}
		}
	case setTimer:
		l.timer = time.After(a.after)
	case notify:
		l.session.Events.Notef("%s", a.text)
	case syncFiles:
		var paths []string
		if a.all {
			l.rounds.Revalidate(askedCause)
			paths = []string{"."} // with what is not watched, such as node_modules
		}
		return l.files.sync(ctx, paths).synced
	case rescope:
		return l.files.rescope(ctx)
	case replan:
		return l.source.again(ctx, l.session, a.cause)
	case adoptPlan:
		if err := l.rounds.Adopt(a.plan, a.cause); err != nil {
			return planned{err: err}
		}
		return l.files.rescope(ctx)
	case replaceSandbox:
		l.successor = a.plan
	}
	return nil
}
