package passes

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/dockerfile"
	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/engine/internal/runnerset"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/engine/plan"
)

// Key stands for a run and all that it reads, secrets aside.
type Key struct {
	inputs    inputs
	workspace workspace.Options
	skip      []string
}

// inputs is what a key is the digest of. Its JSON form is part of the format.
type inputs struct {
	Format                           int
	Plan, Files, Commit, Runner, Via string
	Images, Variables                []string
	// Platform is needed because one id or pin can stand for an image's variants for all platforms.
	Platform string `json:",omitempty"`
	Part     string `json:",omitempty"`
}

func (in inputs) digest() string {
	encoded, _ := json.Marshal(in) // it holds only strings and a number
	return fmt.Sprintf("%x", sha256.Sum256(encoded))
}

func (k Key) String() string { return k.inputs.digest() }

// KeyOf returns the key of a run, or says why its inputs cannot be known.
// part names a part of the run, such as a shard, or is empty. skip holds the absolute paths that are no inputs.
func KeyOf(ctx context.Context, draft *session.Draft, part string, skip []string) (Key, error) {
	p := draft.Plan.Plan
	if err := selfContained(ctx, p); err != nil {
		return Key{}, err
	}
	key := Key{workspace: session.WorkspaceOptions(p), skip: skip, inputs: inputs{
		Format: format, Plan: p.Digest, Runner: p.Runner.Name, Via: strings.Join([]string{p.Runner.Host, p.Runner.Distro, p.Runner.User}, " ") + p.Runner.Place,
		Platform: p.Runner.Platform, Part: part,
	}}
	for _, variable := range draft.Env.Caller.Passed(p.PassEnv) {
		key.inputs.Variables = append(key.inputs.Variables, draft.Secrets.Mask.String(variable)) // a short secret could be guessed back from a digest
	}
	slices.Sort(key.inputs.Variables)
	var filesErr, imagesErr error
	key.inputs.Files, filesErr = workspace.Digest(ctx, key.workspace, skip)
	key.inputs.Images, imagesErr = imageIDs(ctx, draft.Env.Runners, p)
	return key, errors.Join(filesErr, imagesErr)
}

// format1 returns the key that format 1 gave the same run. That covered a copy, but not all that the other strategies show.
func (k Key) format1(ctx context.Context) (string, bool) {
	if k.workspace.Strategy == workspace.None || k.workspace.Strategy == workspace.GitWorktree || k.workspace.Above != "" {
		return "", false
	}
	files, err := digestFormat1(ctx, k.workspace.Source, k.workspace.Exclude, k.skip)
	k.inputs.Format, k.inputs.Files = 1, files
	return k.String(), err == nil
}

// selfContained says what a plan takes from outside the repository, if anything.
func selfContained(ctx context.Context, p *plan.Plan) error {
	if i := slices.IndexFunc(p.Notes, func(note plan.Note) bool { return note.Kind == plan.Outside }); i >= 0 {
		return fmt.Errorf("%s reaches outside the repository", p.Notes[i].Subject)
	}
	if i := slices.IndexFunc(p.Secrets, func(secret plan.Secret) bool { return secret.Private }); i >= 0 {
		return fmt.Errorf("a Compose secret or config is made from %s, which the profile does not declare", p.Secrets[i].Env)
	}
	for _, op := range p.Operations {
		if op.Build != nil && op.Build.Context != "" {
			if files, err := dockerfile.OpenInCheckout(p, *op.Build); err == nil && files.Fetches() {
				return fmt.Errorf("%s adds a URL", index.Describe(op))
			}
		}
		if op.Volume != nil && op.Volume.External || op.Network != nil && op.Network.External || op.Build != nil && op.Build.Remote != "" {
			return fmt.Errorf("%s comes from outside the sandbox", index.Describe(op))
		}
	}
	links, err := workspace.OutsideLinks(ctx, session.WorkspaceOptions(p))
	for _, link := range links {
		if info, statErr := os.Stat(link.Target); statErr == nil && (info.IsDir() || info.Mode()&0o111 == 0) {
			return fmt.Errorf("%s is a link that leaves the repository", link.Path) // a link to a program is like PATH
		}
	}
	return err
}

// imageIDs pulls what the run would, except that an image with a digest stands for itself.
func imageIDs(ctx context.Context, all runnerset.Set, p *plan.Plan) ([]string, error) {
	requests, err := dockerfile.OutsideImages(p)
	if err != nil || len(requests) == 0 {
		return nil, err
	}
	images, err := all.Images(ctx, p.Runner)
	if err != nil {
		return nil, err
	}
	ids := make([]string, len(requests))
	for i, request := range requests {
		ids[i] = p.Pinned(request.Ref)
		if strings.Contains(ids[i], "@") {
			continue
		}
		image, err := images.Image(ctx, request)
		if err != nil {
			return nil, err
		}
		ids[i] = image.ID
	}
	return ids, nil
}
