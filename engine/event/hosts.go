package event

import "fmt"

// Host is an outside host that was asked for under constraints.allowed_hosts.
type Host struct {
	// Name may be an address, or any text that a program sent.
	Name string
	// Port is zero if the name was only looked up.
	Port int
	// From names the step, service or process that asked.
	From    string
	Allowed bool
	// Reason says why it was refused, and Suggestion is the entry that would allow it, if one would.
	Reason, Suggestion string
}

// Entry returns the host as constraints.allowed_hosts would list it.
func (h Host) Entry() string {
	if h.Port == 0 {
		return h.Name
	}
	return fmt.Sprint(h.Name, ":", h.Port)
}
