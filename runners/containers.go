package runners

import (
	"context"
	"io"
	"time"
)

// Containers is a container engine. It is safe for concurrent use, and keeps
// the number of changing calls in flight to what the engine handles well.
//
// Containers, networks and volumes are addressed by name or by id. For one that does not
// exist the error is [ErrNotFound], unless a method says otherwise. An error is one line.
type Containers interface {
	Images
	Resources
	Lifecycle
	Access
	// Info describes the engine as it was when it was opened.
	Info() EngineInfo
	// Close releases the connection to the engine, and leaves what was created alone.
	Close() error
}

// Images finds, fetches and builds images. Short names mean what they mean on Docker.
type Images interface {
	// InspectImage returns [ErrNotFound] unless the engine has the image.
	InspectImage(ctx context.Context, ref string) (Image, error)
	// PullImage uses the user's registry credentials and never prompts.
	// An empty platform is the default one, and progress may be nil.
	PullImage(ctx context.Context, ref, platform string, progress func(Progress)) error
	// BuildImage returns the id of the image that this call built, and tagged.
	// buildContext is a tar stream, or nil if build names a remote one. log may be nil.
	BuildImage(ctx context.Context, build Build, buildContext io.Reader, log io.Writer) (string, error)
	// TagImage gives an image a further name, or returns [ErrNotFound].
	TagImage(ctx context.Context, ref, tag string) error
}

// ImageArchiver is a [Containers] that can take images out and in, in the format of `docker save`.
type ImageArchiver interface {
	SaveImage(ctx context.Context, ref string, archive io.Writer) error
	// LoadImage gives the image the name that it was saved by.
	LoadImage(ctx context.Context, archive io.Reader) error
}

// Resources creates, lists and removes what a sandbox owns.
//
// A create returns [ErrConflict] if the name is taken. Once sent it runs to its
// end whatever happens to ctx, because an engine finishes it either way.
type Resources interface {
	// CreateNetwork may also return [ErrNoSubnet], or [ErrConflict] for a subnet that is taken.
	CreateNetwork(ctx context.Context, network Network) error
	// CreateVolume never hands over a volume that exists.
	CreateVolume(ctx context.Context, volume Volume) error
	// CreateContainer returns the container's id. It never pulls.
	CreateContainer(ctx context.Context, container Container) (string, error)
	// List returns the resources of one kind, stopped containers included, that
	// carry label ("key" or "key=value"); all of them if label is empty.
	List(ctx context.Context, kind Kind, label string) ([]Resource, error)
	// Remove succeeds if the resource is already gone. A container is killed and
	// its anonymous volumes go with it; an image loses the tag in Name, and its
	// layers stay in the build cache.
	Remove(ctx context.Context, resource Resource) error
}

// Lifecycle starts, stops and observes containers.
type Lifecycle interface {
	// Start returns once Inspect has the published ports, or [ErrConflict] if a host port is taken.
	Start(ctx context.Context, container string) error
	// Stop sends the stop signal, and kills after grace. A stopped container is no error.
	Stop(ctx context.Context, container string, grace time.Duration) error
	// SetPaused freezes or thaws all processes of a running container. An engine may be unable to.
	SetPaused(ctx context.Context, container string, paused bool) error
	// Wait returns the exit status once a started container is not running.
	// A restart policy may start it again afterwards.
	Wait(ctx context.Context, container string) (int, error)
	// Inspect returns a container's state at this moment.
	Inspect(ctx context.Context, container string) (State, error)
}

// Access reaches into containers.
type Access interface {
	// Exec returns a command's exit status only if it is known to have started and
	// ended; a program that is missing or not executable gives 127 or 126. When ctx
	// ends, the command and its descendants are killed before Exec returns ctx's error.
	// For a container that is not running the error is [ErrNotRunning].
	Exec(ctx context.Context, container string, exec Exec) (int, error)
	// Logs writes all output so far and, with follow, goes on until the container stops.
	Logs(ctx context.Context, container string, follow bool, stdout, stderr io.Writer) error
	// CopyTo unpacks a tar stream into dir, keeping its owners. The container need not be running.
	CopyTo(ctx context.Context, container, dir string, archive io.Reader) error
	// CopyFrom writes path as a tar stream whose entries begin with path's last element.
	CopyFrom(ctx context.Context, container, path string, archive io.Writer) error
}

