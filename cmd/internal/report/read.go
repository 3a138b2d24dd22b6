package report

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/cuebox/cuebox/engine/event"
)

// maxDocument is the size of the largest JSON file of a report that is read again.
const maxDocument = 1 << 30

// ReadJSON reads a JSON file of a report, however it was saved. It refuses one of another format.
func ReadJSON[Document any](name string, format int, into *Document) error {
	if info, err := os.Stat(name); err == nil && (!info.Mode().IsRegular() || info.Size() > maxDocument) {
		return fmt.Errorf("%s is not a regular file, or is larger than the limit of %s", name, FormatBytes(maxDocument))
	}
	data, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	var header struct{ Format int }
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err == nil {
		err = json.Unmarshal(data, &header)
	}
	if err == nil && header.Format != format {
		return fmt.Errorf("%s has format %d, and this cuebox reads format %d; use the version that wrote it", name, header.Format, format)
	} else if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		return fmt.Errorf("%s is damaged: %w", name, err)
	}
	return nil
}

// ReadDir returns the results that [WriteDir] wrote to dir, with the paths of the copies there.
func ReadDir(dir string) ([]event.Result, error) {
	var document jsonDocument
	if err := ReadJSON(filepath.Join(dir, "result.json"), jsonFormat, &document); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return each(document.Runs, folder{root}.result), nil
}

// folder is a report that is read again.
type folder struct{ root *os.Root }

// path returns nothing for a file that is missing, or lies outside the report.
func (f folder) path(name string) string {
	if _, err := f.root.Stat(name); err != nil {
		return ""
	}
	return filepath.Join(f.root.Name(), name)
}

func (f folder) result(run jsonRun) event.Result {
	return event.Result{
		Profile: run.Profile, Dir: run.Dir, SandboxID: run.SandboxID, Runner: run.Runner, Digest: run.Digest,
		Verdict: event.Worst(run.Verdict), Cause: run.Cause, Partial: run.Partial, Cached: run.Cached, Repeats: run.Repeats,
		Seeded: run.Seeded, SeededReason: run.SeededReason, Hosts: hostsOf(run.Hosts), HostsAudited: run.HostsAudited,
		Started: run.Started, Duration: milliseconds(run.DurationMS), Warnings: run.Warnings,
		Outcomes: each(run.Operations, f.outcome), Tests: each(run.Tests, f.test), Services: each(run.Services, f.service),
		Logs: f.path(run.Logs), Artifacts: f.path(run.Artifacts),
		Failures: each(run.Failures, func(failure jsonFailure) event.Failure {
			return event.Failure{Operation: failure.Operation, Message: failure.Message, Evidence: evidenceOf(failure.Evidence), Fix: failure.Fix}
		}),
		Shares: each(run.Shares, func(share jsonShare) event.Share {
			return event.Share{SandboxID: share.SandboxID, Verdict: share.Verdict, Artifacts: f.path(share.Artifacts)}
		}),
	}
}

func (f folder) outcome(o jsonOperation) event.Outcome {
	return event.Outcome{
		Operation: event.Operation{ID: o.ID, Stage: o.Stage, Kind: o.Kind, Name: o.Name, Cause: o.Cause, After: o.After, File: o.File, Line: o.Line},
		Status:    o.Status, Started: o.Started, Duration: milliseconds(o.DurationMS), Attempts: o.Attempts, ExitCode: o.ExitCode, Reason: o.Reason, Log: f.path(o.Log),
	}
}

func (f folder) test(t jsonTest) event.Test {
	return event.Test{
		Step: t.Step, Suite: t.Suite, Name: t.Name, File: t.File, Status: t.Status, Duration: milliseconds(t.DurationMS),
		Attempts: t.Attempts, Failures: t.Failures, Message: t.Message, Detail: t.Detail, Logs: evidenceOf(t.Logs),
		Attachments: slices.DeleteFunc(each(t.Attachments, f.path), func(path string) bool { return path == "" }),
	}
}

func (f folder) service(s jsonService) event.Service {
	addresses := each(slices.Sorted(maps.Keys(s.Addresses)), func(name string) string { return name + "=" + s.Addresses[name] })
	return event.Service{Name: s.Name, Restarts: s.Restarts, Addresses: addresses, Log: f.path(s.Log)}
}

func evidenceOf(all []jsonEvidence) []event.Evidence {
	return each(all, func(e jsonEvidence) event.Evidence { return event.Evidence(e) })
}

func milliseconds(n int64) time.Duration { return time.Duration(n) * time.Millisecond }
