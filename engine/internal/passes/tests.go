package passes

import (
	"time"

	"github.com/cuebox/cuebox/engine/event"
)

// Test is what a pass remembers of a test.
type Test struct {
	Step     string           `json:"step"`
	Suite    string           `json:"suite,omitempty"`
	Name     string           `json:"name"`
	File     string           `json:"file,omitempty"`
	Status   event.TestStatus `json:"status"`
	Duration time.Duration    `json:"duration_ns"`
	Attempts int              `json:"attempts"`
	Failures int              `json:"failures,omitempty"`
	Message  string           `json:"message,omitempty"`
}

// Files is an [event.StepFiles].
type Files struct {
	Step string   `json:"step"`
	All  []string `json:"all"`
	Ran  []string `json:"ran"`
}

// PassOf returns the entry for a run that has just passed.
func PassOf(result event.Result) Pass {
	pass := Pass{Profile: result.Profile, Sandbox: result.SandboxID, At: time.Now().UTC()}
	for _, t := range result.Tests {
		pass.Tests = append(pass.Tests, Test{t.Step, t.Suite, t.Name, t.File, t.Status, t.Duration, t.Attempts, t.Failures, t.Message})
		pass.Flaky = pass.Flaky || t.Status == event.TestFlaky
	}
	for _, files := range result.Files {
		pass.Files = append(pass.Files, Files(files))
	}
	for _, outcome := range result.Outcomes {
		pass.Flaky = pass.Flaky || outcome.Stage == "validate" && outcome.Attempts > 1
	}
	return pass
}

// FillResult puts the pass's tests into the result of a run that it stands for.
func (p Pass) FillResult(result *event.Result) {
	result.Cached = true
	for _, files := range p.Files {
		result.Files = append(result.Files, event.StepFiles(files))
	}
	for _, t := range p.Tests {
		result.Tests = append(result.Tests, event.Test{
			Step: t.Step, Suite: t.Suite, Name: t.Name, File: t.File, Status: t.Status,
			Duration: t.Duration, Attempts: t.Attempts, Failures: t.Failures, Message: t.Message,
		})
	}
}
