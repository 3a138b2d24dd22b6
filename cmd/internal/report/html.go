package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"maps"
	"math"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/cuebox/cuebox/engine/event"
)

const (
	// htmlTail is how much of a log the page holds, unless all logs together would pass htmlTails.
	htmlTail  = 128 << 10
	htmlTails = 8 << 20
	// htmlArtifacts is how many artifacts of a run the page links to.
	htmlArtifacts = 200
	// maxTicks is how many labels the time axis has at most.
	maxTicks = 8
)

//go:embed page.html
var pageTemplate string

//go:embed page.css
var pageStyle string

type page struct {
	Style   template.CSS
	Title   string
	Verdict event.Verdict
	Runs    []pageRun
}

type pageRun struct {
	Anchor, Name, Conclusion, Tally string
	Verdict                         event.Verdict
	Facts                           []pageFact
	Failures                        []pageFailure
	Cautions                        []string
	Tests                           pageTests
	TestTally                       string
	Ticks                           []pageTick
	Stages                          []pageStage
	Services                        []pageRow
	Hosts                           []pageHost
	Artifacts                       []pageLink
	MoreArtifacts                   pageLink
}

type pageFact struct{ Name, Value string }

type pageLink struct{ Text, URL string }

type pageFailure struct {
	Message, Place, Fix, LogAnchor string
	Evidence                       []event.Evidence
}

type pageTick struct {
	Label string
	Left  float64
}

type pageStage struct {
	Name string
	Rows []pageRow
}

// pageRow is an operation or a service. Left and Width place its bar, in percent.
type pageRow struct {
	Anchor, Title, Mark, Took, Remark, About string
	Status                                   event.Status
	Routine, Critical, Ran                   bool
	Left, Width                              float64
	Log                                      logTail
	LogLink                                  pageLink
}

// pageBuilder turns results whose paths are names in a report into a page.
type pageBuilder struct {
	sources map[string]string // from such a name to the file
	tail    int64
}

// writeHTML writes a page that needs no script and no other file. Runs that did not pass come first.
func writeHTML(w io.Writer, results []event.Result, sources map[string]string) error {
	t, err := template.New("page").Parse(pageTemplate)
	if err != nil {
		return err
	}
	logs := 1
	for name := range sources {
		if strings.HasPrefix(name, "logs/") {
			logs++
		}
	}
	b := pageBuilder{sources: sources, tail: min(htmlTail, htmlTails/int64(logs))}
	var passed, others []pageRun
	for i, name := range runNames(results) {
		if run := b.run(fmt.Sprint("run", i+1), name, results[i]); run.Verdict == event.Passed {
			passed = append(passed, run)
		} else {
			others = append(others, run)
		}
	}
	p := page{Style: template.CSS(pageStyle), Verdict: Verdict(results), Runs: append(others, passed...)}
	p.Title = fmt.Sprintf("%d of %d runs passed", len(passed), len(results))
	if len(p.Runs) == 1 {
		p.Title = p.Runs[0].Name + " " + p.Runs[0].Conclusion
	}
	return t.Execute(w, p)
}

