package plan

import (
	"time"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// Stage is one of a run's three stages. Each ends before the next begins.
type Stage string

// The stages.
const (
	Provision Stage = "provision"
	Validate  Stage = "validate"
	Teardown  Stage = "teardown"
)

// Kind is a kind of [Operation].
type Kind string

// The kinds of operation, with the field of [Operation] that each one fills.
const (
	KindWorkspace Kind = "workspace" // none: see Plan.Workspace
	KindPull      Kind = "pull"      // Pull
	KindBuild     Kind = "build"     // Build
	KindNetwork   Kind = "network"   // Network
	KindVolume    Kind = "volume"    // Volume
	KindCreate    Kind = "create"    // Create
	KindStart     Kind = "start"     // Start
	KindProcess   Kind = "process"   // Process
	KindReady     Kind = "ready"     // Ready
	KindStep      Kind = "step"      // Step
	KindStop      Kind = "stop"      // Stop
	KindSeed      Kind = "seed"      // Seed
	KindArtifacts Kind = "artifacts" // Artifacts
	KindRemove    Kind = "remove"    // Remove
)

// Operation is one node of the plan's graph.
type Operation struct {
	// ID is Kind and Name, as in "step:api"; Kind alone where there is no name.
	ID    string `json:"id"`
	Stage Stage  `json:"stage"`
	Kind  Kind   `json:"kind"`
	Name  string `json:"name,omitempty"`
	// Cause says why the operation is in the plan.
	Cause string        `json:"cause"`
	Pos   spec.Position `json:"position,omitzero"`
	// Needs holds the operations that must pass first; After, those that must only have ended.
	Needs []string `json:"needs,omitempty"`
	After []string `json:"after,omitempty"`
	// Digest covers the operation's own inputs, and not those of what it needs.
	Digest string `json:"digest"`

	// Kind says which one of these is set.
	Pull      *Pull    `json:"pull,omitempty"`
	Build     *Build   `json:"build,omitempty"`
	Network   *Network `json:"network,omitempty"`
	Volume    *Volume  `json:"volume,omitempty"`
	Create    *Create  `json:"create,omitempty"`
	Start     *Start   `json:"start,omitempty"`
	Process   *Process `json:"process,omitempty"`
	Ready     *Ready   `json:"ready,omitempty"`
	Step      *Step    `json:"step,omitempty"`
	Stop      *Stop    `json:"stop,omitempty"`
	Seed      *Seed    `json:"seed,omitempty"`
	Artifacts []string `json:"artifacts,omitempty"`
	Remove    *Remove  `json:"remove,omitempty"`
}

// Pull makes sure that the engine has an image.
type Pull struct {
	Image string `json:"image"`
	// Unpinned is the image as it is written, if the lock file has replaced it.
	Unpinned string `json:"unpinned,omitempty"`
	Platform string `json:"platform,omitempty"`
	// Policy is "missing", "always" or "never".
	Policy string `json:"policy"`
}

// Build builds a service's image under a tag of the sandbox's own.
type Build struct {
	runners.Build
	// Context is the context's folder, empty if it is remote. Dockerfile is a
	// path too here, which may lie outside Context; Inline replaces it.
	Context string `json:"context,omitempty"`
	Inline  string `json:"inline,omitempty"`
	// Aliases maps image names, as the Compose file writes them, to the tags of other
	// builds of this plan, for a Dockerfile that starts from another service's image.
	Aliases map[string]string `json:"aliases,omitempty"`
}

// Network creates a network, or checks that an external one exists.
type Network struct {
	runners.Network
	External bool `json:"external,omitempty"`
}

// Volume creates a volume, or checks that an external one exists.
type Volume struct {
	runners.Volume
	External bool `json:"external,omitempty"`
}

// Create creates a container. The operation is named after the service, with
// "-2", "-3"… for further replicas.
type Create struct {
	Service   string            `json:"service"`
	Container runners.Container `json:"container"`
	// Files are copied in before the container starts.
	Files []File `json:"files,omitempty"`
}

// File is a Compose secret or config that has no file of its own. Target is its path in the container.
type File struct {
	Target  string `json:"target"`
	Content string `json:"content"`
	Mode    uint32 `json:"mode"`
	UID     int    `json:"uid,omitempty"`
	GID     int    `json:"gid,omitempty"`
}

// Start starts the container that the create operation of the same name made.
// Here and elsewhere a Container is known by its name on the engine.
type Start struct {
	Service   string `json:"service"`
	Container string `json:"container"`
	// Before holds one-off containers that must each exit with 0 first.
	Before []Create `json:"before,omitempty"`
	// PostStart and PreStop run inside the container.
	PostStart []Hook `json:"post_start,omitempty"`
	PreStop   []Hook `json:"pre_stop,omitempty"`
}

// Hook is a command that runs inside a container, with no shell. Env holds NAME=value.
type Hook struct {
	Args       []string `json:"args"`
	Env        []string `json:"env,omitempty"`
	Dir        string   `json:"dir,omitempty"`
	User       string   `json:"user,omitempty"`
	Privileged bool     `json:"privileged,omitempty"`
}

// Command is what a step, a process or a probe runs.
type Command struct {
	// Args holds the program and its arguments, a script's shell included.
	Args []string `json:"args,omitempty"`
	// Text is the command as the user wrote it.
	Text string `json:"text,omitempty"`
	// Shell is "sh", "bash" or "powershell" if Text is a script, and else empty.
	Shell string `json:"shell,omitempty"`
	// Env is added to the plan's, as NAME=value.
	Env []string `json:"env,omitempty"`
	// Dir is absolute, or relative: to the workspace on the host, to the working folder in a container.
	Dir string `json:"dir,omitempty"`
}

// Process starts a long-running process on the host.
type Process struct {
	Command
	// Port is zero if any free port will do.
	Port    int      `json:"port,omitempty"`
	Sources []string `json:"sources,omitempty"`
}

// Ready waits for a service, a process or a localhost address.
//
// Without a probe or Job, a service is ready when the health check of its Compose
// file or image passes, or, lacking one, when it runs. A probe comes on top of the health check.
type Ready struct {
	// Containers names the service's containers; Process, the process. A check of localhost has neither.
	Containers []string `json:"containers,omitempty"`
	Process    string   `json:"process,omitempty"`
	// Job waits for exit status 0.
	Job bool `json:"job,omitempty"`
	// NeedsHealth makes it an error to have no health check, since a dependant waits for one.
	NeedsHealth bool `json:"needs_health,omitempty"`
	// Optional turns a failure into a warning: only `required: false` asks for the service.
	Optional bool   `json:"optional,omitempty"`
	Probe    *Probe `json:"probe,omitempty"`
	// Timeout is zero for the default: three minutes, or longer if the health check says so.
	Timeout time.Duration `json:"timeout_ns,omitempty"`
}

// Probe is one of: a URL that must answer, a port that must listen, a command that must pass, a line of output.
type Probe struct {
	// HTTP is the URL as it is written; the connection goes to Endpoint.
	HTTP string `json:"http,omitempty"`
	// Endpoint alone makes it a TCP probe.
	Endpoint *Endpoint `json:"endpoint,omitempty"`
	Run      *Command  `json:"run,omitempty"`
	// RunIn is the container that Run runs in; empty for the host.
	RunIn string `json:"run_in,omitempty"`
	Log   string `json:"log,omitempty"`
}

// Endpoint is a published TCP port of a container, a process's port, or else a fixed port on the host's loopback.
type Endpoint struct {
	Container string `json:"container,omitempty"`
	Process   string `json:"process,omitempty"`
	Port      int    `json:"port,omitempty"`
}

// Step runs a command to its end: in a running Container, in a OneOff container, or else on the host.
type Step struct {
	Command
	Container string `json:"container,omitempty"`
	// OneOff already holds the command and its folder; the engine adds the environment.
	// If the step has Args they are its Entrypoint, where no symbol is to be expanded.
	OneOff *Create `json:"one_off,omitempty"`
	// Entrypoint is set if OneOff keeps its service's entrypoint, and has Args as its Command.
	Entrypoint bool `json:"entrypoint,omitempty"`
	// SkipsEntrypoint is set if Args replace an entrypoint that the Compose file names.
	SkipsEntrypoint bool `json:"skips_entrypoint,omitempty"`
	// Warm, if set, names a container like OneOff that this step shares with others.
	Warm    string        `json:"warm,omitempty"`
	Timeout time.Duration `json:"timeout_ns,omitempty"`
	Retries int           `json:"retries,omitempty"`
	Reset   bool          `json:"reset,omitempty"`
	Sources []string      `json:"sources,omitempty"`
	Tests   Tests         `json:"tests,omitzero"`
	// Arguments, if set, are given to the command in place of its test files.
	Arguments []string `json:"arguments,omitempty"`
}

// Tests tells where a step's tests are.
type Tests struct {
	// Reports holds globs of the reports that the step writes, relative to its working folder or absolute.
	Reports []string `json:"reports,omitempty"`
	// Files holds globs of the repository's files and folders, which the step gets as its arguments.
	Files []string `json:"files,omitempty"`
	// Base is the folder of the repository that those arguments are relative to; empty for its root.
	Base string `json:"base,omitempty"`
}

// Stop runs the pre_stop hooks, and stops services and processes, dependants first.
type Stop struct {
	// Grace is how long each gets to stop; zero kills it.
	Grace time.Duration `json:"grace_ns,omitempty"`
}

// Remove removes the sandbox.
type Remove struct {
	// Grace repeats that of the plan's [Stop].
	Grace time.Duration `json:"grace_ns,omitempty"`
}

// Creates returns the containers that the operation makes: a service's, a step's own, or those of pre_start hooks.
func (op *Operation) Creates() []*Create {
	var creates []*Create
	switch {
	case op.Create != nil:
		creates = append(creates, op.Create)
	case op.Step != nil && op.Step.OneOff != nil:
		creates = append(creates, op.Step.OneOff)
	case op.Start != nil:
		for i := range op.Start.Before {
			creates = append(creates, &op.Start.Before[i])
		}
	}
	return creates
}

// command returns what a step, a process or a probe runs, and nil for any other operation.
func (op *Operation) command() *Command {
	switch {
	case op.Step != nil:
		return &op.Step.Command
	case op.Process != nil:
		return &op.Process.Command
	case op.Ready != nil && op.Ready.Probe != nil:
		return op.Ready.Probe.Run
	}
	return nil
}
