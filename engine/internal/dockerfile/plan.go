package dockerfile

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/symbol"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// OpenBuild reads an expanded build's Dockerfile, with the other services' images that it starts from under their real names.
func OpenBuild(build plan.Build) (*Context, error) {
	files, err := Open(Source{
		Dir: filepath.Clean(build.Context), Path: filepath.Clean(build.Dockerfile), Inline: build.Inline,
		Args: build.Args, Target: build.Target, Platform: build.Platform, Replaced: slices.Collect(maps.Keys(build.Aliases)),
	})
	if err != nil {
		return nil, err
	}
	files.Rebase(func(ref string) string {
		return cmp.Or(build.Aliases[ref], build.Aliases[strings.TrimSuffix(ref, ":latest")], build.Aliases[ref+":latest"], ref)
	})
	return files, nil
}

// OpenInCheckout reads a planned build's Dockerfile where there is no workspace yet.
func OpenInCheckout(p *plan.Plan, build plan.Build) (*Context, error) {
	build.Platform = cmp.Or(build.Platform, p.Runner.Platform)
	return OpenBuild(symbol.Expand(build, symbol.Values{plan.WorkspaceDir: p.Dir, plan.SourceDir: p.Dir}))
}

// OutsideImages returns the images that a plan runs or builds from, as they are written, less those that it builds itself.
func OutsideImages(p *plan.Plan) ([]runners.ImageRequest, error) {
	var images []runners.ImageRequest
	for _, op := range p.Operations {
		if pull := op.Pull; pull != nil {
			images = append(images, runners.ImageRequest{Ref: cmp.Or(pull.Unpinned, pull.Image), Platform: pull.Platform, Policy: pull.Policy})
		}
		if op.Build == nil || op.Build.Context == "" {
			continue
		}
		files, err := OpenInCheckout(p, *op.Build)
		if err != nil {
			return nil, spec.Problems{{Pos: op.Pos, Field: "services." + op.Name + ".build", Message: err.Error()}}
		}
		policy := "missing"
		if op.Build.Pull {
			policy = "always"
		}
		for _, base := range files.Bases() {
			if !strings.Contains(base, plan.Project) {
				images = append(images, runners.ImageRequest{Ref: base, Platform: op.Build.Platform, Policy: policy})
			}
		}
	}
	return images, nil
}
