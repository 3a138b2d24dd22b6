package engine

import (
	"context"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/redo"
	"github.com/cuebox/cuebox/engine/internal/stack"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// redo is one round of watch mode.
func (r *round) redo(ctx context.Context, outdated []plan.Operation) event.Result {
	err := r.makeWay(ctx, outdated)
	if err == nil && len(r.unclaimed()) > 0 {
		err = r.takeClaims(ctx)
	}
	if err != nil {
		r.abandon(ctx, err)
	} else {
		r.provisionAndValidate(ctx)
	}
	r.skipRest("the sandbox was not provided", plan.Provision, plan.Validate)
	if ctx.Err() == nil {
		r.performKind(ctx, plan.KindArtifacts, evidenceTimeout)
	}
	if verdict := r.verdict(); verdict == event.Failed || verdict == event.Error {
		r.saveServiceLogs(ctx)
	}
	return r.finish()
}

// makeWay removes what the round is about to make anew, and what the plan no longer has.
// It is not cut short, so that what is left is always known.
func (r *round) makeWay(ctx context.Context, outdated []plan.Operation) error {
	if !r.has(plan.Provision) && len(outdated) == 0 || r.current().State == state.Requested {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removalTimeout)
	defer cancel()
	going := slices.Concat(r.operations, outdated)
	var (
		clearance stack.Clearance
		resources []runners.Resource
	)
	for _, op := range r.plan.Operations {
		if op.Create != nil && !slices.ContainsFunc(going, func(other plan.Operation) bool { return other.ID == op.ID }) {
			clearance.Keep = append(clearance.Keep, r.named(op.Create.Container.Name))
		}
	}
	for _, op := range going {
		switch {
		case op.Start != nil:
			clearance.Halt = append(clearance.Halt, r.named(op.Start.Container))
		case op.Process != nil:
			clearance.Kill = append(clearance.Kill, op.Name)
		case op.Network != nil && !op.Network.External:
			resources = append(resources, runners.Resource{Kind: runners.KindNetwork, Name: r.named(op.Network.Name)})
		case op.Volume != nil && !op.Volume.External:
			resources = append(resources, runners.Resource{Kind: runners.KindVolume, Name: r.named(op.Volume.Name)})
		}
	}
	if err := r.stack.Clear(ctx, clearance); err != nil {
		return err
	}
	for _, resource := range resources {
		resource.ID = resource.Name
		if err := r.stack.Engine.Remove(ctx, resource); err != nil {
			return err
		}
	}
	for len(r.broke) > 0 {
		<-r.broke // the dead are among what is made anew
	}
	r.dropClaims()
	return nil
}

// sync carries out a develop.watch rule in the containers of its service.
func (s *sandbox) sync(ctx context.Context, sync redo.Sync) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	for _, op := range s.plan.Operations {
		if op.Create == nil || op.Create.Service != sync.Rule.Service {
			continue
		}
		container := s.named(op.Create.Container.Name)
		if err := s.stack.Sync(ctx, container, s.transfers(sync)); err != nil {
			return err
		}
		if sync.Rule.Exec != nil {
			hooks := []plan.Hook{expand(*sync.Rule.Exec, s.symbols(inContainer))}
			if err := s.stack.Hooks(ctx, "sync+exec", op.Name, container, hooks, io.Discard); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *sandbox) transfers(sync redo.Sync) []stack.Transfer {
	transfers := make([]stack.Transfer, len(sync.Paths))
	for i, file := range sync.Paths {
		relative := file
		if sync.Rule.Path != "." {
			relative = strings.TrimPrefix(file, sync.Rule.Path)
		}
		transfers[i] = stack.Transfer{Source: filepath.Join(s.plan.Dir, file), Target: path.Join(sync.Rule.Target, relative)}
	}
	return transfers
}

// syncInitially gives a new container all the files of the rules that ask for it.
func (s *sandbox) syncInitially(ctx context.Context, create plan.Create) error {
	for _, rule := range s.plan.Watch.Rules {
		if rule.Service != create.Service || !rule.InitialSync {
			continue
		}
		sync := redo.Sync{Rule: rule}
		err := walkFiles(s.plan.Dir, rule.Path, func(file string) {
			if redo.Covers(rule, file) {
				sync.Paths = append(sync.Paths, file)
			}
		})
		if err == nil {
			err = s.stack.Sync(ctx, create.Container.Name, s.transfers(sync))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// walkFiles visits the files under one path of a repository, by their slash-separated paths in it.
func walkFiles(root, under string, visit func(string)) error {
	return filepath.WalkDir(filepath.Join(root, under), func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.Name() == ".git" && entry.IsDir():
			return fs.SkipDir
		case !entry.IsDir():
			relative, _ := filepath.Rel(root, file)
			visit(filepath.ToSlash(relative))
		}
		return nil // what cannot be read cannot be watched either
	})
}
