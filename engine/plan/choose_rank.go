package plan

import (
	"slices"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// rivals returns the engines that lead the list, if there are several and the user has given them no order.
func rivals(profile *spec.Profile, request Request, list runnerList) runnerList {
	count := 0
	for count < len(list) && list[count].Containers && !list[count].OffHost {
		count++
	}
	if count < 2 || request.Runner != "" || len(profile.Runners) > 0 {
		return nil
	}
	return list[:count]
}

// ranked puts the rivals in the order in which the user is likely to mean them.
// Those that cannot be used go first, so that the plan says why they were passed over.
func ranked(profile *spec.Profile, request Request, list runnerList, facts Facts) runnerList {
	var unusable, usable, untried runnerList
	engines := rivals(profile, request, list)
	for _, runner := range engines {
		switch answer := facts.runner(runner.Name); {
		case !facts.tried(runner.Name):
			untried = append(untried, runner)
		case !endsSearch(profile, runner, answer):
			unusable = append(unusable, runner)
		default:
			at := slices.IndexFunc(usable, func(other runners.Traits) bool { return engineOf(answer).Outranks(engineOf(facts.runner(other.Name))) })
			if at < 0 {
				at = len(usable)
			}
			usable = slices.Insert(usable, at, runner)
		}
	}
	return slices.Concat(unusable, usable, untried, list[len(engines):])
}

// engineOf describes a dormant engine as it will be once it is started, so that a preview and a run agree.
func engineOf(answer RunnerFacts) runners.EngineInfo {
	if valueOf(answer.Unavailable).Dormant {
		return runners.EngineInfo{OwnService: true}
	}
	return valueOf(answer.Engine)
}
