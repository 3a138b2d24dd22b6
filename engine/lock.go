package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/distribution/reference"

	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// lockable leaves out the images that are written with a digest.
func lockable(p *plan.Plan) ([]plan.Pull, error) {
	pulls, err := outsideImages(p)
	return slices.DeleteFunc(pulls, func(pull plan.Pull) bool { return strings.Contains(pull.Image, "@") }), err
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
		name := plan.ImageName(pull.Image)
		problem.Message = "it is stale: it does not know " + name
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
	// Update tells which pins are to be moved to what their tags mean now.
	Update func(image string) bool
	// Prune drops the pins that none of the plans uses.
	Prune bool
	// Resolved hears of each image that was looked up. Without a digest, why says why it has none.
	Resolved func(image, digest string, why error)
}

// Lock returns previous with a pin for every image of the plans. The engine pulls
// them to learn their digests, so its mirrors and the user's credentials apply.
func (e *Engine) Lock(ctx context.Context, plans []*plan.Plan, previous spec.Lock, options LockOptions) (spec.Lock, error) {
	next := spec.Lock{Images: map[string]string{}}
	seen := map[string]bool{}
	for _, p := range plans {
		pulls, err := lockable(p)
		if err != nil {
			return spec.Lock{}, err
		}
		for _, pull := range pulls {
			name := plan.ImageName(pull.Image)
			if seen[name] {
				continue
			}
			seen[name] = true
			digest := previous.Images[name]
			if digest == "" || options.Update(name) {
				if digest, err = e.resolve(ctx, p, pull, digest != "", options); err != nil {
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

// resolve returns no digest for an image that only this engine has. One that was
// pinned never becomes that: a registry that is down must not cost a pin.
func (e *Engine) resolve(ctx context.Context, p *plan.Plan, pull plan.Pull, wasPinned bool, options LockOptions) (string, error) {
	s, err := e.borrow(ctx, p)
	if err != nil {
		return "", err
	}
	defer s.close()
	why := errors.New("its pull_policy is never")
	if pull.Policy != "never" {
		why = s.stack.Engine.PullImage(ctx, pull.Image, pull.Platform, func(runners.Progress) {})
	}
	// As it is written: Podman knows a short name also as that of an image built here.
	image, err := s.stack.Engine.InspectImage(ctx, pull.Image)
	name := plan.ImageName(pull.Image)
	switch {
	case why != nil && pull.Policy != "never" && (err != nil || wasPinned):
		return "", why
	case why != nil:
		options.Resolved(name, "", why)
		return "", nil
	case err != nil:
		return "", err
	}
	digest, err := digestOf(pull.Image, image)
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
