package confine

import (
	"context"
	"errors"
	"time"

	"github.com/cuebox/cuebox/runners"
)

// wrapped is the local host with its optional interfaces, which embedding it alone would hide.
type wrapped struct {
	runners.Host
	runners.Finder
	runners.Stopper
}

// The host of each system has a file of its own, and this holds for all of them.
var _ interface {
	runners.Confiner
	runners.Finder
	runners.Stopper
} = (*host)(nil)

func wrap(local runners.Host) wrapped {
	w := wrapped{local, lacking{}, lacking{}}
	if finder, ok := local.(runners.Finder); ok {
		w.Finder = finder
	}
	if stopper, ok := local.(runners.Stopper); ok {
		w.Stopper = stopper
	}
	return w
}

// lacking stands in for what a host is not. It gives out no mark, so it is never asked about one.
type lacking struct{ runners.Finder }

func (lacking) Mark(runners.Process) string { return "" }

func (lacking) StopProcess(context.Context, string, string, time.Duration) error {
	return errors.ErrUnsupported
}