func (b pageBuilder) run(anchor, name string, r event.Result) pageRun {
	run := pageRun{
		Anchor: anchor, Name: name, Conclusion: conclusion(r), Tally: stepTally(r), Verdict: r.Verdict,
		Facts: facts(r), Cautions: cautions(r), Tests: newPageTests(r), TestTally: testTally(r.Tests), Hosts: each(r.Hosts, newPageHost),
	}
	b.timeline(&run, r)
	for _, f := range r.Failures {
		failure := pageFailure{Message: Clean(f.Message), Place: place(operationOf(r, f)), Fix: Clean(f.Fix)}
		for _, e := range f.Evidence {
			failure.Evidence = append(failure.Evidence, event.Evidence{Title: cleanLine(e.Title), Text: strings.Join(evidenceLines(e), "\n")})
		}
		if i := slices.IndexFunc(r.Outcomes, func(o event.Outcome) bool { return o.ID == f.Operation && o.Log != "" }); i >= 0 {
			failure.LogAnchor = fmt.Sprint(anchor, "-op", i)
		}
		run.Failures = append(run.Failures, failure)
	}
	for i, s := range r.Services {
		row := b.row(fmt.Sprint(anchor, "-service", i), cleanLine(s.Name), s.Log)
		row.About = cleanLine(strings.Join(s.Addresses, " · "))
		if s.Restarts > 0 {
			row.Remark = "restarted " + Count(s.Restarts, "time")
		}
		run.Services = append(run.Services, row)
	}
	for _, file := range slices.Sorted(maps.Keys(b.sources)) {
		if short, ok := strings.CutPrefix(file, r.Artifacts+"/"); ok {
			run.Artifacts = append(run.Artifacts, link(cleanLine(short), file))
		}
	}
	if more := len(run.Artifacts) - htmlArtifacts; more > 0 {
		run.Artifacts, run.MoreArtifacts = run.Artifacts[:htmlArtifacts], link(fmt.Sprintf("and %d more", more), r.Artifacts+"/")
	}
	return run
}

func facts(r event.Result) []pageFact {
	all := []pageFact{
		{"Runner", cleanLine(r.Runner)},
		{"Sandbox", cleanLine(r.SandboxID)},
		{"Shares", cleanLine(strings.Join(each(r.Shares, func(share event.Share) string { return string(share.Verdict) }), ", "))},
		{"Started", formatTime(r.Started, "2 Jan 2006 15:04:05 MST")},
		{"Plan", fmt.Sprintf("%.19s", r.Digest)},
		{"Folder", cleanLine(r.Dir)},
		{"Kept until", formatTime(r.KeptUntil, "2 Jan 2006 15:04 MST")},
	}
	return slices.DeleteFunc(all, func(f pageFact) bool { return f.Value == "" })
}

func (b pageBuilder) timeline(run *pageRun, r event.Result) {
	span := max(r.Duration, time.Millisecond)
	percent := func(d time.Duration) float64 {
		return math.Round(1e4*min(max(d, 0), span).Seconds()/span.Seconds()) / 100
	}
	for at, step := time.Duration(0), tickStep(span); at < span*19/20; at += step {
		run.Ticks = append(run.Ticks, pageTick{at.String(), percent(at)})
	}
	critical, operations := criticalPath(r.Outcomes), each(r.Outcomes, newOperation)
	for _, stage := range byStage(operations) {
		rows := each(stage, func(op *operation) pageRow {
			row := b.row(fmt.Sprint(run.Anchor, "-op", slices.Index(operations, op)), op.title, op.Log)
			row.Status, row.Mark, row.Took, row.Remark = op.Status, palette(false).mark(op.Status), took(op.Outcome), remark(op.Outcome)
			row.About = joinNonEmpty(" · ", cleanLine(op.Cause), place(op.Operation))
			row.Routine, row.Critical, row.Ran = op.routine(), critical[op.ID], !op.Started.IsZero()
			row.Left = percent(op.Started.Sub(r.Started))
			row.Width = min(percent(op.Duration), 100-row.Left)
			return row
		})
		run.Stages = append(run.Stages, pageStage{stage[0].Stage, rows})
	}
}

func (b pageBuilder) row(anchor, title, log string) pageRow {
	row := pageRow{Anchor: anchor, Title: title}
	if log != "" {
		row.Log, row.LogLink = readTail(b.sources[log], b.tail), link("Whole log", log)
	}
	return row
}

// tickStep returns the smallest round time that divides span into few enough parts.
func tickStep(span time.Duration) time.Duration {
	for _, unit := range []time.Duration{time.Millisecond, 10 * time.Millisecond, 100 * time.Millisecond, time.Second, 10 * time.Second, time.Minute, 10 * time.Minute} {
		for _, step := range []time.Duration{unit, 2 * unit, 5 * unit} {
			if span <= step*maxTicks {
				return step
			}
		}
	}
	return (span / maxTicks).Truncate(time.Hour) + time.Hour
}

func link(text, file string) pageLink {
	return pageLink{text, (&url.URL{Path: file}).String()}
}
