package compose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/cuebox/cuebox/spec/internal/source"
	"github.com/cuebox/cuebox/spec/internal/tree"
)

// The bounds of a project.
const (
	maxServices   = 500
	maxContainers = 2000
)

func tooManyServices(pos source.Position, count int) error {
	return source.Problems{{Pos: pos, Message: fmt.Sprintf("the project has %d services, and the limit is %d", count, maxServices)}}
}

func (j *job) checkReplicas(project *types.Project) error {
	room := maxContainers
	for _, name := range project.ServiceNames() {
		service := project.Services[name]
		if room -= max(service.GetScale(), 0); room < 0 {
			return source.Problems{{
				Pos: j.locate("", "services", name), Field: tree.Join("services", name),
				Message: fmt.Sprintf("its replicas take the project beyond the limit of %d containers", maxContainers),
			}}
		}
	}
	return nil
}

// checkProfiles warns of a profile that no service has, which Compose passes over in silence.
func (j *job) checkProfiles(project *types.Project) {
	known := project.AllServices().GetProfiles()
	slices.Sort(known)
	for _, profile := range j.Profiles {
		if profile.Text != "*" && !slices.Contains(known, profile.Text) {
			j.result.Warnings = append(j.result.Warnings, source.Problem{
				Pos: profile.Pos, Message: fmt.Sprintf("no service is in the Compose profile %q", profile.Text), Fix: source.Suggest(profile.Text, known),
			})
		}
	}
}

func (j *job) checkCommands(project *types.Project) {
	for _, l := range j.layers {
		for _, service := range l.Get("services").Fields() {
			if _, enabled := project.Services[service.Key]; !enabled {
				continue
			}
			for _, key := range []string{"command", "entrypoint", "healthcheck.test"} {
				command := service.Get(strings.Split(key, ".")...)
				j.result.Warnings = append(j.result.Warnings, command.NoBreakSpaces(tree.Join("services", service.Key)+"."+key)...)
			}
		}
	}
}
