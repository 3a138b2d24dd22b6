// Package runnerset holds the runners that an engine may use.
package runnerset

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// Set holds runners in order of preference.
type Set []runners.Runner

// Traits describes them all.
func (all Set) Traits() (traits []runners.Traits) {
	for _, runner := range all {
		traits = append(traits, runner.Traits())
	}
	return traits
}

// Find returns the runner of this name.
func (all Set) Find(name string) (runners.Runner, error) {
	if i := slices.IndexFunc(all, func(r runners.Runner) bool { return r.Traits().Name == name }); i >= 0 {
		return all[i], nil
	}
	return nil, &runners.UnavailableError{Reason: fmt.Sprintf("this program has no runner %q", name)}
}

// TraitsOf describes one runner. An unknown one has only its name.
func (all Set) TraitsOf(name string) runners.Traits {
	if runner, err := all.Find(name); err == nil {
		return runner.Traits()
	}
	return runners.Traits{Name: name}
}

// ForMachine names the runner for work that needs only a machine: the first without containers, or else the first.
func (all Set) ForMachine() string {
	if len(all) == 0 {
		return ""
	}
	return all[max(0, slices.IndexFunc(all, func(r runners.Runner) bool { return !r.Traits().Containers }))].Traits().Name
}

// Open opens a sandbox on the runner of this name.
func (all Set) Open(ctx context.Context, name string, to runners.Connection, sandbox runners.Identity) (runners.Sandbox, error) {
	runner, err := all.Find(name)
	if err != nil {
		return nil, err
	}
	return runner.Open(ctx, to, sandbox)
}

// NoConfiner is why a host that has none enforces nothing.
const NoConfiner = "processes are confined only on the machine that cuebox runs on, not over SSH or in WSL2"

// Observe probes a runner. Finding out what it can confine takes time, so that is done only if confines is set.
func (all Set) Observe(ctx context.Context, name string, to runners.Connection, confines bool) plan.RunnerFacts {
	var offered runners.Capabilities
	runner, err := all.Find(name)
	if err == nil {
		offered, err = runner.Probe(ctx, to)
	}
	facts := plan.RunnerFacts{Name: name, Host: offered.Host, Engine: offered.Engine, Refuser: offered.Refuser}
	switch unavailable, explained := errors.AsType[*runners.UnavailableError](err); {
	case explained:
		facts.Unavailable = unavailable
	case err != nil:
		facts.Unavailable = &runners.UnavailableError{Reason: err.Error()}
	case confines && offered.Confiner != nil:
		facts.Confinement = offered.Confiner.Confines(ctx)
	case confines:
		facts.Confinement = runners.NoConfinement(NoConfiner)
	}
	return facts
}

// Require returns nil if a plan's runner has answered, and else says why none has.
func (all Set) Require(choice plan.Runner) error {
	if !choice.Provisional {
		return nil
	}
	failure := fault.Newf("no runner is available")
	for _, passed := range choice.Passed {
		// Leave out a runner for another operating system, unless it is the only one.
		if only := all.TraitsOf(passed.Name).OS; only == "" || only == runtime.GOOS || len(choice.Passed) == 1 {
			failure = failure.With(passed.Name, passed.Reason+"\n"+passed.Fix)
		}
	}
	return failure.Fixf("`cuebox doctor` tells which runners work here.")
}

// Images opens the images of a plan's runner.
func (all Set) Images(ctx context.Context, choice plan.Runner) (runners.ImageStore, error) {
	if err := all.Require(choice); err != nil {
		failure := fault.From(err) // this error is printed, and evidence is not
		for _, evidence := range failure.Evidence {
			failure.Message += "\n    " + evidence.Title + ": " + strings.ReplaceAll(evidence.Text, "\n", "; ")
		}
		return nil, failure
	}
	runner, err := all.Find(choice.Name)
	if err != nil {
		return nil, err
	}
	return runner.Images(ctx, runners.Connection{Locator: index.Locator(choice), Containers: true})
}

// Machine runs commands that belong to no sandbox.
type Machine struct {
	Info    runners.HostInfo
	id      string
	sandbox runners.Sandbox
}

// Machine opens an SSH host or, if host is empty, this machine.
func (all Set) Machine(ctx context.Context, host string) (Machine, error) {
	id := "command-" + state.NewID()
	sandbox, err := all.Open(ctx, all.ForMachine(), runners.Connection{Locator: runners.Locator{Host: host}}, runners.Identity{ID: id})
	if err != nil {
		return Machine{}, err
	}
	return Machine{sandbox.Capabilities().Host, id, sandbox}, nil
}

// Run runs a command to its end, and leaves nothing of it.
func (m Machine) Run(ctx context.Context, args []string, streams runners.Streams) (int, error) {
	defer func() { _ = m.sandbox.Destroy(context.WithoutCancel(ctx), runners.Cleanup{}) }() // at worst an empty folder stays
	command := runners.Command{Sandbox: m.id, Args: args, Env: m.Info.Env, Streams: streams}
	if !m.Info.Remote {
		command.Dir = os.TempDir()
	}
	process, err := m.sandbox.Machine().Start(ctx, command)
	if err != nil {
		return 0, err
	}
	return Await(ctx, process)
}

// Await waits for a process, and kills its whole tree if ctx ends first.
func Await(ctx context.Context, process runners.Process) (int, error) {
	killed := make(chan error, 1)
	spared := context.AfterFunc(ctx, func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		killed <- process.Kill(ctx)
	})
	exit, err := process.Wait()
	if !spared() {
		return 0, errors.Join(context.Cause(ctx), <-killed)
	}
	return exit, err
}

// Close releases the connections of all.
func (all Set) Close() error {
	var errs []error
	for _, runner := range all {
		errs = append(errs, runner.Close())
	}
	return errors.Join(errs...)
}
