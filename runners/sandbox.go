package runners

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"reflect"
	"time"
)

// Label marks every container, network and volume of a sandbox, with its id.
const Label = "cuebox.sandbox"

// ProjectName returns a sandbox's Compose project name, which begins the names of its resources.
func ProjectName(id string) string { return "cuebox-" + id }

// Sandbox is one sandbox in the place where it lives. It is safe for concurrent use. Its containers are addressed by name.
//
// One that was opened without containers has no neighbors, cannot reclaim,
// and returns [errors.ErrUnsupported] for all that concerns images and containers.
type Sandbox interface {
	Capabilities() Capabilities
	// Machine is where host steps and processes run.
	Machine() Machine
	Files
	ImageSource

	// Build makes an image under build's tag. source is nil if the build names a remote context.
	Build(ctx context.Context, build Build, source BuildSource, log io.Writer) error
	// Ensure creates a network or a volume, or checks that an external one exists.
	Ensure(ctx context.Context, shared Shared) error
	// Create prepares a container. A place that has no such state may only remember it.
	Create(ctx context.Context, workload Workload) error
	// Start starts a container that was created or has stopped. It returns [ErrConflict]
	// if a host port is taken, and [ErrNoProgram] if the image lacks the command.
	Start(ctx context.Context, container string) (Instance, error)
	// Attach returns a container that any program created. It asks nothing: the
	// instance's methods return [ErrNotFound] if there is none.
	Attach(container string) (Instance, error)
	// Remove removes one container, network or volume, and succeeds if it is gone already.
	Remove(ctx context.Context, kind Kind, name string) error
	// Neighbors lists the containers or networks, anybody's, that could hold a fixed port, name or subnet.
	Neighbors(ctx context.Context, kind Kind) ([]Resource, error)

	// Destroy removes all that the sandbox owns, whichever program created it, and checks that it is gone.
	// It can be called any number of times.
	Destroy(ctx context.Context, cleanup Cleanup) error
}

// Machine runs a sandbox's processes. The methods mean what they mean for a [Host].
type Machine interface {
	Start(ctx context.Context, cmd Command) (Process, error)
	Dial(ctx context.Context, network, address string) (net.Conn, error)
	Lock(ctx context.Context, name string) (Lock, error)
}

// Files carries a workspace to a sandbox and back. Where files that containers
// wrote as other users are in the way, the error is a [*ForeignError].
type Files interface {
	// Push makes the sandbox's workspace equal to the local folder dir, and returns its path on the [Machine].
	// If paths are given (slash-separated, relative to dir) only they are brought up to date.
	Push(ctx context.Context, dir string, paths ...string) (string, error)
	// Pull brings what the sandbox has written back into dir. If its copy is lost, the error is [ErrNotFound].
	Pull(ctx context.Context, dir string) error
	// Reclaim gives such files to the machine's user. It may use any of images, which the sandbox has run.
	Reclaim(ctx context.Context, foreign *ForeignError, images []string) error
	// ReadForeign reads such files, or any others below foreign.Dir, and changes nothing. A folder brings all that is in it.
	// Names are relative to foreign.Dir, owners are as containers see them, and a path that is gone is left out.
	ReadForeign(ctx context.Context, foreign *ForeignError, images []string, visit Visit) error
}

// Visit is given one entry of an archive, with a clean name. Its Uid and Gid are [UnknownOwner] where the engine
// hides them. A hard link may name an entry that was not asked for; read alone, it comes as a plain file.
type Visit func(header *tar.Header, content io.Reader) error

// UnknownOwner stands for the owner of a file that Podman copied, which it does if no image has tar.
const UnknownOwner = -1

// BuildSource is a build's context, with its Dockerfile read.
type BuildSource interface {
	// Bases returns the images that the build starts or copies from.
	Bases() []string
	// ReadEverything widens Digest to the whole context, for a base with ONBUILD triggers.
	ReadEverything()
	// Digest covers the Dockerfile and the files that it reads.
	Digest() (string, error)
	// Fetches reports whether the build may take in what Digest cannot cover, such as a URL.
	Fetches() bool
	// Pack writes the context as a tar stream.
	Pack(w io.Writer) error
}

