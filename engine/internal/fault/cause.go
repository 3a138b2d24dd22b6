package fault

import (
	"errors"
	"io"
	"net"
	"slices"
	"syscall"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// causeOf returns the cause that an error shows by its type, if any.
func causeOf(err error) event.Cause {
	if known, ok := errors.AsType[*Error](err); ok {
		return known.Cause
	}
	_, refused := errors.AsType[spec.Problems](err)
	_, exited := errors.AsType[*ExitError](err)
	if refused || exited {
		return event.CauseProject
	}
	_, unavailable := errors.AsType[*runners.UnavailableError](err)
	_, network := errors.AsType[*net.OpError](err)
	machine := []error{runners.ErrHung, runners.ErrConflict, runners.ErrNoSubnet, io.EOF, io.ErrUnexpectedEOF, syscall.ENOSPC, syscall.ENOMEM}
	if unavailable || network || slices.ContainsFunc(machine, func(kind error) bool { return errors.Is(err, kind) }) {
		return event.CauseInfrastructure
	}
	return ""
}
