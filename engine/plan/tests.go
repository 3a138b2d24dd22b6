package plan

import "github.com/cuebox/cuebox/engine/internal/script"

// Only narrows a run to some validate steps, and those that they need.
type Only struct {
	Steps []string
	// Arguments go to each of Steps, in place of its test files.
	Arguments []string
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

// WithArguments returns a copy of the step that gives its command these arguments.
func (s *Step) WithArguments(arguments []string) Step {
	step := *s
	step.Args = script.WithArguments(s.Args, s.Shell, s.Text, arguments)
	if s.OneOff != nil && len(arguments) > 0 {
		step.OneOff = new(*s.OneOff)
		step.Apply(&step.OneOff.Container)
	}
	return step
}
