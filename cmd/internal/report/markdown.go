package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/event"
)

// maxStepSummary stays below the 1 MiB at which GitHub drops a summary.
const maxStepSummary = 900 << 10

// WriteStepSummary writes the results as Markdown, for GITHUB_STEP_SUMMARY.
func WriteStepSummary(w io.Writer, results []event.Result) error {
	var page strings.Builder
	for i, name := range runNames(results) {
		r := results[i]
		fmt.Fprintf(&page, "### %s %s %s\n\n", verdictEmoji(r.Verdict), escapeMarkdown(name), conclusion(r))
		if details := markdownDetails(r); page.Len()+len(details) <= maxStepSummary {
			page.WriteString(details)
		} else {
			page.WriteString("The details do not fit here; they are in the job's log.\n\n")
		}
	}
	_, err := io.WriteString(w, page.String())
	return err
}

func markdownDetails(r event.Result) string {
	var page strings.Builder
	fmt.Fprintf(&page, "%s\n\n", escapeMarkdown(joinNonEmpty(" · ", tally(r), r.Runner, r.SandboxID)))
	for _, f := range r.Failures {
		fmt.Fprintf(&page, "%s\n\n", joinNonEmpty(" at ", "**"+escapeMarkdown(f.Message)+"**", escapeMarkdown(place(operationOf(r, f)))))
		for _, evidence := range f.Evidence {
			page.WriteString(codeBlock(evidence.Title, evidenceLines(evidence)))
		}
		page.WriteString(codeBlock("Fix", cleanLines(f.Fix)))
	}
	page.WriteString(markdownTests(r))
	for _, caution := range cautions(r) {
		var output string
		if slices.Contains(failedStarts(r), caution) {
			caution, output, _ = strings.Cut(caution, "\n")
		}
		fmt.Fprintf(&page, "⚠️ %s\n\n%s", escapeMarkdown(caution), codeBlock("last output", cleanLines(output)))
	}
	header := "| | Stage | Step | Time | |\n|---|---|---|--:|---|\n"
	for _, o := range cases(r) {
		fmt.Fprintf(&page, "%s| %s | %s | %s | %s | %s |\n",
			header, statusEmoji(o.Status), o.Stage, escapeMarkdown(title(o.Operation)), took(o), escapeMarkdown(remark(o)))
		header = ""
	}
	return page.String() + "\n"
}

// codeBlock fences lines with more backticks than they hold in a row, so they cannot end it.
func codeBlock(heading string, lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	text, fence := strings.Join(lines, "\n"), "```"
	for strings.Contains(text, fence) {
		fence += fence
	}
	return fmt.Sprintf("_%s_\n\n%stext\n%s\n%s\n\n", escapeMarkdown(heading), fence, text, fence)
}

// escapeMarkdown returns one line that shows as the text, in a heading or a table too.
func escapeMarkdown(text string) string {
	var escaped strings.Builder
	for _, r := range cleanLine(text) {
		if strings.ContainsRune("\\`*_[]<>|~&#!$:@", r) {
			escaped.WriteByte('\\')
		}
		escaped.WriteRune(r)
	}
	return escaped.String()
}

func verdictEmoji(v event.Verdict) string {
	switch v {
	case event.Passed:
		return statusEmoji(event.StatusPassed)
	case event.Cancelled:
		return statusEmoji(event.StatusCancelled)
	default:
		return statusEmoji(event.StatusFailed)
	}
}

func statusEmoji(s event.Status) string {
	switch s {
	case event.StatusPassed:
		return "✅"
	case event.StatusFailed:
		return "❌"
	case event.StatusCancelled:
		return "🚫"
	default:
		return "➖"
	}
}
