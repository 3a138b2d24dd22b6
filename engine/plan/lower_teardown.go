package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cuebox/cuebox/spec"
)

func (l *stepLowerer) addTeardown() {
	teardown, at := l.profile.Teardown, profilePlace(l.profile, spec.Position{}, "teardown")
	before := l.addSteps(Teardown, teardown.Stage)
	then := func(op Operation) {
		n := l.graph.add(op, at)
		n.follows(reason{}, before...)
		before = []string{n.ID}
	}
	if slices.ContainsFunc(l.graph.nodes, func(n *node) bool { return n.needsStop(teardown.Grace) }) {
		then(stopOperation(teardown.Grace))
	}
	if len(teardown.Artifacts) > 0 {
		l.checkArtifacts(teardown.Artifacts)
		then(Operation{Stage: Teardown, Kind: KindArtifacts, Cause: "saved whatever the verdict", Artifacts: teardown.Artifacts})
	}
	then(Operation{Stage: Teardown, Kind: KindRemove, Cause: "all that the sandbox owns, unless it is kept", Remove: &Remove{Grace: teardown.Grace}})
}

// needsStop reports whether the operation starts something that is not simply to be killed.
func (op *Operation) needsStop(grace time.Duration) bool {
	return op.Start != nil && len(op.Start.PreStop) > 0 || grace > 0 && (op.Start != nil || op.Process != nil)
}

func stopOperation(grace time.Duration) Operation {
	return Operation{ID: string(KindStop), Stage: Teardown, Kind: KindStop, Cause: "services and processes, dependants first", Stop: &Stop{Grace: grace}}
}

func (l *stepLowerer) checkArtifacts(artifacts []string) {
	var started []string
	for _, n := range l.graph.nodes {
		if n.Start != nil {
			started = append(started, n.Start.Service)
		}
	}
	fix := "give a path from the workspace's root"
	if len(started) > 0 {
		fix = "name one of " + strings.Join(unique(started), ", ") + ", or " + fix
	}
	for _, artifact := range artifacts {
		if service, _ := spec.SplitArtifact(artifact); service != "" && !slices.Contains(started, service) {
			at := profilePlace(l.profile, l.profile.Pos, "teardown.artifacts")
			l.found.refuse(at, fmt.Sprintf("%q is in the service %s, which the profile does not start", artifact, service), fix)
		}
	}
}

// withStop gives an older plan, whose removal stopped the services, the stop that comes before its artifacts.
func withStop(operations []Operation) []Operation {
	remove := slices.IndexFunc(operations, func(op Operation) bool { return op.Kind == KindRemove })
	if remove < 0 || slices.ContainsFunc(operations, func(op Operation) bool { return op.Kind == KindStop }) {
		return operations
	}
	stop := stopOperation(operations[remove].Remove.Grace)
	if !slices.ContainsFunc(operations, func(op Operation) bool { return op.needsStop(stop.Stop.Grace) }) {
		return operations
	}
	next := slices.IndexFunc(operations, func(op Operation) bool { return op.Kind == KindArtifacts || op.Kind == KindRemove })
	stop.After, operations[next].After = operations[next].After, []string{stop.ID}
	return slices.Insert(operations, next, stop)
}
