package stack

import (
	"context"
	"reflect"

	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// idle keeps a container running. While the shell waits it reaps what commands leave behind, and
// it outlives a command that kills every sleep.
const idle = `while :; do sleep 86400 || [ $? -gt 128 ] || read -r _ || exit; done`

// Warm makes sure that a container of this name runs, is like model, and waits for commands.
func (s *Stack) Warm(ctx context.Context, name string, model runners.Container) error {
	model.Name, model.Dir, model.OpenStdin = name, "/", true
	model.Entrypoint, model.Command = []string{"/bin/sh", "-c", idle}, []string{}
	if known, ok := s.definition(name); ok && reflect.DeepEqual(known, model) {
		return nil
	}
	if err := s.Create(ctx, plan.Create{Container: model}); err != nil {
		return err
	}
	err := s.Engine.Start(ctx, name)
	if err != nil {
		_ = s.Discard(context.WithoutCancel(ctx), name) // teardown tries again, and reports
	}
	return err
}
