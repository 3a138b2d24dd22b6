package cli

import (
	"strings"

	"github.com/cuebox/cuebox/runners"
)

// diagnoseSharing tells whether an engine sees this machine's files and ports, and what follows from that.
func diagnoseSharing(sharing runners.Sharing) []diagnosis {
	if sharing.Failure != "" {
		reason, fix, _ := strings.Cut(sharing.Failure, "\n")
		assumed := "Runs assume that both are shared."
		if sharing.CarriesFiles {
			assumed = "By the engine's address, runs carry both."
		}
		return []diagnosis{{Name: "sharing", Detail: "files and ports could not be tested: " + reason, Fix: strings.TrimSpace(fix + "\n" + assumed)}}
	}
	if !sharing.Tested {
		return nil
	}
	files := diagnosis{Name: "files", Works: true, Shared: new(!sharing.CarriesFiles), Detail: "shared: containers mount the workspace itself"}
	if sharing.CarriesFiles {
		files.Detail = "not shared: what containers mount is carried to the engine, and back between steps"
	}
	ports := diagnosis{Name: "ports", Works: true, Shared: new(!sharing.CarriesPorts), Detail: "shared: what the engine publishes answers on localhost"}
	if sharing.CarriesPorts {
		ports.Detail = "not shared: cuebox listens on localhost and carries TCP connections; containers cannot connect back"
	}
	return []diagnosis{files, ports}
}

// preference is the engine that a profile gets if it names no runner.
type preference struct {
	Runner string `json:"runner"`
	Reason string `json:"reason"`
}

// preferredEngine returns nil if no engine works.
func preferredEngine(found []diagnosis) *preference {
	var best diagnosis
	for _, d := range found {
		if d.engine != nil && (best.engine == nil || d.engine.Outranks(*best.engine)) {
			best = d
		}
	}
	if best.engine == nil {
		return nil
	}
	return &preference{best.Name, best.engine.FoundBy}
}

func (p *preference) rows() []diagnosis {
	if p == nil {
		return nil
	}
	return []diagnosis{{Name: "engine", Works: true, Detail: "a run would take " + p.Runner + ": " + p.Reason}}
}
