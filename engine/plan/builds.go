package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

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
			s.builders[ImageName(image)] = service
		}
	}
}

func (s *stack) builderOf(image string) *service { return s.builders[ImageName(image)] }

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
		Labels:     config.Labels,
		CacheFrom:  config.CacheFrom,
		ExtraHosts: extraHosts(config.ExtraHosts),
		Network:    config.Network,
		ShmSize:    int64(config.ShmSize),
		Ulimits:    lowerUlimits(config.Ulimits),
		NoCache:    config.NoCache || len(config.NoCacheFilter) > 0,
		Pull:       config.Pull,
	}}
	if args := config.Args.ToMapping(); len(args) > 0 {
		build.Args = args
	}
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
	for _, base := range p.allDependencies(s) {
		if image := base.Image; base.Build != nil && image != "" && image != s.Image {
			if !strings.Contains(image, ":") {
				image += ":latest"
			}
			aliases[image] = p.serviceImage(n, base)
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
