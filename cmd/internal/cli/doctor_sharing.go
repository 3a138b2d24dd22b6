package cli

import (
	"strings"

	"github.com/cuebox/cuebox/runners"
)

// diagnoseSharing tells whether an engine sees this machine's files and ports, and what follows from that.
func diagnoseSharing(sharing runners.Sharing) []diagnosis {
	if sharing.Failure != "" {
		reason, fix, _ := strings.Cut(sharing.Failure, "\n")
		assumed := "Runs take both for shared."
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
