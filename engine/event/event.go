// Package event describes what happens during a run, as plain values.
//
// One stream of events feeds the terminal and every report. Secrets are masked
// before an event leaves the engine, and in every file that an event names.
package event

import "time"

// Sink receives events. Within one run it is called one event at a time, in
// order; runs that go side by side call it concurrently. A slow sink slows the run.
type Sink func(Event)

// Event is one thing that happened in a run.
type Event struct {
	Time time.Time
	// Sandbox is the id of the run's sandbox.
	Sandbox string
	Body    Body
}

// Body is one of the types in this file.
type Body interface{ body() }

// RunStarted is a run's first event. In watch mode each round sends one, with
// the operations that it redoes.
type RunStarted struct {
	Profile string
	// Dir is the absolute path of the repository.
	Dir        string
	Runner     string
	Operations []Operation
	// Reused is as in [Result].
	Reused bool
}

// OperationStarted is sent again, with a higher Attempt, for each retry.
type OperationStarted struct {
	ID      string
	Attempt int
}

// Output is a piece of what an operation printed: any bytes, cut anywhere.
// Data is valid only during the call.
type Output struct {
	ID   string
	Data []byte
}

// Progress tells what an operation is doing or waiting for. Total is zero where nothing is counted in bytes.
type Progress struct {
	ID          string
	Text        string
	Done, Total int64
}

// OperationFinished is sent once for every operation, those that never started too.
type OperationFinished struct{ Outcome }

// Notice is something that the user should know; Warning says that it may need mending.
type Notice struct {
	Text    string
	Warning bool
}

// Moved says that a sandbox has entered a state, such as "ready" or "expired".
type Moved struct {
	Profile  string
	From, To string
}

// RunFinished is a run's last event.
type RunFinished struct{ Result }

func (RunStarted) body()        {}
func (OperationStarted) body()  {}
func (Output) body()            {}
func (Progress) body()          {}
func (OperationFinished) body() {}
func (Notice) body()            {}
func (Moved) body()             {}
func (RunFinished) body()       {}
