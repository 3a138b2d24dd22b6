package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/distribution/reference"

	"github.com/cuebox/cuebox/engine/internal/dockerfile"
	"github.com/cuebox/cuebox/engine/internal/runnerset"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// lockable leaves out the images that are written with a digest.
func lockable(p *plan.Plan) ([]runners.ImageRequest, error) {
	pulls, err := dockerfile.OutsideImages(p)
	return slices.DeleteFunc(pulls, func(pull runners.ImageRequest) bool { return strings.Contains(pull.Ref, "@") }), err
}

// CheckLock returns [spec.Problems] unless lock, which may be nil, knows every image of a plan.
func CheckLock(p *plan.Plan, lock *spec.Lock) error {
	problem := spec.Problem{Pos: spec.Position{File: spec.LockFile}, Message: "there is no lock file", Fix: "run `cuebox lock`, and commit the file"}
	if lock == nil {
		return spec.Problems{problem}
	}
	pulls, err := lockable(p)
	var problems spec.Problems
	for _, pull := range pulls {
		name := plan.ImageName(pull.Ref)
		problem.Message = "it is stale: it has no entry for " + name
		if lock.Images[name] == "" && !slices.Contains(lock.Unpinned, name) && !slices.Contains(problems, problem) {
			problems = append(problems, problem)
		}
	}
	if len(problems) > 0 {
		return problems
	}
	return err
}

// LockOptions tunes [Engine.Lock].
type LockOptions struct {
	// Update, if set, tells which pins are to be moved to what their tags mean now.
	Update func(image string) bool
	// Prune drops the pins that none of the plans uses.
	Prune bool
	// Resolved, if set, hears of each image that was looked up. Without a digest, why says why it has none.
	Resolved func(image, digest string, why error)
}

// Lock returns previous with a pin for every image of the plans. The engine pulls
// them to learn their digests, so its mirrors and the user's credentials apply.
func (e *Engine) Lock(ctx context.Context, plans []*plan.Plan, previous spec.Lock, options LockOptions) (spec.Lock, error) {
	if options.Resolved == nil {
		options.Resolved = func(string, string, error) {}
	}
	next := spec.Lock{Images: map[string]string{}}
	seen := map[string]bool{}
	for _, p := range plans {
		pulls, err := lockable(p)
		if err != nil {
			return spec.Lock{}, err
		}
		for _, pull := range pulls {
			name := plan.ImageName(pull.Ref)
			if seen[name] {
				continue
			}
			seen[name] = true
			digest := previous.Images[name]
			if digest == "" || options.Update != nil && options.Update(name) {
				if digest, err = resolvePin(ctx, e.env.Runners, p, pull, digest != "", options); err != nil {
					return spec.Lock{}, err
				}
			}
			if digest == "" {
				next.Unpinned = append(next.Unpinned, name)
			} else {
				next.Images[name] = digest
			}
		}
	}
	if !options.Prune {
		kept := maps.Clone(previous.Images)
		maps.DeleteFunc(kept, func(image, _ string) bool { return seen[image] })
		maps.Copy(next.Images, kept)
		next.Unpinned = append(next.Unpinned, slices.DeleteFunc(slices.Clone(previous.Unpinned), func(image string) bool { return seen[image] })...)
	}
	return next, nil
}

// resolvePin returns no digest for an image that only this engine has. One that was
// pinned never becomes that: a registry that is down must not cost a pin.
func resolvePin(ctx context.Context, all runnerset.Set, p *plan.Plan, pull runners.ImageRequest, wasPinned bool, options LockOptions) (string, error) {
	images, err := all.Images(ctx, p.Runner)
	if err != nil {
		return "", err
	}
	why := errors.New("its pull_policy is never")
	if pull.Policy != "never" {
		_, why = images.Image(ctx, runners.ImageRequest{Ref: pull.Ref, Platform: pull.Platform, Policy: "always"})
	}
	if failure, ok := errors.AsType[*runners.Failure](why); ok && failure.Err != nil {
		why = failure.Err // in the registry's own words
	}
	// As it is written: Podman knows a short name also as that of an image built here.
	image, err := images.Image(ctx, runners.ImageRequest{Ref: pull.Ref, Policy: "never"})
	name := plan.ImageName(pull.Ref)
	switch {
	case why != nil && pull.Policy != "never" && (err != nil || wasPinned):
		return "", why
	case why != nil:
		options.Resolved(name, "", why)
		return "", nil
	case err != nil:
		return "", err
	}
	digest, err := digestOf(pull.Ref, image)
	if err == nil {
		options.Resolved(name, digest, nil)
	}
	return digest, err
}

func digestOf(name string, image runners.Image) (string, error) {
	wanted, err := reference.ParseDockerRef(name)
	if err != nil {
		return "", err
	}
	for _, known := range image.Digests {
		named, _ := reference.ParseDockerRef(known)
		if digested, ok := named.(reference.Canonical); ok && digested.Name() == wanted.Name() {
			return digested.Digest().String(), nil
		}
	}
	return "", fmt.Errorf("the engine pulled %s, and knows no digest for it", name)
}
