package event

import "time"

// TestStatus is how a test ended.
type TestStatus string

// The statuses of a test.
const (
	TestPassed  TestStatus = "passed"
	TestFailed  TestStatus = "failed"
	TestSkipped TestStatus = "skipped"
	// TestFlaky is for a test that failed and then passed, or did both in a repeated run.
	TestFlaky TestStatus = "flaky"
)

// Test is one case of the reports that a step wrote.
type Test struct {
	// Step is the step's name.
	Step        string
	Suite, Name string
	// File is the one of the step's test files or folders that it belongs to, or else what the report says, if anything.
	File   string
	Status TestStatus
	// Duration is that of its last attempt.
	Duration time.Duration
	// Attempts counts how often it ran, and Failures how often it failed.
	Attempts, Failures int

	// Message, Detail, Logs and Attachments belong to its last failure. Message also says why it was skipped.
	Message, Detail string
	// Logs holds what each service printed meanwhile.
	Logs []Evidence
	// Attachments holds the paths of copies of the files that its report names.
	Attachments []string
}
