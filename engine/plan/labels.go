package plan

import (
	"maps"
	"strconv"

	"github.com/compose-spec/compose-go/v2/types"
)

// composeLabel begins the labels by which a compose program finds a project.
const composeLabel = "com.docker.compose."

// ownedLabels adds, to the user's, the labels of everything that the sandbox owns.
func ownedLabels(user types.Labels, kind, name string) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, user)
	labels[Label], labels[composeLabel+"project"], labels[composeLabel+kind] = SandboxID, Project, name
	return labels
}

// containerLabels labels a replica of a service or, if replica is zero, a one-off container.
func containerLabels(service string, user types.Labels, replica int) map[string]string {
	labels := ownedLabels(user, "service", service)
	// Compose overlooks a container without a hash, whatever its value.
	labels[composeLabel+"config-hash"] = "cuebox"
	labels[composeLabel+"oneoff"] = "True"
	if replica > 0 {
		labels[composeLabel+"oneoff"], labels[composeLabel+"container-number"] = "False", strconv.Itoa(replica)
	}
	return labels
}
