// Package plan turns a profile and observed facts into a graph of operations.
//
// Planning is pure: it reads no file and calls no engine. What only a running
// sandbox knows stays symbolic, as ${CUEBOX_…} in any string of the plan.
//
// [New] has four stages: choose a runner, lower the profile and its Compose project
// to operations, constrain them by the limits, and link them into an order.
//
// Most programs get a [Plan] from the engine, which observes the facts, and only read it.
// A field that has no comment carries over the field of that name in the spec or the Compose file.
package plan

import (
	"time"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// Format is the version of a plan's JSON form, which sandboxes and snapshots store.
const Format = 1

// The symbols of a plan, besides those of addresses and secrets.
const (
	// SandboxID stands for the sandbox's id.
	SandboxID = "${CUEBOX_SANDBOX_ID}"
	// Project stands for the sandbox's Compose project name, which begins the names of its resources.
	Project = "cuebox-" + SandboxID
	// WorkspaceDir stands for the workspace's path.
	WorkspaceDir = "${CUEBOX_WORKSPACE}"
	// SourceDir stands for the checkout's path, in paths that leave it.
	SourceDir = "${CUEBOX_SOURCE}"
)

// Label marks every container, network, volume and image of a sandbox, with its id.
const Label = runners.Label

// Plan is everything that a run will do. It survives a round trip through JSON.
type Plan struct {
	// Format is [Format].
	Format int `json:"format"`
	// Digest covers what the profile means, wherever it lies and whichever runner takes it.
	Digest string `json:"digest"`
	// Profile is the profile's name.
	Profile string `json:"profile"`
	// Dir is the absolute path of the repository.
	Dir    string `json:"dir"`
	Runner Runner `json:"runner"`

	Workspace Workspace `json:"workspace"`
	// Env is what every step and process gets, as NAME=value.
	Env []string `json:"env,omitempty"`
	// PassEnv holds the names or patterns of the caller's variables that they also get.
	PassEnv []string `json:"pass_env,omitempty"`
	Secrets []Secret `json:"secrets,omitempty"`
	// ComposeEnv is what lets a compose program in a host step find the stack, as NAME=value.
	ComposeEnv []string `json:"compose_env,omitempty"`
	// ComposeOverride is set if such a program may create containers. It is a Compose
	// file that gives it the sandbox's own names for images, networks and volumes.
	ComposeOverride string `json:"compose_override,omitempty"`
	// Addresses is sorted by variable.
	Addresses []Address `json:"addresses,omitempty"`
	// Claims holds what only one sandbox on a host can have at a time, sorted.
	Claims []Claim `json:"claims,omitempty"`

	// Pins maps the full names of images to the digests that the lock file gives them.
	Pins map[string]string `json:"pins,omitempty"`

	// Operations is ordered so that each comes after all that it waits for.
	Operations []Operation `json:"operations"`
	// Partial is set if the caller chose the validate steps. The digest covers it, so such a pass is never the profile's.
	Partial bool `json:"partial,omitempty"`

	Timeout time.Duration `json:"timeout_ns"`
	// Cleanup is "always", "on_success" or "never".
	Cleanup string        `json:"cleanup"`
	TTL     time.Duration `json:"ttl_ns"`
	MaxTTL  time.Duration `json:"max_ttl_ns"`
	Watch   Watch         `json:"watch,omitzero"`

	// Limits is what the sandbox is held to, by the profile and by any policy.
	Limits spec.Limits `json:"limits,omitzero"`
	// Holds says how each of the limits is held.
	Holds []Hold `json:"constraints,omitempty"`
	// Localhost is all that commands on the host can reach under network "services".
	Localhost []LocalPort `json:"localhost,omitempty"`
	// Shell is the container for a command that is given to a kept sandbox and may not run on the host.
	Shell *Create `json:"shell,omitempty"`

	// Seeded is set in a plan that is only to be read.
	Seeded *SeedForecast `json:"seeded,omitempty"`
	// Variables, Notes and Warnings explain the plan, and change nothing in a run.
	Variables []Variable     `json:"variables,omitempty"`
	Notes     []Note         `json:"notes,omitempty"`
	Warnings  []spec.Problem `json:"warnings,omitempty"`
}

// Runner is the runner chosen, and why.
type Runner struct {
	// Name is its [runners.Traits.Name].
	Name   string `json:"name"`
	Reason string `json:"reason"`
	// Preferred is the profile's own order of preference, if it has one.
	Preferred []string `json:"preferred,omitempty"`
	// Host is the machine, as ssh names it; empty for this one. Distro and User place a runner that is off the host.
	Host   string `json:"host,omitempty"`
	Distro string `json:"distro,omitempty"`
	User   string `json:"user,omitempty"`
	// Cluster places a runner that is in one, and Place says where that has led.
	Cluster runners.Cluster `json:"cluster,omitzero"`
	Place   string          `json:"place,omitempty"`
	// Provisional is set if no runner answered, so that a run may choose otherwise.
	Provisional bool `json:"provisional,omitempty"`
	// Passed holds the runners that were preferred and could not be taken.
	Passed []PassedRunner `json:"passed_over,omitempty"`
	// Platform is what pulls and builds that name none get there; empty for the engine's own.
	Platform string `json:"platform,omitempty"`
}

// PassedRunner is a runner that could not be taken, with why and, if it is known, how to mend that.
type PassedRunner struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
	Fix    string `json:"fix,omitempty"`
}

