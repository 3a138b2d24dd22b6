package report

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/cuebox/cuebox/engine/event"
)

const jsonFormat = 1

type jsonDocument struct {
	Format  int           `json:"format"`
	Verdict event.Verdict `json:"verdict"`
	Runs    []jsonRun     `json:"runs"`
}

type jsonRun struct {
	Profile    string          `json:"profile"`
	SandboxID  string          `json:"sandbox_id"`
	Runner     string          `json:"runner"`
	Digest     string          `json:"digest"`
	Verdict    event.Verdict   `json:"verdict"`
	Cause      event.Cause     `json:"cause,omitempty"`
	Cached     bool            `json:"cached,omitempty"`
	Reused     bool            `json:"reused,omitempty"`
	Partial    bool            `json:"partial,omitempty"`
	Steps      []jsonStep      `json:"steps"`
	Tests      []jsonTest      `json:"tests"`
	Repeats    int             `json:"repeats,omitempty"`
	Shares     []jsonShare     `json:"shares,omitempty"`
	Dir        string          `json:"dir"`
	Started    time.Time       `json:"started,omitzero"`
	DurationMS int64           `json:"duration_ms"`
	Failures   []jsonFailure   `json:"failures"`
	Warnings   []string        `json:"warnings"`
	Services   []jsonService   `json:"services"`
	Operations []jsonOperation `json:"operations"`
	Logs       string          `json:"logs,omitempty"`
	Artifacts  string          `json:"artifacts,omitempty"`
	KeptUntil  time.Time       `json:"kept_until,omitzero"`

	Seeded       string `json:"seeded,omitempty"`
	SeededReason string `json:"seeded_reason,omitempty"`

	Hosts        []jsonHost `json:"hosts,omitzero"`
	HostsAudited bool       `json:"hosts_audited,omitempty"`
}

type jsonStep struct {
	Stage      string       `json:"stage"`
	Name       string       `json:"name"`
	Status     event.Status `json:"status"`
	ExitCode   *int         `json:"exit_code"`
	DurationMS int64        `json:"duration_ms"`
	Attempts   int          `json:"attempts"`
	Reason     string       `json:"reason,omitempty"`
	Log        string       `json:"log,omitempty"`
}

type jsonTest struct {
	Step        string           `json:"step"`
	Suite       string           `json:"suite"`
	Name        string           `json:"name"`
	File        string           `json:"file"`
	Status      event.TestStatus `json:"status"`
	DurationMS  int64            `json:"duration_ms"`
	Attempts    int              `json:"attempts"`
	Failures    int              `json:"failures"`
	Message     string           `json:"message,omitempty"`
	Detail      string           `json:"detail,omitempty"`
	Logs        []jsonEvidence   `json:"logs,omitempty"`
	Attachments []string         `json:"attachments,omitempty"`
}

type jsonShare struct {
	SandboxID string        `json:"sandbox_id"`
	Verdict   event.Verdict `json:"verdict"`
	Logs      string        `json:"logs,omitempty"`
	Artifacts string        `json:"artifacts,omitempty"`
}

type jsonOperation struct {
	ID   string `json:"id"`
	Kind string `json:"kind"`
	jsonStep
	Started time.Time `json:"started,omitzero"`
	Cause   string    `json:"cause,omitempty"`
	After   []string  `json:"after,omitempty"`
	File    string    `json:"file,omitempty"`
	Line    int       `json:"line,omitempty"`
}

type jsonFailure struct {
	Operation string         `json:"operation,omitempty"`
	Message   string         `json:"message"`
	Evidence  []jsonEvidence `json:"evidence,omitempty"`
	Fix       string         `json:"fix,omitempty"`
}

type jsonEvidence struct {
	Title string `json:"title"`
	Text  string `json:"text"`
}

type jsonService struct {
	Name      string            `json:"name"`
	Restarts  int               `json:"restarts"`
	Addresses map[string]string `json:"addresses,omitempty"`
	Log       string            `json:"log,omitempty"`
}

// WriteJSON writes the results as one document; without indent, on one line.
func WriteJSON(w io.Writer, results []event.Result, indent bool) error {
	// Tests may be very many, so they are encoded one by one, into the empty list that each run has for them.
	style := jsonStyle{list: `"tests":[`}
	if indent {
		style = jsonStyle{list: `"tests": [`, indent: "  ", newline: "\n"}
	}
	outline, err := style.encode(jsonDocument{Format: jsonFormat, Verdict: Verdict(results), Runs: each(results, newJSONRun)}, 0)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	for _, r := range results {
		var before string
		before, outline, _ = strings.Cut(outline, style.list)
		fmt.Fprint(out, before, style.list)
		for i, test := range r.Tests {
			text, err := style.encode(newJSONTest(test), testDepth)
			if err != nil {
				return err
			}
			after := ","
			if i == len(r.Tests)-1 {
				after = style.line(testDepth - 1)
			}
			fmt.Fprint(out, style.line(testDepth), text, after)
		}
	}
	fmt.Fprintln(out, outline)
	return out.Flush()
}

