package runners

import (
	"context"
	"io"
	"time"
)

// Runner is a kind of place where sandboxes live, such as Docker or a WSL2 distro. It is safe for
// concurrent use, and its sandboxes may share its connections. For a place that is absent or does
// not answer, its methods return an [*UnavailableError].
type Runner interface {
	// Traits asks nothing, and always returns the same.
	Traits() Traits
	// Probe finds out what a place offers.
	Probe(ctx context.Context, to Connection) (Capabilities, error)
	// Open returns a sandbox, new or made earlier by any program. It creates nothing, and what it returns outlasts ctx.
	Open(ctx context.Context, to Connection, sandbox Identity) (Sandbox, error)
	// Images opens a place's images, for work that needs no sandbox.
	Images(ctx context.Context, to Connection) (ImageStore, error)
	// RemovalCommands returns shell commands that remove a sandbox without cuebox, if there are any. It asks nothing.
	RemovalCommands(at Locator, id string) []string
	// Close releases the runner's connections, and leaves its sandboxes alone.
	Close() error
}

// Traits is what is known of a runner without asking it.
type Traits struct {
	// Name is what --runner and a profile's runners call it.
	Name string
	// Containers is set if it can run containers. A profile that needs none goes to the first runner without.
	Containers bool
	// OnlyByName keeps it from being chosen unless the user names it.
	OnlyByName bool
	// OffHost is set if its processes run in a system of their own, which the Locator's Distro
	// and User pick. It then needs containers only where the profile does, and takes no SSH host.
	OffHost bool
	// InCluster is set if its containers run in a cluster, which the Locator's Cluster picks. It takes no SSH host.
	InCluster bool
	// OS, if set, is the only GOOS on which it can work.
	OS string
	// Caveat is added to the reason whenever it is chosen.
	Caveat string
}

// Locator says where a sandbox lives. It is recorded before anything is created, and leads there again.
type Locator struct {
	// Host is the machine, as ssh names it; empty for this one.
	Host string `json:"host,omitempty"`
	// Distro and User place a runner that is [Traits.OffHost].
	Distro string `json:"distro,omitempty"`
	User   string `json:"user,omitempty"`
	// Cluster places a runner that is [Traits.InCluster].
	Cluster Cluster `json:"cluster,omitzero"`
	// Endpoint is the [EngineInfo.Endpoint] that an earlier connection reported. Only its runner reads it.
	Endpoint string `json:"endpoint,omitempty"`
}

// Connection says which place to reach, and how much of it.
type Connection struct {
	Locator
	// Containers asks for containers too. Without it only processes and files are needed, which work with an engine down.
	Containers bool
	// Passive forbids starting anything in order to get an answer.
	Passive bool
	// IfRunning forbids only starting an engine's service or a container, for a caller that may yet take another engine.
	IfRunning bool
}

// Capabilities is what a place can do. What it cannot do is nil.
type Capabilities struct {
	// Host describes the machine that runs host steps.
	Host HostInfo
	// Engine describes what runs the containers, if they were asked for.
	Engine *EngineInfo
	// Confiner holds host steps to limits.
	Confiner Confiner
	// Stopper gives processes time to end. Without one they are killed.
	Stopper Stopper
	// TimedLogs reads the output of an open sandbox's containers with its times.
	TimedLogs TimedLogger
	// Finder finds the processes that another program started.
	Finder Finder
	// Volumes saves and clones the volumes of an open sandbox.
	Volumes VolumeStore
	// Gateways lead the networks of an open sandbox to outside names.
	Gateways Gateways
	// Archiver takes images out of the engine, and in.
	Archiver ImageArchiver
	// Refuser knows what the place cannot do. Without one it does all that Docker does.
	Refuser Refuser
	// Lease is that of an open sandbox which its place removes once no program uses it.
	Lease Lease
}

// TimedLogger knows when containers printed their lines. A [Containers] may be one.
type TimedLogger interface {
	// LogsWithTimes is [Access.Logs], but each line begins with when it was printed, in RFC 3339, and a space.
	LogsWithTimes(ctx context.Context, container string, follow bool, stdout, stderr io.Writer) error
}

// Identity is what a runner is told of a sandbox.
type Identity struct {
	// ID marks all that the sandbox owns: see [Label] and [ProjectName].
	ID string
	// Scratch is a private local folder that lasts as long as the sandbox. It may not exist yet.
	Scratch string
	// Mask, if set, hides secrets in what the runner logs.
	Mask func(string) string
}

// ImageStore holds a place's images.
type ImageStore interface {
	ImageSource
	// Prune removes the images that were kept for later builds before cutoff, and returns how many.
	Prune(ctx context.Context, cutoff time.Time, dryRun bool) (int, error)
}

// ImageSource provides images.
type ImageSource interface {
	// Image makes sure that an image can be run, and describes it. One that cannot be found is [ErrNotFound].
	Image(ctx context.Context, request ImageRequest) (Image, error)
}

// ImageRequest asks for an image.
type ImageRequest struct {
	Ref string
	// Platform is empty for the place's own.
	Platform string
	// Policy says when to pull: "missing", "always" or "never".
	Policy string
	// Progress may be nil.
	Progress func(Progress)
}
