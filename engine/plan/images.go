package plan

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/distribution/reference"

	"github.com/cuebox/cuebox/spec"
)

// platformName spells a platform as images do. An architecture alone is Linux's.
func platformName(written string) string {
	name := strings.NewReplacer("x86_64", "amd64", "x86-64", "amd64", "aarch64", "arm64").Replace(strings.ToLower(written))
	if name == "" || name == "linux" || name == "windows" || strings.Contains(name, "/") {
		return name
	}
	return "linux/" + name
}

// serviceImage returns the image of a service's containers, and makes user wait for it.
func (p *planner) serviceImage(user *node, s *service) string {
	if s.Build == nil {
		return p.namedImage(user, s, s.ContainerSpec)
	}
	if first := p.stack.builderOf(s.Image); first != nil && first.Platform == s.Platform && reflect.DeepEqual(first.Build, s.Build) {
		s = first
	}
	return p.build(user, s)
}

// namedImage provides the image that c names: another service's build, or else a pull.
func (p *planner) namedImage(user *node, s *service, c types.ContainerSpec) string {
	if builder := p.stack.builderOf(c.Image); builder != nil {
		p.note(Rewritten, p.serviceKey(s, "image"), "%s is the image that %s builds", c.Image, builder.Name)
		return p.build(user, builder)
	}
	policy := c.PullPolicy
	switch policy {
	case types.PullPolicyAlways, types.PullPolicyNever:
	case "", types.PullPolicyMissing, types.PullPolicyIfNotPresent, types.PullPolicyBuild:
		policy = types.PullPolicyMissing
	default:
		policy = types.PullPolicyAlways
		p.note(Rewritten, p.serviceKey(s, "pull_policy"), "%s means always: no record is kept of earlier pulls", c.PullPolicy)
	}
	return p.pull(user, p.serviceKey(s, "image"), Pull{Image: c.Image, Platform: platformName(c.Platform), Policy: policy})
}

func (p *planner) stepImage(user *node, image string) string {
	if builder := p.stack.builderOf(image); builder != nil {
		return p.build(user, builder)
	}
	return p.pull(user, user.at, Pull{Image: image, Policy: types.PullPolicyMissing})
}

// pull adds one operation for each image and platform, with the most eager policy asked for.
func (p *planner) pull(user *node, at place, pull Pull) string {
	name := pull.Image
	if _, err := reference.ParseAnyReference(name); err != nil && !mentionsSymbol(name) {
		p.warn(at, fmt.Sprintf("%q is not the name of an image", name), "write NAME or NAME:TAG, with the name in lower case")
	}
	if pull.Platform != "" {
		name += "(" + pull.Platform + ")"
	}
	if pinned := p.plan.Pinned(pull.Image); pinned != pull.Image {
		p.note(Rewritten, at, "%s is pinned to %s by %s", pull.Image, pinned, spec.LockFile)
		pull.Image, pull.Unpinned = pinned, pull.Image
		if pull.Policy == types.PullPolicyAlways {
			pull.Policy = types.PullPolicyMissing // a digest cannot move
		}
	}
	n := p.graph.byID[operationID(KindPull, name)]
	if n == nil {
		n = p.graph.add(Operation{Stage: Provision, Kind: KindPull, Name: name, Cause: user.Name + " runs it", Pull: &pull}, at)
		if pull.Policy == types.PullPolicyNever && user.Kind != KindStep {
			n.needs(earlyStep, p.early...) // one of them may build or load it
		}
	}
	eagerness := []string{types.PullPolicyNever, types.PullPolicyMissing, types.PullPolicyAlways}
	if slices.Index(eagerness, pull.Policy) > slices.Index(eagerness, n.Pull.Policy) {
		n.Pull.Policy = pull.Policy
	}
	user.uses(n.ID)
	return pull.Image
}
