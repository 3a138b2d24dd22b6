package plan

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/distribution/reference"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// fullImageName makes the spellings of one image equal.
func fullImageName(image string) string {
	named, err := reference.ParseDockerRef(image)
	if err != nil {
		return image // it holds a symbol, or the engine will say what is wrong with it
	}
	return named.String()
}

// builtNames returns the names that Compose would give to the image that s builds.
func (s *service) builtNames() []string {
	if s.Build == nil {
		return nil
	}
	return append([]string{cmp.Or(s.Image, spec.ProjectSymbol+"-"+s.Name)}, s.Build.Tags...)
}

func (s *stack) indexBuilders() {
	s.builders = map[string]*service{}
	for _, service := range slices.Backward(s.all) { // so that the first wins
		for _, image := range service.builtNames() {
			s.builders[fullImageName(image)] = service
		}
	}
}

func (s *stack) builderOf(image string) *service { return s.builders[fullImageName(image)] }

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
	return p.pull(user, p.serviceKey(s, "image"), Pull{Image: c.Image, Platform: c.Platform, Policy: policy})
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

// build returns the tag of the image that s builds, and makes user wait for it.
func (p *planner) build(user *node, s *service) string {
	n := p.graph.byID[operationID(KindBuild, s.Name)]
	if n == nil {
		n = p.addBuild(s)
	}
	user.uses(n.ID)
	return n.Build.Tag
}

func (p *planner) addBuild(s *service) *node {
	config := s.Build
	build := &Build{Inline: config.DockerfileInline, Build: runners.Build{
		Tag:        "localhost/" + Project + "-" + plainName(s.Name) + ":latest",
		Target:     config.Target,
		Platform:   p.buildPlatform(s),
		Args:       config.Args.ToMapping(),
		Labels:     config.Labels,
		CacheFrom:  config.CacheFrom,
		ExtraHosts: extraHosts(config.ExtraHosts),
		Network:    config.Network,
		ShmSize:    int64(config.ShmSize),
		Ulimits:    lowerUlimits(config.Ulimits),
		NoCache:    config.NoCache || len(config.NoCacheFilter) > 0,
		Pull:       config.Pull,
	}}
	n := p.graph.add(Operation{Stage: Provision, Kind: KindBuild, Name: s.Name, Cause: "the image of " + s.Name, Build: build}, p.serviceKey(s, "build"))
	n.uses(workspaceID)
	n.needs(earlyStep, p.early...)
	if !s.started && !s.fresh {
		p.reviewKeys("services", s.Name, types.ServiceConfig{WorkloadSpec: types.WorkloadSpec{Build: config}})
	}
	if s.Image != "" {
		p.note(Rewritten, p.serviceKey(s, "image"), "%s is always built, and tagged %s", s.Image, build.Tag)
	}
	if len(config.NoCacheFilter) > 0 {
		p.note(Rewritten, p.serviceKey(s, "build.no_cache_filter"), "no stage uses the cache")
	}
	p.locateContext(n, config)
	p.aliasBases(n, s)
	return n
}

func (p *planner) buildPlatform(s *service) string {
	platforms := s.Build.Platforms
	if len(platforms) == 1 {
		return cmp.Or(s.Platform, platforms[0])
	}
	if len(platforms) > 1 {
		p.note(Rewritten, p.serviceKey(s, "build.platforms"), "only the platform that will run is built")
	}
	return s.Platform
}

func (p *planner) locateContext(n *node, config *types.BuildConfig) {
	build, context := n.Build, config.Context
	if strings.Contains(context, "://") || strings.HasPrefix(context, "git@") || strings.HasPrefix(context, "github.com/") {
		build.Remote, build.Dockerfile = context, config.Dockerfile
		if build.Inline != "" {
			p.unsupported(n.at, "dockerfile_inline needs a local context")
		}
		return
	}
	build.Context = sandboxPath(p.profile.Root, context)
	if !inWorkspace(build.Context) {
		p.note(Outside, n.at, "the context %s is read from the host", strings.TrimPrefix(build.Context, SourceDir+"/"))
	}
	if dockerfile := config.Dockerfile; build.Inline == "" {
		if !filepath.IsAbs(dockerfile) {
			dockerfile = filepath.Join(context, dockerfile)
		}
		build.Dockerfile = sandboxPath(p.profile.Root, dockerfile)
	}
}

// aliasBases lets a Dockerfile start from the image of a service that s depends on, or names as a context.
func (p *planner) aliasBases(n *node, s *service) {
	aliases := map[string]string{}
	seen := map[*service]bool{s: true}
	for queue := []*service{s}; len(queue) > 0; queue = queue[1:] {
		for _, name := range sortedKeys(p.dependencies(queue[0])) {
			base := p.stack.services[name]
			if seen[base] {
				continue
			}
			seen[base], queue = true, append(queue, base)
			if base.Build != nil && base.Image != "" && base.Image != s.Image {
				aliases[base.Image] = p.serviceImage(n, base)
			}
		}
	}
	for _, name := range sortedKeys(s.Build.AdditionalContexts) {
		context := s.Build.AdditionalContexts[name]
		if image, ok := strings.CutPrefix(context, "docker-image://"); ok {
			aliases[name] = image
		} else if base, ok := strings.CutPrefix(context, types.ServicePrefix); ok && p.stack.services[base] != nil {
			aliases[name] = p.serviceImage(n, p.stack.services[base])
		} else {
			p.unsupported(p.serviceKey(s, "build.additional_contexts"), name+" is neither an enabled service nor a docker-image://")
		}
	}
	n.Build.Aliases = aliases
}

var (
	plainPattern = regexp.MustCompile(`^[a-z0-9]+(([._]|-+)[a-z0-9]+)*$`)
	oddPattern   = regexp.MustCompile(`[^a-z0-9]+`)
)

// plainName makes a name fit for an image or a container, and keeps different names apart.
func plainName(name string) string {
	if plainPattern.MatchString(name) {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return strings.TrimLeft(oddPattern.ReplaceAllString(fmt.Sprintf("%s-%x", strings.ToLower(name), sum[:3]), "-"), "-")
}
