package plan

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/distribution/reference"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// imageLowerer adds pulls and builds, each when its image is first used.
type imageLowerer struct {
	profile *spec.Profile
	stack   *stack
	graph   *graph
	paths   *pathLowerer
	secrets *secretLowerer
	engine  runners.EngineInfo
	found   *findings
}

// ofService returns the image of a service's containers, and makes user wait for it.
func (l *imageLowerer) ofService(user *node, s *service) string {
	if s.Build == nil {
		return l.named(user, s, s.ContainerSpec)
	}
	if first := l.stack.builderOf(s.Image); first != nil && first.Platform == s.Platform && reflect.DeepEqual(first.Build, s.Build) {
		s = first
	}
	return l.build(user, s)
}

// named provides the image that c names: another service's build, or else a pull.
func (l *imageLowerer) named(user *node, s *service, c types.ContainerSpec) string {
	if builder := l.stack.builderOf(c.Image); builder != nil {
		l.found.note(Rewritten, s.at("image"), "%s is the image that %s builds", c.Image, builder.Name)
		return l.build(user, builder)
	}
	policy := c.PullPolicy
	switch policy {
	case types.PullPolicyAlways, types.PullPolicyNever:
	case "", types.PullPolicyMissing, types.PullPolicyIfNotPresent, types.PullPolicyBuild:
		policy = types.PullPolicyMissing
	default:
		policy = types.PullPolicyAlways
		l.found.note(Rewritten, s.at("pull_policy"), "%s means always: no record is kept of earlier pulls", c.PullPolicy)
	}
	return l.pull(user, s.at("image"), Pull{Image: c.Image, Platform: platformName(c.Platform), Policy: policy})
}

func (l *imageLowerer) ofStep(user *node, image string) string {
	if builder := l.stack.builderOf(image); builder != nil {
		return l.build(user, builder)
	}
	return l.pull(user, user.at, Pull{Image: image, Policy: types.PullPolicyMissing})
}

