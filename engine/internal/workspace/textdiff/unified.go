package textdiff

import (
	"fmt"
	"strings"
)

const contextLines = 3

// Unified returns the body of a unified diff: everything from the first @@ line on.
func Unified(a, b []string) string {
	var out strings.Builder
	for hunks := Diff(a, b); len(hunks) > 0; {
		n := 1
		for n < len(hunks) && hunks[n].A0-hunks[n-1].A1 <= 2*contextLines {
			n++
		}
		writeSection(&out, a, b, hunks[:n])
		hunks = hunks[n:]
	}
	return out.String()
}

func writeSection(out *strings.Builder, a, b []string, hunks []Hunk) {
	first, last := hunks[0], hunks[len(hunks)-1]
	before, after := min(contextLines, first.A0), min(contextLines, len(a)-last.A1)
	fmt.Fprintf(out, "@@ -%s +%s @@\n", span(first.A0-before, last.A1+after), span(first.B0-before, last.B1+after))
	next := first.A0 - before
	for _, h := range hunks {
		writeLines(out, ' ', a[next:h.A0])
		writeLines(out, '-', a[h.A0:h.A1])
		writeLines(out, '+', b[h.B0:h.B1])
		next = h.A1
	}
	writeLines(out, ' ', a[next:next+after])
}

func span(from, to int) string {
	switch to - from {
	case 0:
		return fmt.Sprintf("%d,0", from)
	case 1:
		return fmt.Sprint(to)
	}
	return fmt.Sprintf("%d,%d", from+1, to-from)
}

func writeLines(out *strings.Builder, mark byte, lines []string) {
	for _, text := range lines {
		out.WriteByte(mark)
		out.WriteString(text)
		if !strings.HasSuffix(text, "\n") {
			out.WriteString("\n\\ No newline at end of file\n")
		}
	}
}
