package watch

import (
	"cmp"
	"time"

	"github.com/cuebox/cuebox/engine/internal/redo"
	"github.com/cuebox/cuebox/engine/plan"
)

// state is all that decides what watch mode does next.
type state struct {
	// inPlace is set if steps write to the checkout itself, so that a change may be their output.
	inPlace bool
	// running is set while a round is in flight, and spared once the user has been told that a change does not cancel it.
	running, spared bool
	// edits holds the changed files that no round has taken in yet.
	edits []string
	pace  redo.Pace
	// replanCause is why the spec must be read again before the next round, if it must.
	replanCause string
	// planErr is why the spec cannot be planned, and syncErr why the workspace is behind the checkout.
	planErr, syncErr error
	// afresh is set once the user has asked for a new sandbox.
	afresh bool
	// resume is what follows the sync or the planning that is under way, if that changes nothing.
	resume resume
}

type resume int

const (
	keepWaiting resume = iota
	startRound
	// takeUpEdits starts a round if edits have waited for the last one's end.
	takeUpEdits
)

// input is something that has happened, or the outcome of an action.
type input interface{ isInput() }

type (
	// filesChanged: a batch of changes is in the workspace. The urgent edits may cancel a round.
	filesChanged struct {
		synced
		urgent []string
	}
	// synced: the outcome of syncFiles or rescope. replanCause is set if a file of the plan is among the changes.
	synced struct {
		edits       []string
		replanCause string
		err         error
	}
	// planned: the outcome of replan. same is set if nothing differs, and fits if this sandbox can take the plan.
	planned struct {
		plan       *plan.Plan
		err        error
		cause      string
		same, fits bool
	}
	timerFired struct{}
	roundBegan struct{}
	roundEnded struct{}
	requested  struct{ request Request }
)

func (filesChanged) isInput() {}
func (synced) isInput()       {}
func (planned) isInput()      {}
func (timerFired) isInput()   {}
func (roundBegan) isInput()   {}
func (roundEnded) isInput()   {}
func (requested) isInput()    {}

// action is something to do. Only the last of a list has an outcome.
type action interface{ isAction() }

type (
	// stopRound cancels the round in flight, and waits for it.
	stopRound struct{}
	// beginRound redoes what the edits make stale, or reports what blocks that.
	beginRound struct {
		edits   []string
		blocked error
	}
	setTimer struct{ after time.Duration }
	notify   struct{ text string }
	// syncFiles brings in what could not be before and, with all, every file, for a round of every step.
	syncFiles struct{ all bool }
	// rescope makes the file watcher follow what the plan and its builds now read.
	rescope struct{}
	replan  struct{ cause string }
	// adoptPlan makes a plan this sandbox's, and then is like rescope.
	adoptPlan struct {
		plan  *plan.Plan
		cause string
	}
	// replaceSandbox ends this sandbox, for one with another plan.
	replaceSandbox struct{ plan *plan.Plan }
)

func (stopRound) isAction()      {}
func (beginRound) isAction()     {}
func (setTimer) isAction()       {}
func (notify) isAction()         {}
func (syncFiles) isAction()      {}
func (rescope) isAction()        {}
func (replan) isAction()         {}
func (adoptPlan) isAction()      {}
func (replaceSandbox) isAction() {}

const (
	askedCause = "you asked"
	// outputPause is how long nothing runs before a round's possible output is taken for an edit.
	// Whoever else keeps writing those files shows themselves meanwhile.
	outputPause = 600 * time.Millisecond
)

// next decides what to do about an input. It is pure.
func next(s state, in input) (state, []action) {
	switch in := in.(type) {
	case filesChanged:
		return s.onChange(in)
	case synced:
		return s.onSynced(in)
	case planned:
		return s.onPlanned(in)
	case timerFired:
		return s.startOver()
	case roundBegan:
		s.running, s.spared = true, false
	case roundEnded:
		s.running, s.resume = false, takeUpEdits
		return s, []action{rescope{}} // only a build shows what it copies
	case requested:
		s.running, s.resume = false, startRound
		s.afresh = s.afresh || in.request == ProvisionAfresh
		if s.afresh || s.planErr != nil {
			s.replanCause = askedCause
		}
		return s, []action{stopRound{}, syncFiles{all: in.request == RerunAll}}
	}
	return s, nil
}

