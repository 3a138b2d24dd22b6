package warm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/cuebox/cuebox/engine/internal/dockerfile"
	"github.com/cuebox/cuebox/engine/internal/filewatch"
	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/engine/internal/launch"
	"github.com/cuebox/cuebox/engine/internal/redo"
	"github.com/cuebox/cuebox/engine/internal/symbol"
	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// catchUp finds out all that watch mode would have heard of since a kept sandbox's last run, and marks what that makes stale.
func catchUp(ctx context.Context, owned *launch.Owned, m memory, next *plan.Plan) (*Recorder, error) {
	s := owned.Session
	if s.Files.Local() == nil || !s.Files.Pushed() {
		return nil, notReusableError("its workspace is lost")
	}
	r := resumeRounds(owned, m)
	if err := resumeStack(ctx, r, m); err != nil {
		return nil, err
	}
	markImages(ctx, r, m.Images)
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}

	// From here on, stopping halfway would cost the sandbox.
	ctx = context.WithoutCancel(ctx)
	file := memoryPath(s.Env.Store, s.ID)
	last := workspace.LastRun{Ended: m.ended(file), Provisioned: m.Provisioned, Written: m.Written, Disposable: m.Reused}
	m.Busy, m.Reused = true, true
	if err := m.write(file); err != nil {
		return nil, err
	}
	recorder := newRecorder(r, m)
	edits := changedStamps(m.Outside, outsideFiles(r))
	copied, err := refresh(ctx, r, last)
	if err != nil {
		return nil, notReusableError(fmt.Sprintf("its workspace cannot be brought up to date: %v", err))
	}
	edits = slices.DeleteFunc(redo.Merge(edits, copied), func(file string) bool {
		return redo.Matches(next.Watch.Ignore, file) || filewatch.IsScratch(file)
	})
	if err := r.Adopt(next, "the spec or the command line changed"); err != nil {
		return nil, err
	}
	if m.Passed != passedDigest(s) {
		r.tracker.RedoCommands("a variable of pass_env changed")
	}
	r.markEdits(ctx, edits)
	r.mounts.markLost(r.tracker)
	// Other steps than last time are no reason to remove the containers that steps share.
	err = r.children.renew(ctx, r.outdated)
	r.outdated = slices.DeleteFunc(r.outdated, func(op plan.Operation) bool { return op.Stage == plan.Validate })
	return recorder, err
}

// resumeRounds returns the rounds as the last run left them. The workspace must still be as that run saw it.
func resumeRounds(owned *launch.Owned, m memory) *Rounds {
	s := owned.Session
	r := newRounds(owned)
	r.tracker, r.tidier = redo.Resume(s.Plan.Plan, m.Tracker), tidier{known: true, inherited: true}
	for key, marks := range m.Children {
		for _, mark := range marks {
			r.children.byCommand[key] = append(r.children.byCommand[key], s.Marks().Process(mark))
		}
	}
	maps.Copy(r.mounts.byStart, m.Mounts)
	maps.Copy(r.data.byCreate, m.Data)
	values := s.ContainerValues()
	values[plan.WorkspaceDir] = s.Files.Local().Dir()
	for _, op := range s.Plan.Of(plan.KindBuild) {
		readsEverything, ran := m.Builds[op.ID]
		if !ran {
			continue
		}
		files, err := dockerfile.OpenBuild(symbol.Expand(*op.Build, values))
		if err != nil {
			r.tracker.Redo(op.ID, "its Dockerfile changed")
			continue
		}
		if readsEverything {
			files.ReadEverything()
		}
		r.builds.note(op, files)
	}
	return r
}

// resumeStack takes the services and processes over, and marks those that are not as they were left.
func resumeStack(ctx context.Context, r *Rounds, m memory) error {
	dead, err := r.session.Resume(ctx, m.Stack)
	for _, name := range dead {
		cause := name + " had died"
		for _, kind := range []plan.Kind{plan.KindStart, plan.KindProcess} {
			cause = cmp.Or(m.Tracker.Owed[index.ID(kind, name)].Cause, cause)
		}
		r.tracker.Died(name, cause)
	}
	return err
}

// markImages marks the pulls and builds whose names stand for other images now.
func markImages(ctx context.Context, r *Rounds, known map[string]map[string]string) {
	s := r.session
	var (
		looks sync.WaitGroup
		mu    sync.Mutex
	)
	for _, op := range slices.Concat(s.Plan.Of(plan.KindPull), s.Plan.Of(plan.KindBuild)) {
		for ref, id := range known[op.ID] {
			request := runners.ImageRequest{Ref: ref, Policy: "never"}
			if op.Pull != nil && op.Pull.Policy == "always" {
				request.Policy, request.Platform = "always", op.Pull.Platform
			}
			looks.Go(func() {
				if imageID(ctx, s, request) != id {
					mu.Lock()
					defer mu.Unlock()
					r.tracker.Redo(op.ID, "the image "+ref+" changed")
				}
			})
		}
	}
	looks.Wait()
}

// refresh brings the checkout into the sandbox, and returns the files that differ.
func refresh(ctx context.Context, r *Rounds, last workspace.LastRun) ([]string, error) {
	s := r.session
	last.Entered = !errors.Is(os.Remove(enteredPath(s.Env.Store, s.ID)), os.ErrNotExist)
	last.InUse = writtenByServices(s.Plan.Plan)
	if s.Plan.Has(plan.KindProcess) {
		last.InUse = []string{"."}
	}
	done, err := s.Files.Refresh(ctx, last)
	if done.LostProvisioned {
		r.tracker.RedoCommands("a file that provisioning wrote has changed")
	}
	return done.Changed, err
}
