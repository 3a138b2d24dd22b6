package plan

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/spec"
)

// markControlled marks the containers of the services that the tests may stop and start.
func (l *serviceLowerer) markControlled(profile *spec.Profile) {
	var started []string
	for _, n := range l.graph.nodes {
		if n.Create != nil {
			n.Create.Container.Controlled = slices.Contains(profile.Validate.Controls, n.Create.Service)
			started = append(started, n.Create.Service)
		}
	}
	fix := "only services can be controlled, and this profile starts none"
	if len(started) > 0 {
		fix = "choose from: " + strings.Join(unique(started), ", ")
	}
	for _, name := range profile.Validate.Controls {
		// One that the profile does not start is the tests' to start.
		if !slices.ContainsFunc(l.stack.all, func(s *service) bool { return s.Name == name }) {
			l.found.refuse(profilePlace(profile, profile.Pos, "validate.controls"), fmt.Sprintf("there is no service %q", name), fix)
		}
	}
}

var composeCreates = regexp.MustCompile(`\bcompose\b.*\b(up|run)\b`)

// callsCompose reports whether n is a host step that has a compose program create containers.
func callsCompose(n *node) bool {
	return n.Step != nil && n.Step.Container == "" && n.Step.OneOff == nil && composeCreates.MatchString(n.Step.Text)
}

// refuseCompose refuses, for a cluster, each place that needs a compose program.
func (l *serviceLowerer) refuseCompose(profile *spec.Profile) {
	const reason, fix = "no compose program can control services in a cluster", "use Docker or Podman for this profile"
	if len(profile.Validate.Controls) > 0 {
		l.found.refuse(profilePlace(profile, profile.Pos, "validate.controls"), reason, fix)
	}
	for _, n := range l.graph.nodes {
		if callsCompose(n) {
			l.found.refuse(n.at, reason, fix)
		}
	}
}

// composeOverride is the part of a Compose file that a sandbox names differently.
type composeOverride struct {
	Services map[string]overriddenService `json:"services"`
	Networks map[string]overriddenName    `json:"networks"`
	Volumes  map[string]overriddenName    `json:"volumes"`
}

type overriddenService struct {
	Image string `json:"image"`
}

type overriddenName struct {
	Name string `json:"name"`
}

// shareWithCompose returns the plan's ComposeOverride. The containers then wait for the
// workspace, since the compose program is asked there what it expects of them.
func (l *serviceLowerer) shareWithCompose(profile *spec.Profile, limits spec.Limits) string {
	creates := slices.ContainsFunc(l.graph.nodes, callsCompose)
	if len(valueOf(profile.Provision.Compose).Files) == 0 || limits.Isolates() || !creates && len(profile.Validate.Controls) == 0 {
		return ""
	}
	override := composeOverride{map[string]overriddenService{}, map[string]overriddenName{}, map[string]overriddenName{}}
	for _, s := range l.stack.all {
		image := s.Image
		if n := l.graph.byID[operationID(KindCreate, s.Name)]; n != nil {
			image = n.Create.Container.Image
		} else if s.Build != nil {
			image = "localhost/" + Project + "-" + strings.ToLower(s.Name) + ":latest"
		}
		if image != s.Image {
			override.Services[s.Name] = overriddenService{image}
		}
	}
	for key, network := range l.stack.project.Networks {
		if !network.External {
			override.Networks[key] = overriddenName{Project + "_" + key}
		}
	}
	for key, volume := range l.stack.project.Volumes {
		if !volume.External {
			override.Volumes[key] = overriddenName{Project + "_" + key}
		}
	}
	for _, n := range l.graph.nodes {
		if n.Create != nil {
			n.uses(workspaceID)
		}
	}
	l.found.note(Rewritten, profilePlace(profile, profile.Pos, "provision.compose"),
		"the containers are labelled as `docker compose config --hash` says, so that a step's own Compose takes them for its own")
	return string(encode(override))
}
