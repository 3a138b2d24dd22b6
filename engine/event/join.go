package event

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// StepFiles tells which of a step's test files a run has run. A folder ends in a slash.
type StepFiles struct {
	Step     string
	All, Ran []string
}

// Share is one of the runs that a joined result is made of.
type Share struct {
	SandboxID       string
	Verdict         Verdict
	Logs, Artifacts string
}

// KindShare is the kind of an outcome that tells of one share's part in a step.
const KindShare = "share"

// ShareName returns what an operation or a service is called in the share with this index.
func ShareName(name string, index int) string { return fmt.Sprint(name, "#", index+1) }

// Join makes one result of the shares of a run, of which there is at least one. Each step has one outcome, the
// worst of its shares'. Nothing counts as passed that ran in a sandbox which broke.
func Join(shares []Result) Result {
	joined := shares[0]
	if len(shares) == 1 {
		return joined
	}
	joined.Outcomes, joined.Tests, joined.Files, joined.Failures, joined.Services = nil, nil, nil, nil, nil
	joined.Warnings, joined.Shares, joined.Artifacts, joined.Cause = nil, nil, "", ""
	joined.Hosts = slices.Clip(joined.Hosts)
	for i, share := range shares {
		joined.addShare(i, share)
	}
	joined.joinFailures(shares)
	joined.joinOutcomes(shares)
	joined.joinFiles(shares)
	order := map[string]int{}
	for i, outcome := range joined.Outcomes {
		order[outcome.Name] = i
	}
	slices.SortStableFunc(joined.Tests, func(a, b Test) int { return cmp.Compare(order[a.Step], order[b.Step]) })
	return joined
}

func (r *Result) addShare(i int, share Result) {
	r.Verdict, r.Cause = Worst(r.Verdict, share.Verdict), cmp.Or(r.Cause, share.Cause)
	r.Duration, r.Repeats = max(r.Duration, share.Duration), max(r.Repeats, share.Repeats)
	r.Refused, r.Cached = r.Refused || share.Refused, r.Cached && share.Cached
	if share.Seeded == "miss" { // the others waited for it
		r.Seeded, r.SeededReason = share.Seeded, share.SeededReason
	}
	if len(share.Shares) == 0 {
		share.Shares = []Share{{SandboxID: share.SandboxID, Verdict: share.Verdict, Logs: share.Logs, Artifacts: share.Artifacts}}
	}
	r.Shares = append(r.Shares, share.Shares...)
	for _, test := range share.Tests {
		if share.Verdict == Error && (test.Status == TestPassed || test.Status == TestFlaky) {
			test.Status, test.Message = TestSkipped, "its sandbox ended in an error, so its pass does not count"
		}
		r.Tests = append(r.Tests, test)
	}
	for _, service := range share.Services {
		service.Name = ShareName(service.Name, i)
		r.Services = append(r.Services, service)
	}
	r.HostsAudited = r.HostsAudited || share.HostsAudited
	for _, host := range share.Hosts {
		if !slices.Contains(r.Hosts, host) {
			r.Hosts = append(r.Hosts, host)
		}
	}
	for _, warning := range share.Warnings {
		if !slices.Contains(r.Warnings, warning) {
			r.Warnings = append(r.Warnings, warning)
		}
	}
	switch {
	case share.KeptUntil.IsZero() || i == 0:
	case r.KeptUntil.IsZero():
		r.SandboxID, r.KeptUntil = share.SandboxID, share.KeptUntil
	default:
		r.Warnings = append(r.Warnings, fmt.Sprintf("the sandbox of share %d is kept too; remove it with `cuebox down %s`", i+1, share.SandboxID))
	}
}

// joinFailures puts those of broken sandboxes first, and tells only once what several shares have met.
func (r *Result) joinFailures(shares []Result) {
	told := map[[2]string]bool{}
	for _, broken := range []bool{true, false} {
		for i, share := range shares {
			for _, failure := range share.Failures {
				if key := [2]string{failure.Message, failure.Fix}; (share.Verdict == Error) == broken && !told[key] {
					told[key] = true
					failure.Message += fmt.Sprintf(" (share %d of %d)", i+1, len(shares))
					r.Failures = append(r.Failures, failure)
				}
			}
		}
	}
}

