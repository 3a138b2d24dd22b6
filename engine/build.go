package engine

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/dockerfile"
	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/plan"
)

func (s *sandbox) build(ctx context.Context, op plan.Operation, log io.Writer) error {
	symbols := s.symbols(inContainer)
	// The context and secrets are read here, and sent to the engine wherever that is.
	if err := s.pullReadable(ctx); err != nil {
		return err
	}
	symbols[plan.WorkspaceDir] = s.workspace.Dir()
	build := expand(*op.Build, symbols)
	if build.Context == "" {
		return withoutTag(s.stack.Build(ctx, build.Build, nil, log), build.Tag)
	}
	files, err := openContext(build)
	if missing, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(err, fs.ErrNotExist) {
		name := strings.TrimPrefix(missing.Path, s.workspace.Dir()+string(filepath.Separator))
		return fault.Newf("service %s cannot be built: %s does not exist", op.Name, filepath.ToSlash(name)).
			Fixf("Correct its build's context or dockerfile, and see that workspace.exclude does not match them.")
	} else if err != nil {
		return err
	}
	files.Rebase(s.plan.Pinned)
	err = s.stack.Build(ctx, build.Build, files, log)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.builds[op.ID] = files
	return withoutTag(err, build.Tag)
}

// withoutTag spares the user the name that a sandbox gives to its image.
func withoutTag(err error, tag string) error {
	if err != nil {
		if reason, found := strings.CutPrefix(err.Error(), "build "+tag+": "); found {
			return errors.New(reason)
		}
	}
	return err
}

// openContext reads a build's Dockerfile, with the other services' images that it starts from under their real names.
func openContext(build plan.Build) (*dockerfile.Context, error) {
	files, err := dockerfile.Open(dockerfile.Source{
		Dir: filepath.Clean(build.Context), Path: filepath.Clean(build.Dockerfile), Inline: build.Inline, Args: build.Args, Target: build.Target,
		Platform: build.Platform, Replaced: slices.Collect(maps.Keys(build.Aliases)),
	})
	if err != nil {
		return nil, err
	}
	files.Rebase(func(ref string) string {
		return cmp.Or(build.Aliases[ref], build.Aliases[strings.TrimSuffix(ref, ":latest")], build.Aliases[ref+":latest"], ref)
	})
	return files, nil
}
