package report

import (
	"strings"

	"github.com/clipperhouse/displaywidth"

	"github.com/cuebox/cuebox/engine/event"
)

// A style holds SGR parameters. Only the basic colours are used, so the user's theme decides how they look.
type style string

const (
	bold   style = "1"
	faint  style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
	cyan   style = "36"
)

// palette is whether styles are applied.
type palette bool

func (p palette) paint(s style, text string) string {
	if !p || text == "" {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + reset
}

func (p palette) mark(status event.Status) string {
	switch status {
	case event.StatusPassed:
		return p.paint(green, "✓")
	case event.StatusFailed:
		return p.paint(red, "✗")
	case event.StatusCancelled:
		return p.paint(yellow, "⊘")
	default:
		return p.paint(faint, "-")
	}
}

func (p palette) verdict(v event.Verdict, text string) string {
	switch v {
	case event.Passed:
		return p.paint(bold+";"+green, "✓ "+text)
	case event.Cancelled:
		return p.paint(bold+";"+yellow, "⊘ "+text)
	default:
		return p.paint(bold+";"+red, "✗ "+text)
	}
}

// quote sets a line of a program's output apart from cuebox's own words.
func (p palette) quote(line string) string {
	return p.paint(faint, "│") + " " + line
}

// widthOf counts the columns that text takes up. Colours take none.
func widthOf(text string) int {
	return displaywidth.Options{ControlSequences: true}.String(text)
}

// truncate keeps the colour sequences of the part that it cuts off, so a colour still ends.
func truncate(text string, width int) string {
	return displaywidth.Options{ControlSequences: true}.TruncateString(text, width, "…")
}

func padRight(text string, width int) string {
	return text + strings.Repeat(" ", max(width-widthOf(text), 0))
}

// hang puts head before the first line and indents the others to match.
func hang(head string, lines []string) []string {
	hung := make([]string, len(lines))
	for i, line := range lines {
		hung[i] = head + line
		head = padRight("", widthOf(head))
	}
	return hung
}
