package shim

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/spec"
)

// DefaultProfile is the old tool's name for a repository's own stack.
const DefaultProfile = "profile.compose-e2e"

// Sandboxer does what the commands of `sandboxer` did.
type Sandboxer struct {
	Engine  *engine.Engine
	Environ []string
	Getenv  Getenv
	// Events hears of the sandboxes that are removed.
	Events event.Sink
	// Show calls provision where the user sees it, and returns the sandbox's id.
	Show func(ctx context.Context, p *plan.Plan, provision func(engine.Options) (event.Result, error)) (string, error)
}

// Request asks for a sandbox.
type Request struct {
	Profile, Host string
	// Inputs holds NAME=VALUE: the repository as repo, and the inputs of its spec.
	Inputs []string
	Consumer
}

// Consumer is who asked for a sandbox.
type Consumer struct {
	Actor   string `json:"actor"`
	Project string `json:"project"`
}

// Create provisions a sandbox and keeps it.
func (s Sandboxer) Create(ctx context.Context, request Request) (Status, error) {
	repo, inputs := "", []string{}
	for _, input := range request.Inputs {
		if value, ok := strings.CutPrefix(input, "repo="); ok {
			repo = value
		} else {
			inputs = append(inputs, input)
		}
	}
	if repo == "" {
		return Status{}, errors.New("no repository is named: add --input repo=PATH")
	}
	dir, err := FindRepo(repo, s.Getenv)
	if err != nil {
		return Status{}, err
	}
	runner, err := Runner(s.Getenv)
	if err != nil {
		return Status{}, err
	}
	p, err := s.plan(ctx, dir, request.Profile, inputs, plan.Request{Runner: runner, Host: request.Host})
	if err != nil {
		return Status{}, err
	}
	encoded, err := json.Marshal(inputs)
	if err != nil {
		return Status{}, err
	}
	return s.up(ctx, p, map[string]string{"actor": request.Actor, "project": request.Project, "inputs": string(encoded)})
}

// Recreate replaces a sandbox with a new one, from the repository as it is now. If that has a mistake, the old one stays.
func (s Sandboxer) Recreate(ctx context.Context, id string) (Status, error) {
	old, err := s.Engine.Sandbox(id)
	if err != nil {
		return Status{}, err
	}
	var inputs []string
	if err := json.Unmarshal([]byte(old.Labels["inputs"]), &inputs); err != nil {
		return Status{}, fmt.Errorf("sandbox %s was not made by `sandboxer create`, so its inputs are unknown\n    Destroy it, and make it again as it was made", old.ID)
	}
	p, err := s.plan(ctx, old.Dir, old.Profile, inputs, plan.Request{Runner: old.Runner, Host: old.Host})
	if err != nil {
		return Status{}, err
	}
	if _, err := s.Destroy(ctx, old.ID); err != nil {
		return Status{}, err
	}
	return s.up(ctx, p, old.Labels)
}

func (s Sandboxer) plan(ctx context.Context, dir, name string, inputs []string, request plan.Request) (*plan.Plan, error) {
	loaded, err := spec.Load(ctx, dir, spec.Options{Inputs: inputs, Environ: s.Environ, ProvisionOnly: true})
	if err != nil {
		return nil, err
	}
	profile, err := loaded.Profile(ctx, ownProfile(name, loaded.Names()))
	if err != nil {
		return nil, err
	}
	request.ProvisionOnly = true
	p, err := s.Engine.Plan(ctx, profile, request)
	if err != nil {
		return nil, err
	}
	return p, s.Engine.CheckSecrets(p)
}

// ownProfile takes the default for the repository's profile: the built-in one would pass over its files, variables and checks.
func ownProfile(name string, declared []string) string {
	short := strings.TrimPrefix(name, "profile.")
	switch {
	case slices.Contains(declared, name):
		return name
	case slices.Contains(declared, short) || "profile."+short != DefaultProfile:
		return short
	case slices.Contains(declared, "e2e"):
		return "e2e"
	}
	return ""
}

func (s Sandboxer) up(ctx context.Context, p *plan.Plan, labels map[string]string) (Status, error) {
	return s.provided(s.Show(ctx, p, func(options engine.Options) (event.Result, error) {
		options.Labels = labels
		return s.Engine.Up(ctx, p, options)
	}))
}

// Restore starts a new sandbox from a snapshot.
func (s Sandboxer) Restore(ctx context.Context, id string) (Status, error) {
	snapshot, err := s.Engine.FindSnapshot(id)
	if err != nil {
		return Status{}, err
	}
	return s.provided(s.Show(ctx, &plan.Plan{Dir: snapshot.Dir}, func(options engine.Options) (event.Result, error) {
		return s.Engine.Restore(ctx, snapshot.ID, options)
	}))
}

func (s Sandboxer) provided(id string, err error) (Status, error) {
	if err != nil {
		return Status{}, err
	}
	return s.Get(id)
}

// Destroy removes a sandbox.
func (s Sandboxer) Destroy(ctx context.Context, id string) (Status, error) {
	if err := s.Engine.Down(ctx, id, engine.Options{Events: s.Events}); err != nil {
		return Status{}, err
	}
	return s.Get(id)
}

// Extend gives a sandbox more time.
func (s Sandboxer) Extend(ctx context.Context, id string, by time.Duration) (Status, error) {
	sandbox, err := s.Engine.Extend(ctx, id, by)
	return s.status(sandbox), err
}

// Expire returns the sandboxes whose time is up, and with apply removes them.
func (s Sandboxer) Expire(ctx context.Context, apply bool) ([]Status, error) {
	return s.sweep(ctx, apply, func(sandbox engine.Sandbox) bool { return sandbox.State == "expired" })
}

// ReapStale returns the sandboxes whose run died, and with apply removes them. Given an age, it takes
// those of them that have not changed for so long, and such kept ones too.
func (s Sandboxer) ReapStale(ctx context.Context, apply bool, age *time.Duration) ([]Status, error) {
	garbage, err := s.Engine.GC(ctx, engine.GCOptions{DryRun: true})
	stale, sweepErr := s.sweep(ctx, apply, func(sandbox engine.Sandbox) bool {
		orphan := slices.ContainsFunc(garbage.Orphaned, func(o engine.Sandbox) bool { return o.ID == sandbox.ID })
		if age == nil {
			return orphan
		}
		return (orphan || sandbox.Kept) && time.Since(sandbox.UpdatedAt) >= *age
	})
	return stale, errors.Join(err, sweepErr)
}

// sweep goes on after an error, and returns all of them.
func (s Sandboxer) sweep(ctx context.Context, apply bool, doomed func(engine.Sandbox) bool) ([]Status, error) {
	sandboxes, err := s.Engine.Sandboxes(false)
	swept := []Status{}
	for _, listed := range sandboxes {
		// It may have been extended while the others were being removed.
		sandbox, readErr := s.Engine.Sandbox(listed.ID)
		if readErr != nil || !doomed(sandbox) {
			continue
		}
		status, action := s.status(sandbox), "dry-run"
		if apply {
			if destroyed, downErr := s.Destroy(ctx, sandbox.ID); downErr != nil {
				action, err = "failed", errors.Join(err, downErr)
			} else {
				status, action = destroyed, "destroyed"
			}
		}
		status.Action = action
		swept = append(swept, status)
	}
	return swept, err
}
