package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

func (op *Operation) title() string { return strings.TrimSpace(string(op.Kind) + " " + op.Name) }

// describe returns the lines that [Plan.Text] has for an operation: why, what, and after what.
func (op *Operation) describe() []string {
	lines := []string{strings.Join(append([]string{op.Cause}, op.details()...), "; ")}
	if command := op.command(); command != nil && command.Text != "" {
		prompt := "$ "
		for line := range strings.SplitSeq(strings.TrimRight(command.Text, "\n"), "\n") {
			lines, prompt = append(lines, prompt+strings.ReplaceAll(line, "\t", "    ")), "  "
		}
	}
	// What goes without saying is left to the graph and the JSON form.
	needs := slices.DeleteFunc(slices.Clone(op.Needs), func(id string) bool {
		kind, name, _ := strings.Cut(id, ":")
		return slices.Contains([]Kind{KindWorkspace, KindPull, KindNetwork, KindVolume}, Kind(kind)) ||
			name == op.Name && Kind(kind) != KindBuild || op.Kind == KindReady && Kind(kind) == KindStart
	})
	if len(needs) > 0 {
		lines = append(lines, "needs "+titles(needs))
	}
	if len(op.After) > 0 && !slices.Contains([]Kind{KindStop, KindArtifacts, KindRemove}, op.Kind) {
		lines = append(lines, "after "+titles(op.After))
	}
	return lines
}

func titles(ids []string) string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = strings.Replace(id, ":", " ", 1)
	}
	return strings.Join(names, ", ")
}

// remarks collects the details that apply.
type remarks []string

func (r *remarks) when(applies bool, format string, args ...any) {
	if applies {
		*r = append(*r, fmt.Sprintf(format, args...))
	}
}

func (op *Operation) details() (r remarks) {
	switch op.Kind {
	case KindPull:
		r.when(op.Pull.Policy == "missing", "only if it is missing")
		r.when(op.Pull.Policy == "never", "it must be there already")
	case KindBuild:
		r.when(true, "from %s", cmp.Or(op.Build.Remote, op.Build.Dockerfile, "an inline Dockerfile"))
		r.when(op.Build.Target != "", "target %s", op.Build.Target)
	case KindNetwork:
		r.when(op.Network.External, "external, so it is only checked")
		r.when(op.Network.Internal, "internal")
		r.when(op.Network.Hosts != nil && !op.Network.Hosts.Closed, "with a gateway to the allowed hosts")
		r.when(op.Network.NoGateway, "the host has no address on it, where the engine allows")
	case KindVolume:
		r.when(op.Volume.External, "external, so it is only checked")
	case KindCreate:
		r.when(true, "%s from %s", op.Create.Container.Name, op.Create.Container.Image)
		r.when(op.Create.Container.Controlled, "the tests may stop and start it")
	case KindStart:
		r.when(len(op.Start.Before) > 0, "pre_start hooks: %d", len(op.Start.Before))
		r.when(len(op.Start.PostStart) > 0, "post_start hooks: %d", len(op.Start.PostStart))
	case KindProcess:
		r.when(op.Process.Port != 0, "port %d", op.Process.Port)
		r.when(op.Process.Dir != "", "in %s", op.Process.Dir)
	case KindReady:
		return op.Ready.details()
	case KindStep:
		r.when(op.Step.Text == "", "the service's own command")
		r.when(op.Step.Entrypoint, "through its entrypoint")
		r.when(op.Step.Shell != "" && op.Step.Shell != "sh", "%s", op.Step.Shell)
		r.when(op.Step.Warm != "", "in a container that its steps share")
		r.when(op.Step.Dir != "", "in %s", op.Step.Dir)
		r.when(op.Step.Timeout != 0, "within %s", shortDuration(op.Step.Timeout))
		r.when(op.Step.Retries != 0, "up to %d attempts", op.Step.Retries+1)
		r.when(len(op.Step.Arguments) > 0, "given %s", quoteWords(op.Step.Arguments))
		r.when(len(op.Step.Arguments) == 0 && len(op.Step.Tests.Files) > 0, "given the files %s", strings.Join(op.Step.Tests.Files, ", "))
		r.when(len(op.Step.Tests.Reports) > 0, "reports in %s", strings.Join(op.Step.Tests.Reports, ", "))
		r.when(op.Step.Reset, "each attempt starts from the seeded data")
	case KindArtifacts:
		r.when(true, "%s", strings.Join(op.Artifacts, ", "))
	case KindStop:
		r.when(op.Stop.Grace != 0, "each gets %s", shortDuration(op.Stop.Grace))
	}
	return r
}

func (ready *Ready) details() (r remarks) {
	probe := valueOf(ready.Probe)
	endpoint := valueOf(probe.Endpoint)
	r.when(ready.Job, "it exits with 0")
	r.when(probe.HTTP != "", "%s answers", probe.HTTP)
	if probe.HTTP == "" && probe.Endpoint != nil {
		r.when(endpoint.Process != "", "%s listens on its port", endpoint.Process)
		r.when(endpoint.Process == "", "%s listens on port %d", cmp.Or(endpoint.Container, "localhost"), endpoint.Port)
	}
	r.when(probe.Run != nil, "a command passes in %s", cmp.Or(probe.RunIn, "the workspace"))
	r.when(probe.Log != "", "its output matches /%s/", probe.Log)
	r.when(ready.Timeout != 0, "within %s", shortDuration(ready.Timeout))
	r.when(ready.Optional, "a failure is only a warning")
	return r
}