// EngineInfo is what a plan needs to know of an engine.
type EngineInfo struct {
	// Name is "docker" or "podman": the one whose quirks and command line the engine has.
	Name string
	// Version is the engine's own, as in "5.8.2".
	Version string
	// Endpoint is the address that opens this same engine again.
	Endpoint string
	// Env holds, as NAME=value, what points the docker, podman and compose programs at this engine.
	Env []string
	// PublishHost is where published ports answer, seen from the Host: 127.0.0.1 unless the engine is elsewhere.
	PublishHost string
	// Distant is set where the engine is known not to see the Host's files, and nothing carries them there.
	Distant bool
	// Sharing is filled in by a runner that can carry files and ports.
	Sharing Sharing
	// Rootless is set where a container's root is the user who runs the engine.
	Rootless bool
	// SELinux is set where a bind needs [Mount.Relabel] to be readable.
	SELinux bool
	// Subpaths is set if a [Mount] may have one.
	Subpaths bool
	// NoBuildSSH is set if a [Build] may have no SSH keys or agent.
	NoBuildSSH bool
	// NoGatewayPorts is set if only a port on all addresses can be reached through host-gateway.
	NoGatewayPorts bool
	// NoIPv6Proxy is set if no port can be published on ::1, and none on another IPv6 address for a container that lacks one.
	NoIPv6Proxy bool
	// Place says, for people, where in a cluster the containers run. Nothing there is known to keep a
	// container from an address, none can reach the Host, and no compose program can reach them.
	Place string
	// Enforces tells which resource limits hold; an engine may accept and ignore the others.
	Enforces Enforcement
	// Gateway is filled in by a runner that knows [Network.Hosts].
	Gateway Mechanism
	// UserNSRemap is set where Docker's userns-remap shifts the ids of containers and of copied files.
	UserNSRemap bool
	// DefaultPlatform is what pulls and builds that name no platform get; empty for the engine's own.
	DefaultPlatform string
	// FoundBy says how the engine was found, as in "DOCKER_HOST is set".
	FoundBy string
	// Explicit is set if a variable of the user's names the engine.
	Explicit bool
	// OwnService is set if the engine answers only because this run, or an earlier one, started its service.
	OwnService bool
}

// Outranks reports whether a user who names no runner more likely means this engine than other:
// first one that a variable names, then one that runs anyway, and last one that has to be started.
func (i EngineInfo) Outranks(other EngineInfo) bool {
	if i.Explicit != other.Explicit {
		return i.Explicit
	}
	return !i.OwnService && other.OwnService
}

// Sharing tells whether an engine sees the Host's files and loopback. What it does not see is carried.
type Sharing struct {
	CarriesFiles, CarriesPorts bool
	// Tested is set if a test gave that answer. Otherwise the user gave it, or it is a guess from the engine's address.
	Tested bool
	// Pending is set if the test was left for a run, since it creates a container. Failure says why it could not be made.
	Pending bool
	Failure string
}

// Enforcement tells which resource limits hold.
type Enforcement struct {
	Memory, CPUs, Pids bool
}

// Kind is a kind of [Resource].
type Kind string

// The kinds of resource.
const (
	KindContainer Kind = "container"
	KindNetwork   Kind = "network"
	KindVolume    Kind = "volume"
	KindImage     Kind = "image"
)

// Resource is something that exists in an engine. An image is listed once for each of its tags.
type Resource struct {
	Kind    Kind
	ID      string
	Name    string
	Labels  map[string]string
	Created time.Time
	// Ports holds the published ports of a running container.
	Ports []Port
	// Subnets holds a network's address ranges in CIDR form.
	Subnets []string
	// Size is an image's size in bytes.
	Size int64
	// Path is where a volume lies on the engine's machine.
	Path string
}

// State is a container at one moment.
type State struct {
	ID      string
	Running bool
	// Paused comes with Running.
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
	// PID is the main process as the engine's machine numbers it.
	PID int
	// Ports holds the published ports, with the host ports that the engine picked.
	Ports []Port
	// Addresses maps a network's name to the container's address in it.
	Addresses map[string]string
}

// Exec is a command to run in a running container.
type Exec struct {
	// Args holds the program and its arguments.
	Args []string
	// Env is added to the container's own, as NAME=value.
	Env []string
	// Dir and User are the container's own if they are empty.
	Dir  string
	User string
	// Privileged gives the command every capability.
	Privileged bool
	// Check marks a health check, which has no input. A runner may give only the end of its output, on Stdout, once it has ended.
	Check bool
	Streams
}
