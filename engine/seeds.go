package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cuebox/cuebox/engine/internal/saved"
	"github.com/cuebox/cuebox/engine/internal/snapshot"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/internal/warm"
	"github.com/cuebox/cuebox/spec"
)

// Seed is the data that provisioning left in some services, saved for later runs.
type Seed struct {
	ID       string   `json:"seed_id"`
	Profile  string   `json:"profile"`
	Dir      string   `json:"dir"`
	Services []string `json:"services"`
	// Runner and Host say where the data is.
	Runner    string    `json:"runner"`
	Host      string    `json:"host,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at"`
	Bytes     int64     `json:"bytes"`
}

// Seeds returns the seeds in the state folder, oldest first.
func (e *Engine) Seeds() []Seed {
	seeds := []Seed{}
	for _, m := range slices.Backward(saved.Seeds(e.env.Store.Root).All()) {
		if m.Seed != nil {
			seeds = append(seeds, Seed{
				ID: m.ID, Profile: m.Profile, Dir: m.Dir, Services: m.Seed.Services, Runner: m.Runner, Host: m.Engine.Host,
				CreatedAt: m.CreatedAt, ExpiresAt: m.CreatedAt.Add(saved.MaxAge), Bytes: m.BaseBytes,
			})
		}
	}
	return seeds
}

// RemoveSeed deletes a seed, unless a sandbox has started from it and is still there.
func (e *Engine) RemoveSeed(ctx context.Context, id string) error {
	store := saved.Seeds(e.env.Store.Root)
	named := slices.DeleteFunc(store.All(), func(m snapshot.Manifest) bool { return id == "" || !strings.HasPrefix(m.ID, id) })
	if len(named) != 1 {
		return spec.Problems{{Message: fmt.Sprintf("%q matches %d seeds; give the id of one", id, len(named)), Fix: "`cuebox seeds` lists them"}}
	}
	if !saved.RemoveBases(ctx, e.env, named[0]) {
		return spec.Problems{{Message: "seed " + named[0].ID + " is in use by a sandbox", Fix: "remove that first; `cuebox ls` lists them"}}
	}
	return store.Remove(named[0].ID)
}

// Reset takes a kept sandbox back to its seeded data, and starts anew all that depends on that.
// A sandbox without any is provisioned anew.
func (e *Engine) Reset(ctx context.Context, id string) error {
	recorded, err := e.env.Own(ctx, id)
	if err != nil {
		return err
	}
	defer recorded.Handle.Close()
	record := recorded.Handle.Record()
	if err := record.Require("be reset", state.Ready, state.Active, state.Failed); err != nil {
		return err
	}
	s, err := recorded.Open(ctx)
	if err != nil {
		return err
	}
	defer s.Stack.Close()
	return warm.Reset(ctx, s)
}