// Shared is a network or a volume: one of the two is set.
type Shared struct {
	Network *Network
	Volume  *Volume
	// External is set if it is not the sandbox's own.
	External bool
}

// Workload is a container with what it needs before it starts.
type Workload struct {
	Container Container
	// Workspace is the path that [Files.Push] returned. Binds below it show the workspace's files.
	Workspace string
	// Archive, if set, is a tar stream to unpack at the container's root.
	Archive []byte
}

// Reclaiming calls do until none of the files that containers wrote is in its way. images is as for [Files.Reclaim].
func Reclaiming(ctx context.Context, files Files, images []string, do func() error) error {
	// A closed folder shows the next only once it is open. Looking through all means reading all, so a few levels come first.
	const shallowRounds = 3
	var last *ForeignError
	for round := 0; ; round++ {
		err := do()
		foreign, ok := errors.AsType[*ForeignError](err)
		if !ok || reflect.DeepEqual(foreign, last) {
			return err
		}
		last = foreign
		wanted := *foreign
		wanted.Deep = round >= shallowRounds
		if err := cmp.Or(files.Reclaim(ctx, &wanted, images), context.Cause(ctx)); err != nil {
			return err
		}
	}
}

// Cleanup is the caller's part in [Sandbox.Destroy].
type Cleanup struct {
	// Images is as for [Files.Reclaim].
	Images []string
	// Built is set if the sandbox may have built images. Looking for them can be slow.
	Built bool
	// Files, if set, is called once no container runs, while the sandbox's [Files] still work. Its error ends the removal.
	Files func(context.Context) error
}

// Instance is a container of a sandbox, through all its restarts. It is safe for concurrent use.
type Instance interface {
	// Status returns the state at this moment.
	Status(ctx context.Context) (Status, error)
	// Wait returns the exit status of the run that began at [Status.StartedAt], once
	// it has ended, or [MissedExit] if only the restart after it was noticed.
	Wait(ctx context.Context, startedAt time.Time) (int, error)
	// Stop sends the stop signal, and kills after grace. A stopped container is no error.
	Stop(ctx context.Context, grace time.Duration) error

	// Exec and Logs mean what they mean in [Access].
	Exec(ctx context.Context, exec Exec) (int, error)
	Logs(ctx context.Context, follow bool, stdout, stderr io.Writer) error
	// Unpack unpacks a tar stream at the container's root. The container need not be running.
	Unpack(ctx context.Context, archive io.Reader) error
	// Read reads a file or a whole folder, or what a link there leads to, whether the container runs or has stopped.
	// The path is absolute, and the names are relative to the root. If there is none the error is [ErrNotFound].
	Read(ctx context.Context, path string, visit Visit) error

	// Address returns where the [Machine] reaches a published TCP port, as of the latest Status.
	Address(port int) (string, bool)
	// Dial connects to a TCP port, published or not.
	Dial(ctx context.Context, port int) (net.Conn, error)
	// Sockets tells what listens in the container, or returns [errors.ErrUnsupported].
	Sockets(ctx context.Context) (Sockets, error)
	// OOMKills counts the container's processes that were killed for lack of memory, as far as that can be told.
	OOMKills(ctx context.Context) int
}

// MissedExit stands for an exit status that could not be learnt.
const MissedExit = -1

// Status is an [Instance] at one moment.
type Status struct {
	Running bool
	// Paused comes with Running. It is certain only for a container that is [Container.Controlled].
	Paused bool
	// Restarting is set between an exit and the restart that the policy grants.
	Restarting bool
	// ExitCode and OOMKilled tell how the main process last ended.
	ExitCode  int
	OOMKilled bool
	// Restarts counts those that the restart policy has made.
	Restarts int
	// StartedAt is the latest start; zero before the first.
	StartedAt time.Time
	// Lags is set where a death may take a moment to show.
	Lags bool
	// Forwarded is set where a published port may open on the [Machine] some time after the container listens.
	Forwarded bool
}

// Sockets is what listens in a container.
type Sockets struct {
	// Open holds the TCP ports that other containers can connect to, and Loopback those that only it can.
	Open, Loopback []int
	// Unix is set if something listens on a Unix socket.
	Unix bool
}
