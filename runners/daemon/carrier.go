package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/detach"
	"github.com/cuebox/cuebox/runners/internal/hostwide"
)

// task is what [Carrying.Command] is asked to do. Each needs a process of its own: ports and gateways must
// outlive the program that keeps a sandbox, and a test has no record by which a keeper could clean up after it.
type task struct {
	Runner, Endpoint string
	// Without a Sandbox, the task is to test what the engine shares.
	Sandbox, Scratch string
	// With a Network it is to be its gateway, and without one to forward the sandbox's ports.
	Network string
}

// report is a line that the command writes. Only the first counts.
type report struct {
	Shared    shared
	Forwarder string
	Failure   string
}

// Carry does the task that one of all has given to its [Carrying.Command], and reports to out.
func Carry(ctx context.Context, all []runners.Runner, encoded string, out io.Writer) error {
	var t task
	if err := json.Unmarshal([]byte(encoded), &t); err != nil {
		return fmt.Errorf("read the task: %w", err)
	}
	for _, each := range all {
		defer each.Close()
	}
	for _, each := range all {
		if r, ours := each.(*runner); ours && r.config.Traits.Name == t.Runner && r.config.Carrying != nil {
			err := r.carry(ctx, t, json.NewEncoder(out))
			if err != nil {
				return errors.Join(err, json.NewEncoder(out).Encode(report{Failure: err.Error()}))
			}
			return nil
		}
	}
	return fmt.Errorf("no runner %q carries anything", t.Runner)
}

func (r *runner) carry(ctx context.Context, t task, out *json.Encoder) error {
	found, err := r.connect(ctx, runners.Connection{Locator: runners.Locator{Endpoint: t.Endpoint}, Containers: true, Passive: true}, nil)
	if err != nil {
		return err
	}
	if t.Sandbox == "" {
		tested, err := runTrial(ctx, found, r.config.Carrying, func(err error) { _ = out.Encode(report{Failure: err.Error()}) })
		if err != nil {
			return err
		}
		return out.Encode(report{Shared: tested})
	}
	if t.Network != "" {
		return serveGateway(ctx, found, t, func() error { return out.Encode(report{}) })
	}
	forwarder, err := newForwarder(ctx, found.engine, t.Sandbox, t.Scratch)
	if err != nil {
		return err
	}
	err = out.Encode(report{Forwarder: forwarder.Address()})
	forwarder.Serve(ctx)
	return err
}

func (c Config) command(p place, t task) []string {
	t.Runner, t.Endpoint = c.Traits.Name, p.engine.Info().Endpoint
	encoded, _ := json.Marshal(t) // It has only strings.
	return append(slices.Clip(c.Carrying.Command), string(encoded))
}

// awaitReport leaves the command to itself if ctx ends. run writes its output, and returns when it has ended.
func awaitReport(ctx context.Context, run func(out io.Writer) error) (got report, err error) {
	output, out := io.Pipe()
	defer output.Close()
	defer context.AfterFunc(ctx, func() { out.CloseWithError(context.Cause(ctx)) })()
	go func() { out.CloseWithError(run(out)) }()
	if err = json.NewDecoder(output).Decode(&got); err == nil && got.Failure != "" {
		err = errors.New(got.Failure)
	}
	return got, err
}

func testSharing(ctx context.Context, config Config, p place) (shared, error) {
	if len(config.Carrying.Command) == 0 {
		return runTrial(ctx, p, config.Carrying, nil)
	}
	args := config.command(p, task{})
	got, err := awaitReport(ctx, func(out io.Writer) error {
		command := exec.Command(args[0], args[1:]...) //nolint:noctx // it must finish, whatever becomes of us
		// As for a keeper, the variable spares it where cuebox is itself a step that is killed.
		command.Env = append(slices.Clip(config.Carrying.Environ), hostwide.KeeperVariable+"=1")
		detach.Command(command)
		command.Stdout = out
		return command.Run()
	})
	return got.Shared, err
}

func startForwarder(ctx context.Context, config Config, p place, identity runners.Identity) (address string, err error) {
	got, err := startResident(ctx, config, p, "forwarder", task{Sandbox: identity.ID, Scratch: identity.Scratch})
	return got.Forwarder, err
}

// startResident makes a task one of the sandbox's processes, so that it ends with them. Without a name it would be stopped with the steps.
func startResident(ctx context.Context, config Config, p place, name string, t task) (report, error) {
	return awaitReport(ctx, func(out io.Writer) error {
		var complaints strings.Builder
		process, err := p.host.Start(ctx, runners.Command{
			Sandbox: t.Sandbox, Name: "cuebox." + name, Args: config.command(p, t),
			Dir: config.Carrying.StateDir, Env: config.Carrying.Environ, Streams: runners.Streams{Stdout: out, Stderr: &complaints},
		})
		if err != nil {
			return err
		}
		exit, err := process.Wait()
		return errors.Join(fmt.Errorf("the %s exited with status %d: %s", name, exit, strings.TrimSpace(complaints.String())), err)
	})
}
