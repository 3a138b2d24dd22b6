package runners

import (
	"context"
	"errors"
	"io"
	"time"
)

// ErrDamaged means that a [Base] is not as it was saved.
var ErrDamaged = errors.New("the saved data has changed")

// VolumeStore saves the data of a sandbox where the sandbox lives, and gives clones of it to others.
// Owners, modes and links survive.
type VolumeStore interface {
	// Frozen calls do while no container of the sandbox runs, so that what they
	// have stored is as after a power cut, which databases survive.
	Frozen(ctx context.Context, do func() error) error
	// Save copies places into a new base, which appears whole or not at all. around makes the copy by
	// calling its argument; what the places hold in memory lasts until it returns.
	Save(ctx context.Context, base Base, places Places, around func(copyAll func() error) error) (Base, error)
	// Clone puts into places what the first of a base held, in their order. Volumes are made anew, so no container
	// may refer to one. The base cannot be removed until the sandbox is, or clones another.
	// It returns [ErrDamaged] before it changes a place. The zero base leaves the places empty.
	Clone(ctx context.Context, base Base, places Places) error
	// Export writes a whole tar stream for each of a base's places, into the writer that each passes on.
	Export(ctx context.Context, base Base, helper Helper, each func(place int, write func(io.Writer) error) error) error
	// Import is Save from what Export wrote.
	Import(ctx context.Context, base Base, helper Helper, each func(place int, read func(io.Reader) error) error) (Base, error)
	// Bases lists the whole ones, anybody's, newest first.
	Bases(ctx context.Context) ([]Base, error)
	// RemoveBase returns [ErrConflict] if a sandbox has a clone of it.
	RemoveBase(ctx context.Context, base Base) error
}

// Base is saved data that never changes, and outlasts the sandbox that it came from.
type Base struct {
	// Entry and Owner are the caller's names for what it holds and for itself. They are letters and digits.
	Entry, Owner string
	// Places counts the volumes and folders that it holds.
	Places  int
	Expires time.Time

	// The store fills in the rest.
	Name    string
	Created time.Time
	Bytes   int64
	Method  CloneMethod
	// InUse is set if a sandbox has a clone of it.
	InUse bool
}

// CloneMethod is how a volume is cloned.
type CloneMethod string

// The methods, fastest first.
const (
	CloneByOverlay CloneMethod = "overlay"
	CloneByReflink CloneMethod = "reflink"
	CloneByCopy    CloneMethod = "copy"
)

// Places is where a sandbox has data.
type Places struct {
	List []Place
	// Workspace is as for a [Workload].
	Workspace string
	Helper    Helper
}

// Place is a volume of the sandbox or, if Folder is set, that folder of its workspace on the [Machine].
type Place struct {
	Volume Volume
	Folder string
}

// Helper says how data may be copied inside an engine.
type Helper struct {
	// Images holds those to try, in order, until one has a shell and the usual tools.
	Images []ImageRequest
	// NoOverlay rules out [CloneByOverlay].
	NoOverlay bool
}
