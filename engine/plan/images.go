package plan

import (
	"cmp"
	"crypto/sha256"
	"fmt"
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

// platformName spells a platform as images do. An architecture alone is Linux's.
func platformName(written string) string {
	name := strings.NewReplacer("x86_64", "amd64", "x86-64", "amd64", "aarch64", "arm64").Replace(strings.ToLower(written))
	if name == "" || name == "linux" || name == "windows" || strings.Contains(name, "/") {
		return name
	}
	return "linux/" + name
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
		Tag:        builtTag(s.Name),
		Target:     config.Target,
		Platform:   platformName(p.buildPlatform(s)),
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
	build.Secrets = p.buildSecrets(n, s)
	build.Aliases = p.dependencyAliases(n, s)
	for _, name := range sortedKeys(config.AdditionalContexts) {
		build.Aliases[name] = p.contextImage(n, s, name)
	}
	if len(build.Aliases) == 0 {
		build.Aliases = nil
	}
	return n
}

func builtTag(name string) string { return "localhost/" + Project + "-" + plainName(name) + ":latest" }

func isRemote(context string) bool {
	return strings.Contains(context, "://") || strings.HasPrefix(context, "git@") || strings.HasPrefix(context, "github.com/")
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
	if isRemote(context) {
		build.Remote, build.Dockerfile = context, config.Dockerfile
		if build.Inline != "" || len(config.AdditionalContexts) > 0 {
			p.unsupported(n.at, "dockerfile_inline and additional_contexts need a local context")
		}
		return
	}
	build.Context = p.readPath(n, n.at, context)
	if build.Inline == "" {
		build.Dockerfile = sandboxPath(p.profile.Root, joinPath(context, config.Dockerfile))
	}
}

// dependencyAliases lets a Dockerfile start from the image of a service that s depends on.
// Each name has a tag, so that none is taken for a stage's.
func (p *planner) dependencyAliases(n *node, s *service) map[string]string {
	aliases := map[string]string{}
	seen := map[*service]bool{s: true}
	for queue := []*service{s}; len(queue) > 0; queue = queue[1:] {
		for _, name := range sortedKeys(p.dependencies(queue[0])) {
			base := p.stack.services[name]
			if seen[base] {
				continue
			}
			seen[base], queue = true, append(queue, base)
			if image := base.Image; base.Build != nil && image != "" && image != s.Image {
				if !strings.Contains(image, ":") {
					image += ":latest"
				}
				aliases[image] = p.serviceImage(n, base)
			}
		}
	}
	return aliases
}

// contextImage returns an image that stands for one of the additional contexts of s.
// A folder becomes one by a build of its own, since the engines' APIs take a single context.
func (p *planner) contextImage(user *node, s *service, name string) string {
	context, at := s.Build.AdditionalContexts[name], p.serviceKey(s, "build.additional_contexts")
	if image, ok := strings.CutPrefix(context, "docker-image://"); ok {
		return image
	}
	base, isService := strings.CutPrefix(context, types.ServicePrefix)
	if isService && p.stack.services[base] != nil {
		return p.serviceImage(user, p.stack.services[base])
	}
	if isService || isRemote(context) {
		p.unsupported(at, name+" is not a folder, an enabled service or a docker-image://")
		return ""
	}
	own := s.Name + "+" + plainName(name)
	build := &Build{Inline: "FROM scratch\nCOPY . /\n", Build: runners.Build{Tag: builtTag(own), Platform: user.Build.Platform}}
	n := p.graph.add(Operation{Stage: Provision, Kind: KindBuild, Name: own, Cause: "the context " + name + " of " + s.Name, Build: build}, at)
	build.Context = p.readPath(n, at, context)
	n.uses(workspaceID)
	n.needs(earlyStep, p.early...)
	user.uses(n.ID)
	return build.Tag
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