func (s state) with(in synced) state {
	s.edits, s.syncErr, s.replanCause = redo.Merge(s.edits, in.edits), in.err, cmp.Or(in.replanCause, s.replanCause)
	return s
}

func (s state) onChange(in filesChanged) (state, []action) {
	wasBehind := s.syncErr != nil
	s = s.with(in.synced)
	switch {
	case wasBehind != (s.syncErr != nil):
		return s.startOver()
	case len(in.edits) == 0 && !s.inPlace && s.mustReplan(): // the spec may be left out of the workspace
		return s.replan(keepWaiting)
	case len(in.edits) == 0, len(in.urgent) == 0 && s.running:
		return s, nil
	case len(in.urgent) == 0:
		return s, []action{setTimer{outputPause}}
	case !s.running || s.pace.Rest(in.urgent) == 0:
		return s.startOver()
	}
	actions := []action{setTimer{s.pace.Rest(in.urgent)}}
	if !s.spared {
		s.spared = true
		text := in.urgent[0] + " keeps changing, so this round goes on until the changes stop; if it is not a source file, add it to watch.ignore"
		actions = append(actions, notify{text})
	}
	return s, actions
}

func (s state) onSynced(in synced) (state, []action) {
	s = s.with(in)
	switch {
	case s.resume == startRound:
		return s.startOver()
	case in.replanCause != "":
		return s.replan(s.resume)
	}
	return s.carryOn()
}

func (s state) onPlanned(in planned) (state, []action) {
	stillBad := in.err != nil && s.planErr != nil && in.err.Error() == s.planErr.Error()
	stillGood := in.err == nil && s.planErr == nil && !s.afresh && in.same
	if stillBad || stillGood {
		return s.carryOn()
	}
	s.running, s.planErr, s.resume = false, in.err, startRound
	switch {
	case in.err != nil:
		s, begin := s.begin()
		return s, append([]action{stopRound{}}, begin...)
	case s.afresh:
		return s, []action{stopRound{}, replaceSandbox{in.plan}}
	case !in.fits:
		return s, []action{stopRound{}, notify{in.cause + " in a way that takes a new sandbox"}, replaceSandbox{in.plan}}
	}
	return s, []action{stopRound{}, adoptPlan{in.plan, in.cause}}
}

func (s state) carryOn() (state, []action) {
	switch {
	case s.resume == startRound:
		return s.begin()
	case s.resume == keepWaiting:
	case len(s.edits) == 0:
		s.pace = redo.Pace{}
	case s.inPlace:
		return s, []action{setTimer{outputPause}}
	default:
		return s.startOver()
	}
	return s, nil
}

// startOver cancels the round in flight, if any, and leads to one that takes in all edits so far.
func (s state) startOver() (state, []action) {
	var stop, rest []action
	if s.running {
		s.pace.NoteCancel(s.edits)
		s.running, stop = false, []action{stopRound{}}
	}
	if s.mustReplan() {
		s, rest = s.replan(startRound)
	} else {
		s, rest = s.begin()
	}
	return s, append(stop, rest...)
}

// mustReplan is true of a plan that is bad, since any edit may mend it.
func (s state) mustReplan() bool { return s.replanCause != "" || s.planErr != nil }

func (s state) replan(then resume) (state, []action) {
	cause := cmp.Or(s.replanCause, redo.Describe(s.edits))
	s.replanCause, s.resume = "", then
	return s, []action{replan{cause}}
}

func (s state) begin() (state, []action) {
	begin := beginRound{edits: s.edits, blocked: cmp.Or(s.planErr, s.syncErr)}
	s.edits = nil
	return s, []action{begin}
}
