package spec

import (
	"fmt"
	"regexp"
	"strings"
)

var inService = regexp.MustCompile(`(?s)^([A-Za-z0-9][A-Za-z0-9._-]*):(/.*)$`)

// SplitArtifact takes apart an entry of teardown.artifacts. For files of the workspace, service is empty.
func SplitArtifact(text string) (service, glob string) {
	if parts := inService.FindStringSubmatch(text); parts != nil {
		return parts[1], parts[2]
	}
	return "", text
}

func checkArtifact(text string) error {
	service, glob := SplitArtifact(text)
	switch {
	case service != "" && strings.Contains(glob+"/", "/../"):
		return fmt.Errorf("%q must name a path in the service without .. in it", text)
	case service != "":
		glob = "." + glob
	case wayUp(glob) != "":
		return fmt.Errorf("%q must be a relative path that stays inside the spec's folder", text)
	}
	return new(conformer).checkFormat(glob, "glob")
}
