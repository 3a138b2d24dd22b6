package engine

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/redo"
	"github.com/cuebox/cuebox/engine/internal/stack"
	"github.com/cuebox/cuebox/engine/plan"
)

// sync carries out a develop.watch rule in the containers of its service.
func (s *sandbox) sync(ctx context.Context, sync redo.Sync) error {
	ctx, cancel := context.WithTimeoutCause(ctx, s.plan.Timeout, &timeoutError{s.plan.Timeout, "constraints.timeout"})
	defer cancel()
	for _, op := range s.plan.Operations {
		if op.Create == nil || op.Create.Service != sync.Rule.Service {
			continue
		}
		container := s.named(op.Create.Container.Name)
		if err := s.stack.Sync(ctx, container, s.transfers(sync)); err != nil {
			return err
		}
		if sync.Rule.Exec == nil {
			continue
		}
		var tail fault.Tail
		hooks := []plan.Hook{expand(*sync.Rule.Exec, s.symbols(inContainer))}
		if err := s.stack.Hooks(ctx, "exec", op.Name, container, hooks, &tail); err != nil {
			return fmt.Errorf("%w\n%s", err, tail.String())
		}
	}
	return nil
}

// syncInitially gives a new container all the files of the rules that ask for it.
func (s *sandbox) syncInitially(ctx context.Context, create plan.Create) error {
	for _, rule := range s.plan.Watch.Rules {
		if rule.Service != create.Service || !rule.InitialSync {
			continue
		}
		sync := redo.Sync{Rule: rule}
		for file := range filesUnder(s.plan.Dir, rule.Path) {
			if redo.Covers(rule, file) {
				sync.Files = append(sync.Files, file)
			}
		}
		if err := s.stack.Sync(ctx, create.Container.Name, s.transfers(sync)); err != nil {
			return err
		}
	}
	return nil
}

func (s *sandbox) transfers(sync redo.Sync) []stack.Transfer {
	transfers := make([]stack.Transfer, len(sync.Files))
	for i, file := range sync.Files {
		relative := file
		if sync.Rule.Path != "." {
			relative = strings.TrimPrefix(file, sync.Rule.Path)
		}
		transfers[i] = stack.Transfer{Source: filepath.Join(s.plan.Dir, file), Target: path.Join(sync.Rule.Target, relative)}
	}
	return transfers
}
