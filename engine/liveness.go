package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/plan"
)

// verifyTimeout keeps a listing quick when an engine hangs.
const verifyTimeout = 8 * time.Second

// Verify asks the runners, briefly, whether the kept sandboxes that are on record as ready still run.
// One that does not becomes failed, and one whose runner cannot be asked unknown. No record changes.
func (e *Engine) Verify(ctx context.Context, sandboxes []Sandbox) []Sandbox {
	ctx, cancel := context.WithTimeoutCause(ctx, verifyTimeout, fmt.Errorf("no answer within %s", verifyTimeout))
	defer cancel()
	sandboxes = slices.Clone(sandboxes)
	var asking sync.WaitGroup
	for i := range sandboxes {
		s := &sandboxes[i]
		if !s.Kept || s.State != string(state.Ready) {
			continue
		}
		asking.Go(func() {
			if dead, err := deadIn(ctx, e.env, s.ID); err != nil {
				s.State, s.Problem = "unknown", fmt.Sprintf("its runner cannot be asked: %v", cmp.Or(context.Cause(ctx), err))
			} else if len(dead) > 0 {
				s.State, s.Problem = string(state.Failed), strings.Join(dead, "; ")
			}
		})
	}
	asking.Wait()
	return sandboxes
}

// deadIn describes what should be running in a sandbox, and is not.
func deadIn(ctx context.Context, env *session.Env, id string) ([]string, error) {
	recorded, err := env.Load(id)
	if err != nil || !recorded.Plan.Has(plan.KindStart, plan.KindProcess) {
		return nil, err
	}
	s, err := recorded.Open(ctx)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	return s.Dead(ctx)
}
