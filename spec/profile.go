package spec

import (
	"time"

	"github.com/compose-spec/compose-go/v2/types"
)

// Profile is one way to run a repository's checks, with extends, settings and
// defaults applied and every name in it known to exist.
//
// Paths are slash-separated and relative to Root. Lists of named things are
// sorted by name, except steps, which keep their written order.
type Profile struct {
	Name string
	// Root is the absolute path of the repository.
	Root string
	// Pos is where the profile is written, as is the Pos of each thing in it.
	Pos Position
	// Files holds every file that the profile was read from: spec, Compose and env files.
	Files []string
	// SpecFiles holds those of Files that make up the spec itself.
	SpecFiles []string
	// Warnings holds what is odd but need not stop a run.
	Warnings []Problem
	// Lock is nil if the repository has no lock file.
	Lock *Lock

	// Runners is the order of preference; empty if the spec leaves it open.
	Runners []string
	// Host is the machine to run on, as ssh names it; empty for this one.
	Host       string
	WSL2       WSL2
	Kubernetes Kubernetes
	Workspace  Workspace
	Env        map[string]string
	// PassEnv holds names, or patterns with *, of the caller's variables that steps get.
	PassEnv     []string
	Secrets     []Secret
	Provision   Provision
	Validate    Stage
	Teardown    Teardown
	Constraints Constraints
	// Image is where steps go that the constraints move off the host.
	Image string
	Watch Watch
}

// WSL2 says where the wsl2 runner goes. Empty fields mean WSL's defaults.
type WSL2 struct {
	Distro string
	User   string
}

// Kubernetes says where the kubernetes runner goes. Empty fields mean the kubeconfig's defaults.
type Kubernetes struct {
	Context      string
	Namespace    string
	Registry     string
	Mirror       string
	Builder      string
	StorageClass string
	Storage      Size
}

// Workspace says how the sandbox gets its view of the repository.
type Workspace struct {
	// Strategy is "copy_on_write", "git_worktree" or "none".
	Strategy string
	Exclude  []string
	Ref      string
	Cache    []string
	// Root leads up to the folder that the workspace holds, as in "../..". It is empty for the profile's own Root.
	Root string
}

// Provision is what is started before the checks run.
type Provision struct {
	// Compose is nil in a profile without services.
	Compose   *Compose
	Processes []Process
	Ready     []Probe
	// Seeded is nil in a profile that saves no data.
	Seeded *Seeded
	// Stage holds the steps that prepare the sandbox.
	Stage
}

// Compose is a loaded Compose project.
type Compose struct {
	// Project is merged, interpolated and narrowed to the enabled services, with
	// absolute paths and env files resolved. Its name is [ProjectSymbol].
	Project *types.Project
	// Files and EnvFiles are those that a compose program needs to read the same project.
	Files    []string
	EnvFiles []string
	// Profiles holds the Compose profiles that are enabled, whatever enabled them.
	Profiles []string
	// OnDemand holds the services whose Compose profile is enabled only because one of its services is named.
	// They start only if they are named themselves, or are depended on.
	OnDemand []string
	// Up names the services to start, with what they depend on; empty means all but those in OnDemand.
	Up []string
	// Ports is "declared" or "ephemeral".
	Ports string
	// Variables holds each variable that interpolation asked for.
	Variables []Variable
	// Positions maps "services.NAME", "networks.NAME" and the like, and the keys
	// directly under them ("services.NAME.ports"), to where they are written.
	Positions map[string]Position
}

// Variable is a value that Compose interpolation asked for.
type Variable struct {
	Name  string
	Value string
	// Source is "spec", "secret", "sandbox", "caller", "unset" or an env file's path.
	Source string
}

// Process is a long-running process on the host.
type Process struct {
	Name string
	Pos  Position
	Run  Run
	// Port is zero if any free port will do.
	Port    int
	Needs   []string
	Env     map[string]string
	Dir     string
	Sources []string
}

// Run is a script for a shell, or a program with its arguments. Both are empty
// only for a fresh step that runs its service's own command.
type Run struct {
	Script string
	// Shell is "sh", "bash" or "powershell"; it bears only on Script.
	Shell string
	// Args holds the program and its arguments, for no shell.
	Args []string
}

// Probe tells when a service or process is ready. Exactly one of HTTP, TCP, Run,
// Log and Job is set.
type Probe struct {
	// Name is a service or a process. A probe of a localhost address may bear
	// any name; it is made once everything else is ready.
	Name string
	Pos  Position
	HTTP string
	TCP  string
	Run  *Run
	// Service is where Run runs, if not in Name.
	Service string
	// Log is a regular expression that a line of output must match.
	Log string
	// Job means that the service or process is ready when it has exited with 0.
	Job bool
	// Timeout is zero if the spec names none.
	Timeout time.Duration
}

// Stage is a list of steps, which run in that order unless Parallel is set.
type Stage struct {
	Steps    []Step
	Parallel bool
	// Controls names the services that the steps may stop, kill, pause and start. Only validate has any.
	Controls []string
}

// Step is one command.
type Step struct {
	Name string
	Pos  Position
	Run  Run
	// Service, with or without Fresh, or Image says where it runs; else on the host.
	Service string
	Fresh   bool
	Image   string
	// Entrypoint hands Run to the entrypoint of the Fresh container, which Run otherwise replaces.
	Entrypoint bool
	// Needs is nil if it is not written, and empty for `needs: []`.
	Needs   []string
	Env     map[string]string
	Dir     string
	Timeout time.Duration
	Retries int
	// Reset starts each attempt from the seeded data.
	Reset   bool
	Sources []string
	Tests   Tests
}

// Tests tells where a validate step's tests are.
type Tests struct {
	// Reports holds globs of the reports that the step writes, relative to its working folder or absolute.
	Reports []string
	// Files holds globs of the files and folders that the step gets as its arguments.
	Files []string
}

// Teardown is how a sandbox ends.
type Teardown struct {
	Stage
	// Cleanup is "always", "on_success" or "never".
	Cleanup   string
	Artifacts []string
	Grace     time.Duration
}

// Watch tunes watch mode.
type Watch struct {
	Paths  []string
	Ignore []string
	Reset  []string
	Live   []string
}

// ProjectSymbol is the name under which every Compose project is loaded. It
// stands for the sandbox's own project name wherever it shows in the project.
const ProjectSymbol = "cuebox-project-name"
