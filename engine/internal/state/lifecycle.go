package state

import (
	"fmt"
	"slices"
)

// State is where a sandbox is in its life.
type State string

// The states.
const (
	Requested    State = "requested"
	Provisioning State = "provisioning"
	Ready        State = "ready"
	Active       State = "active"
	Expired      State = "expired"
	Failed       State = "failed"
	Destroying   State = "destroying"
	Destroyed    State = "destroyed"
)

// next returns the states that may follow s. Watch mode goes back to
// provisioning, a kept sandbox expires wherever a killed run left it, and a removal that was cut short is begun again.
func (s State) next() []State {
	switch s {
	case Requested:
		return []State{Provisioning, Failed, Destroying}
	case Provisioning:
		return []State{Provisioning, Ready, Expired, Failed, Destroying}
	case Ready:
		return []State{Active, Provisioning, Expired, Failed, Destroying}
	case Active:
		return []State{Ready, Provisioning, Expired, Failed, Destroying}
	case Failed:
		return []State{Provisioning, Expired, Destroying}
	case Expired:
		return []State{Destroying}
	case Destroying:
		return []State{Destroying, Destroyed, Failed}
	}
	return nil
}

// MoveError says that something was asked of a sandbox that its state does not allow.
type MoveError struct {
	ID    string
	State State
	// Move completes "cannot", as in "be extended".
	Move string
}

func (e *MoveError) Error() string {
	return fmt.Sprintf("sandbox %s is %s, so it cannot %s", e.ID, e.State, e.Move)
}

// MoveTo changes the record's state, if the move is legal.
func (r *Record) MoveTo(to State) error {
	if !slices.Contains(r.State.next(), to) {
		return &MoveError{ID: r.ID, State: r.State, Move: "become " + string(to)}
	}
	r.State = to
	return nil
}

// Require returns a [MoveError] for move unless the record is in one of the given states.
func (r *Record) Require(move string, states ...State) error {
	if !slices.Contains(states, r.State) {
		return &MoveError{ID: r.ID, State: r.State, Move: move}
	}
	return nil
}