// pull adds one operation for each image and platform, with the most eager policy asked for.
func (l *imageLowerer) pull(user *node, at place, pull Pull) string {
	name := pull.Image
	if _, err := reference.ParseAnyReference(name); err != nil && !mentionsSymbol(name) {
		l.found.warn(at, fmt.Sprintf("%q is not the name of an image", name), "write NAME or NAME:TAG, with the name in lower case")
	}
	if pull.Platform != "" {
		name += "(" + pull.Platform + ")"
	}
	if pinned := pin(valueOf(l.profile.Lock).Images, pull.Image); pinned != pull.Image {
		l.found.note(Rewritten, at, "%s is pinned to %s by %s", pull.Image, pinned, spec.LockFile)
		pull.Image, pull.Unpinned = pinned, pull.Image
		if pull.Policy == types.PullPolicyAlways {
			pull.Policy = types.PullPolicyMissing // a digest cannot move
		}
	}
	n := l.graph.byID[operationID(KindPull, name)]
	if n == nil {
		n = l.graph.add(Operation{Stage: Provision, Kind: KindPull, Name: name, Cause: user.Name + " runs it", Pull: &pull}, at)
		if pull.Policy == types.PullPolicyNever && user.Kind != KindStep {
			l.graph.awaitEarlySteps(n) // one of them may build or load it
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
func (l *imageLowerer) build(user *node, s *service) string {
	n := l.graph.byID[operationID(KindBuild, s.Name)]
	if n == nil {
		n = l.addBuild(s)
	}
	user.uses(n.ID)
	return n.Build.Tag
}

func (l *imageLowerer) addBuild(s *service) *node {
	config := s.Build
	build := &Build{Inline: config.DockerfileInline, Build: runners.Build{
		Tag:        builtTag(s.Name),
		Target:     config.Target,
		Platform:   platformName(l.buildPlatform(s)),
		Labels:     config.Labels,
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
	n := l.graph.add(Operation{Stage: Provision, Kind: KindBuild, Name: s.Name, Cause: "the image of " + s.Name, Build: build}, s.at("build"))
	n.uses(workspaceID)
	l.graph.awaitEarlySteps(n)
	if !s.isUsed() {
		l.stack.reviewKeys("services", s.Name, types.ServiceConfig{WorkloadSpec: types.WorkloadSpec{Build: config}})
	}
	if s.Image != "" {
		l.found.note(Rewritten, s.at("image"), "%s is always built, and tagged %s", s.Image, build.Tag)
	}
	if len(config.NoCacheFilter) > 0 {
		l.found.note(Rewritten, s.at("build.no_cache_filter"), "no stage uses the cache")
	}
	l.locateContext(n, config)
	build.Secrets, build.SSH = l.secrets.forBuild(n, s), l.sshKeys(n, s)
	build.CacheFrom, build.CacheTo = l.cacheImports(s), l.cacheExports(s)
	build.Aliases = l.dependencyAliases(n, s)
	for _, name := range sortedKeys(config.AdditionalContexts) {
		build.Aliases[name] = l.contextImage(n, s, name)
	}
	if len(build.Aliases) == 0 {
		build.Aliases = nil
	}
	return n
}

func (l *imageLowerer) buildPlatform(s *service) string {
	platforms := s.Build.Platforms
	if len(platforms) == 1 {
		return cmp.Or(s.Platform, platforms[0])
	}
	if len(platforms) > 1 {
		l.found.note(Rewritten, s.at("build.platforms"), "only the platform that will run is built")
	}
	return s.Platform
}

func (l *imageLowerer) locateContext(n *node, config *types.BuildConfig) {
	build, context := n.Build, config.Context
	if isRemote(context) {
		build.Remote, build.Dockerfile = context, config.Dockerfile
		if build.Inline != "" || len(config.AdditionalContexts) > 0 {
			l.found.unsupported(n.at, "dockerfile_inline and additional_contexts need a local context")
		}
		return
	}
	build.Context = l.paths.read(n, n.at, context)
	if build.Inline == "" {
		build.Dockerfile = sandboxPath(l.profile, joinPath(context, config.Dockerfile))
	}
}

// dependencyAliases lets a Dockerfile start from the image of a service that s depends on.
// Each name has a tag, so that none is taken for a stage's.
func (l *imageLowerer) dependencyAliases(n *node, s *service) map[string]string {
	aliases := map[string]string{}
	for _, base := range s.allDependencies() {
		if image := base.Image; base.Build != nil && image != "" && image != s.Image {
			if !strings.Contains(image, ":") {
				image += ":latest"
			}
			aliases[image] = l.ofService(n, base)
		}
	}
	return aliases
}

// contextImage returns an image that stands for one of the additional contexts of s.
// A folder becomes one by a build of its own, since the engines' APIs take a single context.
func (l *imageLowerer) contextImage(user *node, s *service, name string) string {
	context, at := s.Build.AdditionalContexts[name], s.at("build.additional_contexts")
	if image, ok := strings.CutPrefix(context, "docker-image://"); ok {
		return image
	}
	base, isService := strings.CutPrefix(context, types.ServicePrefix)
	if isService && l.stack.services[base] != nil {
		return l.ofService(user, l.stack.services[base])
	}
	if isService || isRemote(context) {
		l.found.unsupported(at, name+" is not a folder, an enabled service or a docker-image://")
		return ""
	}
	own := s.Name + "+" + plainName(name)
	build := &Build{Inline: "FROM scratch\nCOPY . /\n", Build: runners.Build{Tag: builtTag(own), Platform: user.Build.Platform}}
	n := l.graph.add(Operation{Stage: Provision, Kind: KindBuild, Name: own, Cause: "the context " + name + " of " + s.Name, Build: build}, at)
	build.Context = l.paths.read(n, at, context)
	n.uses(workspaceID)
	l.graph.awaitEarlySteps(n)
	user.uses(n.ID)
	return build.Tag
}

func isRemote(context string) bool {
	return strings.Contains(context, "://") || strings.HasPrefix(context, "git@") || strings.HasPrefix(context, "github.com/")
}

// platformName spells a platform as images do. An architecture alone is Linux's.
func platformName(written string) string {
	name := strings.NewReplacer("x86_64", "amd64", "x86-64", "amd64", "aarch64", "arm64").Replace(strings.ToLower(written))
	if name == "" || name == "linux" || name == "windows" || strings.Contains(name, "/") {
		return name
	}
	return "linux/" + name
}
