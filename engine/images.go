package engine

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/cuebox/cuebox/engine/internal/dockerfile"
	"github.com/cuebox/cuebox/engine/internal/stack"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/spec"
)

// outsideImages returns the images that a plan runs or builds from, as they are
// written and in the form of pulls, less those that it builds itself.
func outsideImages(p *plan.Plan) ([]plan.Pull, error) {
	var pulls []plan.Pull
	for _, op := range p.Operations {
		switch {
		case op.Pull != nil:
			pull := *op.Pull
			if pull.Unpinned != "" {
				pull.Image = pull.Unpinned
			}
			pulls = append(pulls, pull)
		case op.Build != nil && op.Build.Context != "":
			files, err := openInCheckout(p, *op.Build)
			if err != nil {
				return nil, spec.Problems{{Pos: op.Pos, Field: "services." + op.Name + ".build", Message: err.Error()}}
			}
			for _, base := range files.Bases() {
				if pull := (plan.Pull{Image: base, Platform: op.Build.Platform, Policy: "missing"}); !strings.Contains(base, plan.Project) {
					if op.Build.Pull {
						pull.Policy = "always"
					}
					pulls = append(pulls, pull)
				}
			}
		}
	}
	return pulls, nil
}

// openInCheckout reads a build's Dockerfile where there is no workspace yet.
func openInCheckout(p *plan.Plan, build plan.Build) (*dockerfile.Context, error) {
	return openContext(expand(build, symbols{plan.WorkspaceDir: p.Dir, plan.SourceDir: p.Dir}))
}

// images returns those that the sandbox's containers are made from.
func (s *sandbox) images() []string {
	var images []string
	for _, op := range s.plan.Operations {
		if op.Pull != nil {
			images = append(images, op.Pull.Image)
		} else if op.Build != nil {
			images = append(images, s.named(op.Build.Tag))
		}
	}
	return slices.Compact(images)
}

// pruneBuilt forgets old built images on the engines of these targets that answer, and returns how many.
func (e *Engine) pruneBuilt(ctx context.Context, targets map[Target]bool, cutoff time.Time, dryRun bool) (pruned int, err error) {
	for target := range targets {
		host, unreachable := e.host(ctx, target)
		if unreachable != nil {
			continue
		}
		if containers, unreachable := e.containers(ctx, host, target); unreachable == nil {
			count, pruneErr := stack.PruneBuilt(ctx, containers, math.MaxInt, cutoff, dryRun)
			pruned, err = pruned+count, errors.Join(err, pruneErr)
		}
	}
	return pruned, err
}
