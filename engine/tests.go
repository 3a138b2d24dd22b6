package engine

// TestOptions tunes the validate steps.
type TestOptions struct {
	// FailOnFlaky fails a step that passed only on a retry, its own or its test runner's.
	FailOnFlaky bool
	// Repeat, if above 1, runs each step that often, and without retries.
	Repeat int
	// Command is the command line that runs this profile. The advice on failed tests adds --step and their files to it.
	Command []string
}