// testDepth is how deep a test lies in the document.
const testDepth = 4

// jsonStyle is how a document is laid out. list begins a run's tests; its bare quotes cannot be part of a string.
type jsonStyle struct{ list, indent, newline string }

func (s jsonStyle) line(depth int) string { return s.newline + strings.Repeat(s.indent, depth) }

func (s jsonStyle) encode(value any, depth int) (string, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent(strings.Repeat(s.indent, depth), s.indent)
	err := encoder.Encode(value)
	// GitHub's runner takes "##[" anywhere in a job's log for a command. The escape leaves the value as it is.
	return strings.ReplaceAll(strings.TrimSuffix(text.String(), "\n"), "##[", `##\u005b`), err
}

func newJSONRun(r event.Result) jsonRun {
	return jsonRun{
		Profile:    r.Profile,
		SandboxID:  r.SandboxID,
		Runner:     r.Runner,
		Digest:     r.Digest,
		Verdict:    r.Verdict,
		Cause:      r.Cause,
		Cached:     r.Cached,
		Reused:     r.Reused,
		Partial:    r.Partial,
		Steps:      each(steps(r), newJSONStep),
		Tests:      []jsonTest{}, // see WriteJSON
		Repeats:    r.Repeats,
		Shares:     each(r.Shares, func(share event.Share) jsonShare { return jsonShare(share) }),
		Dir:        r.Dir,
		Started:    r.Started.UTC(),
		DurationMS: r.Duration.Milliseconds(),
		Failures:   each(r.Failures, newJSONFailure),
		Warnings:   append(each(r.Warnings, Clean), failedStarts(r)...),
		Services:   each(r.Services, newJSONService),
		Operations: each(r.Outcomes, newJSONOperation),
		Logs:       r.Logs,
		Artifacts:  r.Artifacts,
		KeptUntil:  r.KeptUntil.UTC(),

		Seeded: r.Seeded, SeededReason: r.SeededReason,
		Hosts: newJSONHosts(r.Hosts), HostsAudited: r.HostsAudited,
	}
}

func newJSONStep(o event.Outcome) jsonStep {
	return jsonStep{
		Stage: o.Stage, Name: o.Name, Status: o.Status, ExitCode: o.ExitCode,
		DurationMS: o.Duration.Milliseconds(), Attempts: o.Attempts, Reason: Clean(o.Reason), Log: o.Log,
	}
}

func newJSONOperation(o event.Outcome) jsonOperation {
	return jsonOperation{
		ID: o.ID, Kind: o.Kind, jsonStep: newJSONStep(o),
		Started: o.Started.UTC(), Cause: o.Cause, After: o.After, File: o.File, Line: o.Line,
	}
}

func newJSONFailure(f event.Failure) jsonFailure {
	evidence := each(f.Evidence, newJSONEvidence)
	return jsonFailure{Operation: f.Operation, Message: Clean(f.Message), Evidence: evidence, Fix: Clean(f.Fix)}
}

func newJSONEvidence(e event.Evidence) jsonEvidence {
	return jsonEvidence{Clean(e.Title), Clean(e.Text)}
}

func newJSONTest(t event.Test) jsonTest {
	return jsonTest{
		Step: t.Step, Suite: Clean(t.Suite), Name: Clean(t.Name), File: Clean(t.File), Status: t.Status,
		DurationMS: t.Duration.Milliseconds(), Attempts: t.Attempts, Failures: t.Failures,
		Message: Clean(t.Message), Detail: Clean(t.Detail), Logs: each(t.Logs, newJSONEvidence), Attachments: t.Attachments,
	}
}

func newJSONService(s event.Service) jsonService {
	addresses := map[string]string{}
	for _, variable := range s.Addresses {
		name, address, _ := strings.Cut(variable, "=")
		addresses[name] = address
	}
	return jsonService{Name: s.Name, Restarts: s.Restarts, Addresses: addresses, Log: s.Log}
}

// each never returns nil, so that an empty list is [] in JSON.
func each[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
