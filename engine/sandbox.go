package engine

import (
	"context"
	"encoding/json"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/dockerfile"
	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/mask"
	"github.com/cuebox/cuebox/engine/internal/stack"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// sandbox is one sandbox in this process's hands: one that it is making, or one reopened from its record.
type sandbox struct {
	*Engine
	id      string
	plan    *plan.Plan
	options Options
	origin  origin
	// watched is set in watch mode, where Compose's develop rules apply.
	watched bool
	// children is for watch mode too.
	children children

	secrets map[string]string
	mask    *mask.Masker
	// unmasked names the secrets that a reopened sandbox was made with, and that today's caller lacks.
	unmasked spec.Problems

	// stack holds the host and the container engine too. It is nil until they are open.
	stack *stack.Stack
	// owner is nil unless this process has the right to change the sandbox.
	owner  *state.Ownership
	keeper *keeper
	claims map[string]runners.Lock
	// broke hears of a service or process that died.
	broke chan *fault.Error

	emitting sync.Mutex

	mu        sync.Mutex
	record    state.Record
	workspace *workspace.Workspace
	// builds holds the files of each build operation that has run.
	builds map[string]*dockerfile.Context
}

func (e *Engine) newSandbox(id string, p *plan.Plan, options Options) *sandbox {
	return &sandbox{
		Engine: e, id: id, plan: p, options: options, mask: mask.New(nil),
		claims: map[string]runners.Lock{}, broke: make(chan *fault.Error, 64), builds: map[string]*dockerfile.Context{},
		origin: checkout{}, record: newRecord(id, p, options.Labels),
	}
}

// establish does all that must come before the sandbox's first resource: it waits
// for its turn, starts the keeper, and writes the record.
func (s *sandbox) establish(ctx context.Context) error {
	if s.plan.Runner.Provisional {
		return noRunner(s.plan.Runner)
	}
	if err := s.connect(ctx, needsEngine(s.plan)); err != nil {
		return err
	}
	if s.stack.Engine != nil {
		s.record.Endpoint = s.stack.Engine.Info().Endpoint
	}
	if err := s.takeClaims(ctx); err != nil {
		return err
	}
	stored, err := json.Marshal(s.plan)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(s.config.StateDir, 0o700); err != nil {
		return unrecordable(err)
	}
	if s.keeper, err = s.startKeeper(); err != nil {
		return err
	}
	if s.owner, err = s.store.Create(ctx, s.record, stored); err != nil {
		return unrecordable(err)
	}
	s.emit(event.Moved{Profile: s.plan.Profile, To: string(state.Requested)})
	return os.MkdirAll(s.scratch(), 0o700)
}

func unrecordable(err error) error {
	return fault.Newf("cannot record the sandbox: %v", err).Fixf("Set CUEBOX_STATE_DIR to a folder that you can write to.")
}

func noRunner(choice plan.Runner) error {
	failure := fault.Newf("no runner is available")
	for _, passed := range choice.Passed {
		if passed.Name == "wsl2" && len(choice.Passed) > 1 && runtime.GOOS != "windows" {
			continue // nothing here can mend that
		}
		failure = failure.With(passed.Name, passed.Reason+"\n"+passed.Fix)
	}
	return failure.Fixf("`cuebox doctor` tells which runners work here.")
}

// connect opens the sandbox's host and, if wanted, its container engine. If only
// the engine fails, the sandbox is left with a stack that has none.
func (s *sandbox) connect(ctx context.Context, wantEngine bool) error {
	target := targetOf(s.record)
	host, err := s.host(ctx, target)
	if err != nil {
		return err
	}
	config := stack.Config{Sandbox: s.id, Host: host, Pending: s.store.Pending(s.id), Scratch: s.scratch(), Mask: s.mask}
	config.Broke = func(failure *fault.Error) {
		select {
		case s.broke <- failure:
		default: // enough has been heard
		}
	}
	if wantEngine {
		var containers runners.Containers
		if containers, err = s.containers(ctx, host, target); err == nil {
			config.Engine = containers
		}
	}
	s.stack = stack.New(ctx, config)
	return err
}

func (s *sandbox) reconnect(ctx context.Context) error {
	return s.connect(ctx, s.record.Endpoint != "" || needsEngine(s.plan))
}

func needsEngine(p *plan.Plan) bool {
	return includes(p, plan.KindCreate, plan.KindPull, plan.KindBuild)
}

// close lets go of the sandbox, whatever has become of it.
func (s *sandbox) close() {
	if s.stack != nil {
		s.stack.Close()
	}
	record := s.current()
	s.keeper.release(s.owner == nil || record.Kept || record.State == state.Destroyed)
	s.releaseLocks(func(string) bool { return true })
	if s.owner != nil {
		s.owner.Release()
	}
	if record.State == state.Destroyed {
		s.store.Retire(s.id)
	}
}

func (s *sandbox) scratch() string { return s.store.Path(s.id, "scratch") }

func includes(p *plan.Plan, kinds ...plan.Kind) bool {
	return slices.ContainsFunc(p.Operations, func(op plan.Operation) bool { return slices.Contains(kinds, op.Kind) })
}

// borrow connects to a plan's runner for work that needs no sandbox, and so leaves no record.
func (e *Engine) borrow(ctx context.Context, p *plan.Plan) (*sandbox, error) {
	if p.Runner.Provisional {
		failure := fault.From(noRunner(p.Runner))
		for _, evidence := range failure.Evidence {
			failure.Message += "\n    " + evidence.Title + ": " + strings.ReplaceAll(evidence.Text, "\n", "; ")
		}
		return nil, failure
	}
	s := e.newSandbox("", p, Options{})
	if err := s.connect(ctx, needsEngine(p)); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}