// Workspace says how the sandbox gets its view of the repository.
type Workspace struct {
	Strategy string   `json:"strategy"`
	Exclude  []string `json:"exclude,omitempty"`
	Ref      string   `json:"ref,omitempty"`
	Cache    []string `json:"cache,omitempty"`
	// Root leads from [Plan.Dir] up to the folder that the workspace holds, as in "../..". It is empty for Dir itself.
	Root string `json:"root,omitempty"`
}

// Secret says where a secret's value comes from: the caller's variable, or a file
// relative to the repository. Steps and processes get it as the variable Name.
type Secret struct {
	Name string `json:"name"`
	Env  string `json:"env,omitempty"`
	File string `json:"file,omitempty"`
	// Private keeps it from steps: only a Compose secret or config reads it.
	Private bool `json:"private,omitempty"`
	// Value is a private secret's, which may come from an env file. It is never stored or shown.
	Value *string `json:"-"`
}

// Address is a CUEBOX_ADDR_* variable. It leads to a port of a container, or to a process.
type Address struct {
	Variable string `json:"variable"`
	// Owner is the service or process.
	Owner string `json:"owner"`
	// Container and Port say which published TCP port it is; Container is empty for a process.
	Container string `json:"container,omitempty"`
	Port      int    `json:"port,omitempty"`
}

// ClaimKind is a kind of [Claim].
type ClaimKind string

// The kinds of claim, with what their Value looks like.
const (
	ClaimPort   ClaimKind = "port"   // 8080/tcp, or 8000-8010/tcp for a range to pick from
	ClaimName   ClaimKind = "name"   // a container's name
	ClaimSubnet ClaimKind = "subnet" // 10.5.0.0/16
)

// Claim is something fixed that makes runs take turns.
type Claim struct {
	Kind  ClaimKind `json:"kind"`
	Value string    `json:"value"`
	// Owner is the service, process or network that asks for it.
	Owner string `json:"owner"`
}

// Watch is what watch mode needs beyond the operations.
type Watch struct {
	Paths  []string `json:"paths,omitempty"`
	Ignore []string `json:"ignore,omitempty"`
	Reset  []string `json:"reset,omitempty"`
	Live   []string `json:"live,omitempty"`
	// Files holds the spec, Compose and env files: a change in one means planning again.
	Files []string    `json:"files,omitempty"`
	Rules []WatchRule `json:"rules,omitempty"`
}

// WatchRule is one of Compose's develop.watch rules.
type WatchRule struct {
	Service string `json:"service"`
	// Action is "sync", "restart", "sync+restart", "sync+exec" or "rebuild".
	Action string `json:"action"`
	// Path is relative to the repository; Include and Ignore are relative to Path.
	Path        string   `json:"path"`
	Include     []string `json:"include,omitempty"`
	Ignore      []string `json:"ignore,omitempty"`
	Target      string   `json:"target,omitempty"`
	InitialSync bool     `json:"initial_sync,omitempty"`
	Exec        *Hook    `json:"exec,omitempty"`
}

// Variable is a value that comes from outside the Compose file, and its source.
// Value is left out for a secret and for a variable that is only passed on.
type Variable struct {
	Name  string `json:"name"`
	Value string `json:"value,omitempty"`
	// Source is "spec", "secret", "sandbox", "caller", "unset" or an env file's path.
	Source string `json:"source"`
}

// NoteKind is a kind of [Note].
type NoteKind string

// The kinds of note.
const (
	// Rewritten marks something that is carried out differently from how it is written.
	Rewritten NoteKind = "rewritten"
	// NoBearing marks a key that changes nothing in a sandbox.
	NoBearing NoteKind = "no_bearing"
	// Outside marks a mount or link that leaves the repository.
	Outside NoteKind = "outside"
)

// Note tells where the plan departs from the Compose file, or reaches beyond the sandbox.
type Note struct {
	Kind NoteKind `json:"kind"`
	// Subject is a key or a path, such as "services.web.ports".
	Subject string `json:"subject"`
	Text    string `json:"text"`
}