func (r *Result) joinOutcomes(shares []Result) {
	var ids []string
	parts := map[string][]Outcome{}
	for i, share := range shares {
		for _, outcome := range share.Outcomes {
			if !outcome.Started.IsZero() { // Shards begin at different times, by different clocks.
				outcome.Started = r.Started.Add(outcome.Started.Sub(share.Started))
			}
			if outcome.Kind == KindShare {
				outcome.ID, outcome.Name = ShareName(outcome.ID, i), ShareName(outcome.Name, i)
			}
			if parts[outcome.ID] == nil {
				ids, parts[outcome.ID] = append(ids, outcome.ID), make([]Outcome, len(shares))
			}
			parts[outcome.ID][i] = outcome
		}
	}
	for _, id := range ids {
		r.Outcomes = append(r.Outcomes, joinOperation(parts[id])...)
	}
}

// joinOperation returns the worst of an operation's outcomes, or the last to end. For a step, those of its shares follow.
func joinOperation(parts []Outcome) []Outcome {
	rank := func(o Outcome) int {
		return slices.Index([]Status{StatusSkipped, StatusPassed, StatusCancelled, StatusFailed}, o.Status)
	}
	joined := slices.MaxFunc(parts, func(a, b Outcome) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), a.Started.Add(a.Duration).Compare(b.Started.Add(b.Duration)))
	})
	var (
		ran   []Outcome
		ended time.Time
	)
	for i, part := range parts {
		if part.Kind != "step" || part.Status == StatusSkipped || part.Started.IsZero() {
			continue
		}
		if end := part.Started.Add(part.Duration); end.After(ended) {
			ended = end
		}
		if part.Started.Before(joined.Started) {
			joined.Started = part.Started
		}
		joined.Attempts = max(joined.Attempts, part.Attempts)
		part.Kind, part.ID, part.Name = KindShare, ShareName(part.ID, i), ShareName(part.Name, i)
		ran = append(ran, part)
	}
	if len(ran) < 2 {
		return []Outcome{joined}
	}
	joined.Duration = ended.Sub(joined.Started)
	return append([]Outcome{joined}, ran...)
}

// joinFiles also takes back the pass of a step that some share did not see through.
func (r *Result) joinFiles(shares []Result) {
	sound := map[string]int{}
	for i, share := range shares {
		for _, files := range share.Files {
			at := slices.IndexFunc(r.Files, func(known StepFiles) bool { return known.Step == files.Step })
			if at < 0 {
				at, r.Files = len(r.Files), append(r.Files, StepFiles{Step: files.Step, All: files.All})
			}
			if !slices.Equal(r.Files[at].All, files.All) {
				r.Verdict, r.Cause = Error, cmp.Or(r.Cause, CauseProject)
				r.Failures = append(r.Failures, Failure{
					Message: fmt.Sprintf("step %s had other test files in share %d than in those before it", files.Step, i+1),
					Fix:     "Give every share the same checkout, and leave it alone while they start.",
				})
			} else if share.Verdict != Error {
				r.Files[at].Ran = append(r.Files[at].Ran, files.Ran...)
				sound[files.Step]++
			}
		}
	}
	for i, outcome := range r.Outcomes {
		dealt := outcome.Kind == "step" && slices.ContainsFunc(r.Files, func(files StepFiles) bool { return files.Step == outcome.Name })
		if dealt && outcome.Status == StatusPassed && sound[outcome.Name] < len(shares) {
			r.Outcomes[i].Status, r.Outcomes[i].ExitCode = StatusCancelled, nil
			r.Outcomes[i].Reason = fmt.Sprintf("only %d of its %d shares ran to their end", sound[outcome.Name], len(shares))
		}
	}
}
