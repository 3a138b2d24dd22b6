package warm

import (
	"context"
	"fmt"
	"path"
	"path/filepath"

	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/redo"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/stack"
	"github.com/cuebox/cuebox/engine/internal/symbol"
	"github.com/cuebox/cuebox/engine/plan"
)

// syncInto carries out a develop.watch rule in the containers of its service.
func syncInto(ctx context.Context, s *session.Session, sync redo.Sync) error {
	ctx, cancel := fault.WithTimeout(ctx, s.Plan.Timeout, "constraints.timeout")
	defer cancel()
	for _, op := range s.Plan.Of(plan.KindCreate) {
		if op.Create.Service != sync.Rule.Service {
			continue
		}
		container := s.Named(op.Create.Container.Name)
		if err := s.Stack.Sync(ctx, container, transfers(s.Plan.Dir, sync)); err != nil {
			return err
		}
		if sync.Rule.Exec == nil {
			continue
		}
		var tail fault.Tail
		hooks := []plan.Hook{symbol.Expand(*sync.Rule.Exec, s.ContainerValues())}
		if err := s.Stack.RunHooks(ctx, "exec", op.Name, container, hooks, &tail); err != nil {
			return fmt.Errorf("%w\n%s", err, tail.String())
		}
	}
	return nil
}

// syncInitially is the hook after each operation. It gives a new container all the files of the rules that ask for it.
func syncInitially(ctx context.Context, s *session.Session, op plan.Operation) error {
	for _, rule := range s.Plan.Watch.Rules {
		if op.Create == nil || rule.Service != op.Create.Service || !rule.InitialSync {
			continue
		}
		sync := redo.Sync{Rule: rule}
		for file := range filesUnder(s.Plan.Dir, rule.Path) {
			if redo.Covers(rule, file) {
				sync.Files = append(sync.Files, file)
			}
		}
		if err := s.Stack.Sync(ctx, s.Named(op.Create.Container.Name), transfers(s.Plan.Dir, sync)); err != nil {
			return err
		}
	}
	return nil
}

func transfers(checkout string, sync redo.Sync) []stack.Transfer {
	transfers := make([]stack.Transfer, len(sync.Files))
	for i, file := range sync.Files {
		source := filepath.Join(checkout, file)
		relative, _ := filepath.Rel(filepath.Join(checkout, sync.Rule.Path), source) // the rule covers it
		transfers[i] = stack.Transfer{Source: source, Target: path.Join(sync.Rule.Target, filepath.ToSlash(relative))}
	}
	return transfers
}
