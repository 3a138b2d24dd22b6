package engine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/fingerprint"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// RunCached is [Engine.Run], unless cache knows that the same run has passed:
// then nothing is provisioned, and the result says so.
func (e *Engine) RunCached(ctx context.Context, p *plan.Plan, cache Cache, options Options) (event.Result, error) {
	s := e.newSandbox(state.NewID(), p, options)
	if err := s.readSecrets(); err != nil {
		return event.Result{}, err
	}
	key, err := s.cacheKey(ctx, cache)
	if err != nil {
		if ctx.Err() == nil {
			s.notef("profile %s is not cached: %v", p.Profile, err)
		}
		return e.Run(ctx, p, options)
	}
	if earlier, ok := cache.find(key); ok {
		return s.recall(earlier), nil
	}
	result, err := e.Run(ctx, p, options)
	if err != nil || result.Verdict != event.Passed || !result.KeptUntil.IsZero() {
		return result, err
	}
	// What changed during the run may or may not be what was tested.
	if after, _ := s.cacheKey(ctx, cache); after == key {
		if err := cache.add(key, pass{passFormat, p.Profile, result.SandboxID, time.Now().UTC()}); err != nil {
			s.warnf("the pass could not be cached: %v", err)
		}
	}
	return result, nil
}

func (s *sandbox) recall(earlier pass) event.Result {
	r := s.newRound(slices.DeleteFunc(slices.Clone(s.plan.Operations), func(op plan.Operation) bool { return op.Stage != plan.Validate }))
	r.result.Cached = true
	r.begin(nil)
	r.skipRest("cached: it passed on "+earlier.At.Format(time.DateTime)+" UTC", plan.Validate)
	return r.finish()
}

// cacheKey covers all that the verdict depends on, secrets aside, or says why that cannot be known.
func (s *sandbox) cacheKey(ctx context.Context, cache Cache) (string, error) {
	p := s.plan
	if err := s.cacheable(ctx); err != nil {
		return "", err
	}
	inputs := struct {
		Format                           int
		Plan, Files, Commit, Runner, Via string
		Images, Variables                []string
	}{Format: passFormat, Plan: p.Digest, Runner: p.Runner.Name, Via: strings.Join([]string{p.Runner.Host, p.Runner.Distro, p.Runner.User}, " ")}

	var filesErr, commitErr, imagesErr error
	unseen := p.Workspace.Exclude
	if p.Workspace.Strategy == workspace.None {
		unseen = nil
	}
	if p.Workspace.Ref == "" {
		inputs.Files, filesErr = fingerprint.Tree(ctx, p.Dir, unseen, append([]string{s.config.StateDir, cache.Dir}, cache.Outputs...))
	}
	if p.Workspace.Strategy == workspace.GitWorktree {
		var commit []byte
		commit, commitErr = exec.CommandContext(ctx, "git", "-C", p.Dir, "rev-parse", "--verify", "--end-of-options", cmp.Or(p.Workspace.Ref, "HEAD")).Output()
		inputs.Commit = string(commit)
	}
	inputs.Images, imagesErr = s.imageIDs(ctx)
	for _, variable := range s.passedTo(p) {
		inputs.Variables = append(inputs.Variables, s.mask.String(variable)) // a short secret could be guessed back from a digest
	}
	slices.Sort(inputs.Variables)

	encoded, err := json.Marshal(inputs)
	return fmt.Sprintf("%x", sha256.Sum256(encoded)), errors.Join(filesErr, commitErr, imagesErr, err)
}

func (s *sandbox) cacheable(ctx context.Context) error {
	if s.plan.Cleanup == "never" || s.options.Apply {
		return errors.New("its sandbox is wanted, and not only its verdict")
	}
	if i := slices.IndexFunc(s.plan.Notes, func(note plan.Note) bool { return note.Kind == plan.Outside }); i >= 0 {
		return fmt.Errorf("%s reaches outside the repository", s.plan.Notes[i].Subject)
	}
	if i := slices.IndexFunc(s.plan.Secrets, func(secret plan.Secret) bool { return secret.Private }); i >= 0 {
		return fmt.Errorf("a Compose secret or config is made from %s, which the profile does not declare", s.plan.Secrets[i].Env)
	}
	for _, op := range s.plan.Operations {
		if op.Build != nil && op.Build.Context != "" {
			if files, err := openInCheckout(s.plan, *op.Build); err == nil && files.Fetches() {
				return fmt.Errorf("%s adds a URL", describe(op))
			}
		}
		if op.Volume != nil && op.Volume.External || op.Network != nil && op.Network.External || op.Build != nil && op.Build.Remote != "" {
			return fmt.Errorf("%s comes from outside the sandbox", describe(op))
		}
	}
	links, err := workspace.OutsideLinks(ctx, workspaceOptions(s.plan))
	for _, link := range links {
		if info, statErr := os.Stat(link.Target); statErr == nil && (info.IsDir() || info.Mode()&0o111 == 0) {
			return fmt.Errorf("%s is a link that leaves the repository", link.Path) // a link to a program is like PATH
		}
	}
	return err
}

// imageIDs pulls what the run would, except that an image with a digest stands for itself.
func (s *sandbox) imageIDs(ctx context.Context) ([]string, error) {
	pulls, err := outsideImages(s.plan)
	if err != nil || len(pulls) == 0 {
		return nil, err
	}
	borrowed, err := s.borrow(ctx, s.plan)
	if err != nil {
		return nil, err
	}
	defer borrowed.close()
	ids := make([]string, len(pulls))
	for i, pull := range pulls {
		if ids[i] = s.plan.Pinned(pull.Image); !strings.Contains(ids[i], "@") {
			image, err := borrowed.stack.Provide(ctx, pull, func(runners.Progress) {})
			if err != nil {
				return nil, err
			}
			ids[i] = image.ID
		}
	}
	return ids, nil
}
