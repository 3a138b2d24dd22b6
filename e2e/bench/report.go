package main

import (
	"fmt"
	"os"
	"strings"
	"time"
)

// section is a workload's figures, and the targets that follow from them.
type section struct {
	rounds     int
	header     []string
	rows       [][]string
	targets    [][]string
	incomplete bool
}

func (s *section) columns(names ...string) { s.header = names }

func (s *section) row(cells ...string) { s.rows = append(s.rows, cells) }

// times adds a row of durations.
func (s *section) times(name string, durations ...time.Duration) {
	cells := []string{name}
	for _, d := range durations {
		cells = append(cells, spell(d))
	}
	s.row(cells...)
}

func (s *section) atMost(what string, measured, limit float64, unit string) {
	s.target(what, "at most", measured, limit, unit, measured <= limit)
}

func (s *section) fasterBy(what string, factor, limit float64) {
	s.target(what, "at least", factor, limit, "×", factor >= limit)
}

func (s *section) target(what, bound string, measured, limit float64, unit string, met bool) {
	verdict := "**missed**"
	if met {
		verdict = "met"
	}
	s.targets = append(s.targets, []string{what, fmt.Sprintf("%s %g %s", bound, limit, unit), fmt.Sprintf("%.2f %s", measured, unit), verdict})
}

func ratio(a, b time.Duration) float64 { return float64(a) / float64(b) }

func milliseconds(d time.Duration) float64 { return ratio(d, time.Millisecond) }

func spell(d time.Duration) string {
	switch {
	case d == 0:
		return "n/a"
	case d < 100*time.Millisecond:
		return fmt.Sprintf("%.1f ms", milliseconds(d))
	case d < time.Second:
		return fmt.Sprintf("%.0f ms", milliseconds(d))
	}
	return fmt.Sprintf("%.2f s", d.Seconds())
}

func (s *section) markdown() string {
	parts := []string{table(s.header, s.rows)}
	if len(s.targets) > 0 {
		parts = append(parts, table([]string{"", "Target", "Measured", ""}, s.targets))
	}
	note := fmt.Sprintf("Runs of each: %d.", s.rounds)
	if s.incomplete {
		note += " The measurement did not finish."
	}
	return strings.Join(append(parts, note+"\n"), "\n")
}

func table(header []string, rows [][]string) string {
	line := func(cells []string) string { return "| " + strings.Join(cells, " | ") + " |\n" }
	var text strings.Builder
	text.WriteString(line(header) + strings.Repeat("|---", len(header)) + "|\n")
	for _, row := range rows {
		text.WriteString(line(row))
	}
	return text.String()
}

// publish prints a section and, if a page is named, puts it between its marks there.
func publish(page, name, text string) error {
	fmt.Printf("## %s\n\n%s\n", name, text)
	if page == "" {
		return nil
	}
	old, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	updated, err := splice(string(old), name, text)
	if err != nil {
		return fmt.Errorf("%s: %w", page, err)
	}
	return os.WriteFile(page, []byte(updated), 0o644)
}

func splice(page, name, text string) (string, error) {
	begin, end := "<!-- bench:"+name+" -->", "<!-- /bench:"+name+" -->"
	before, rest, _ := strings.Cut(page, begin)
	_, after, found := strings.Cut(rest, end)
	if !found {
		return "", fmt.Errorf("no place for the table: add %s and %s", begin, end)
	}
	return before + begin + "\n\n" + text + "\n" + end + after, nil
}
