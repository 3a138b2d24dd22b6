package event

import (
	"slices"
	"time"
)

// Verdict is how a run ended.
type Verdict string

// The verdicts.
const (
	// Passed means that every validate step ran to its end and passed, and the sandbox held.
	Passed Verdict = "passed"
	// Failed means that a validate step failed or timed out.
	Failed Verdict = "failed"
	// Error means that the sandbox could not be provisioned, broke, or could not be removed.
	Error Verdict = "error"
	// Cancelled means that the run was interrupted.
	Cancelled Verdict = "cancelled"
)

// Worst returns the worst of some verdicts: error, then failed, cancelled and passed. So a run that failed
// is not hidden by those that were cancelled because of it. A verdict that is not known counts as an error.
func Worst(verdicts ...Verdict) Verdict {
	order := []Verdict{Passed, Cancelled, Failed}
	worst := 0
	for _, verdict := range verdicts {
		rank := slices.Index(order, verdict)
		if rank < 0 {
			return Error
		}
		worst = max(worst, rank)
	}
	return order[worst]
}

// Cause says whose fault an [Error] is.
type Cause string

// The causes.
const (
	// CauseProject means that a build, job, service or setting of the user's failed. A retry would fail alike.
	CauseProject Cause = "project"
	// CauseInfrastructure means that the machine, the engine or the network failed. It is worth a retry.
	CauseInfrastructure Cause = "infrastructure"
)

// Status is how an operation ended.
type Status string

// The statuses.
const (
	StatusPassed    Status = "passed"
	StatusFailed    Status = "failed"
	StatusSkipped   Status = "skipped"
	StatusCancelled Status = "cancelled"
)

// Operation identifies one operation of a plan.
type Operation struct {
	// ID is Kind and Name, as in "step:api".
	ID string
	// Stage is "provision", "validate" or "teardown".
	Stage string
	// Kind is "workspace", "pull", "build", "network", "volume", "create", "start",
	// "process", "ready", "step", "seed", "stop", "artifacts", "remove" or [KindShare].
	Kind string
	Name string
	// Cause says why the operation is run.
	Cause string
	// After holds the ids of the operations that it waits for.
	After []string
	// File and Line tell where the spec asks for it, relative to the repository.
	File string
	Line int
}

// Outcome is an operation and how it ended.
type Outcome struct {
	Operation
	Status Status
	// Started is zero if the operation never ran.
	Started  time.Time
	Duration time.Duration
	Attempts int
	// ExitCode is nil unless a command is known to have ended by itself.
	ExitCode *int
	// Reason says why it did not pass, as in "exit status 1".
	Reason string
	// Log is the path of its whole output, or empty if it had none.
	Log string
}

// Failure is one reason that a run did not pass.
type Failure struct {
	// Operation is the id of the operation that failed, or empty if the fault was not in one.
	Operation string
	Message   string
	Evidence  []Evidence
	// Fix says what to do next; it may hold several lines of commands.
	Fix string
}

// Evidence is a short titled text, such as the last lines of a log.
type Evidence struct {
	Title string
	Text  string
}

// Service is a service's container or a host process, as it was before teardown.
type Service struct {
	Name     string
	Restarts int
	// FailedStart holds the last lines of a start that failed before the tests, and that a restart followed.
	FailedStart string
	// Addresses holds the CUEBOX_ADDR_* variables that lead to it, as NAME=host:port.
	Addresses []string
	// Log is the path of its whole output.
	Log string
}

// Result is everything that is known of a finished run.
type Result struct {
	Profile string
	// Dir is the absolute path of the repository.
	Dir       string
	SandboxID string
	// Runner is empty if none could be had.
	Runner  string
	Digest  string
	Verdict Verdict
	// Cause is set if the verdict is Error: it is that of the first failure.
	Cause Cause
	// Reused is set if the sandbox is that of an earlier run. Outcomes then leaves out what did not have to be redone.
	Reused bool
	// Refused is set if a constraint forbade a command.
	Refused bool
	// Partial is set if the caller chose the validate steps, so that a pass is not the profile's.
	Partial bool
	// Seeded is "hit" or "miss" for a profile with provision.seeded, and SeededReason says why.
	Seeded, SeededReason string
	// Cached is set if nothing was run, because the same run has passed before.
	Cached   bool
	Started  time.Time
	Duration time.Duration
	// Outcomes holds every operation, in the plan's order.
	Outcomes []Outcome
	// Tests holds the tests in the steps' reports, step by step.
	Tests []Test
	// Files holds the test files of each step that has tests.files, if the run got to it.
	Files []StepFiles
	// Shares holds the sandboxes of a run that was split, or whose shards were merged.
	Shares []Share
	// Repeats is how often each validate step was run, if it was asked to be run more than once.
	Repeats int
	// Hosts is nil unless the run had constraints.allowed_hosts. HostsAudited is set if that list was not in force.
	Hosts        []Host
	HostsAudited bool
	// Failures holds the first cause first.
	Failures []Failure
	Services []Service
	Warnings []string
	// Logs and Artifacts are folders. Artifacts is empty if there are none.
	Logs      string
	Artifacts string
	// KeptUntil is when the sandbox expires, if it was left running.
	KeptUntil time.Time
}
