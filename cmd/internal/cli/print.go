package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/pflag"

	"github.com/cuebox/cuebox/cmd/internal/report"
)

// printf writes to standard output what may hold a user's text.
func (a *app) printf(format string, args ...any) {
	fmt.Fprint(a.out, report.Clean(fmt.Sprintf(format, args...)))
}

// documentFormat is the version of the JSON that commands print.
const documentFormat = 1

func printJSON[Document any](a *app, document Document) error {
	encoder := json.NewEncoder(a.out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(document)
}

func declareJSON(flags *pflag.FlagSet) *bool { return flags.Bool("json", false, "print JSON") }

// printTable aligns rows whose cells are separated by tabs.
func (a *app) printTable(rows []string) {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, row)
	}
	table.Flush()
	a.printf("%s", &text)
}

func roughly(d time.Duration) string {
	if d < time.Minute {
		return d.Round(time.Second).String()
	}
	return strings.Replace(strings.TrimSuffix(d.Round(time.Minute).String(), "0s"), "h0m", "h", 1)
}

func (a *app) errorf(format string, args ...any) {
	fmt.Fprintln(a.safe(a.Stderr), "cuebox:", report.Clean(fmt.Sprintf(format, args...)))
}

// safe keeps what a sandbox printed from passing for a command to GitHub Actions.
func (a *app) safe(w io.Writer) io.Writer {
	if a.getenv("GITHUB_ACTIONS") == "true" {
		return report.Defused(w)
	}
	return w
}

func (a *app) warn(text string) { a.errorf("warning: %s", text) }
