package compose

import (
	"maps"

	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/types"
)

// maxChains is how many chains of depends_on compose-go is left to walk in search of a cycle.
// It walks every one, and their number doubles with each layer of shared dependencies.
const maxChains = 10_000

// toProject is [loader.ModelToProject]. Among too many chains, cycles are left for the plan to find.
func toProject(model map[string]any, options *loader.Options, details types.ConfigDetails) (*types.Project, error) {
	services, _ := model["services"].(map[string]any)
	if countChains(services) <= maxChains {
		return loader.ModelToProject(model, options, details)
	}
	unchecked := *options
	unchecked.SkipConsistencyCheck = true
	project, err := loader.ModelToProject(model, &unchecked, details)
	if err != nil {
		return nil, err
	}
	for _, service := range services {
		maps.DeleteFunc(dependenciesOf(service), func(name string, _ any) bool {
			_, enabled := project.Services[name]
			return enabled
		})
	}
	_, err = loader.ModelToProject(model, options, details)
	return project, err
}

func dependenciesOf(service any) map[string]any {
	keys, _ := service.(map[string]any)
	dependencies, _ := keys["depends_on"].(map[string]any)
	return dependencies
}

// countChains is exact up to maxChains, where there is no cycle.
func countChains(services map[string]any) (total int) {
	from := map[string]int{}
	var count func(name string) int
	count = func(name string) int {
		if from[name] == 0 {
			from[name] = 1
			for dependency := range dependenciesOf(services[name]) {
				from[name] = min(count(dependency)+from[name], maxChains+1)
			}
		}
		return from[name]
	}
	for name := range services {
		total += count(name)
	}
	return total
}
