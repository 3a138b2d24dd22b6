package textdiff

import (
	"bufio"
	"fmt"
	"strings"
)

const contextLines = 3

// WriteUnified writes the body of a unified diff: everything from the first @@ line on.
// go-udiff's own writer splits the whole text into lines, and counts them again for each hunk.
func WriteUnified(out *bufio.Writer, a, b string) {
	var done Hunk
	var lineA, lineB int // the lines up to the end of done
	for hunks := Diff(a, b); len(hunks) > 0; {
		n := 1
		for n < len(hunks) && CountLines(a[hunks[n-1].A1:hunks[n].A0]) <= 2*contextLines {
			n++
		}
		section := withContext(a, Hunk{hunks[0].A0, hunks[n-1].A1, hunks[0].B0, hunks[n-1].B1})
		skipped := CountLines(a[done.A1:section.A0])
		fromA, fromB := lineA+skipped, lineB+skipped
		lineA, lineB = fromA+CountLines(a[section.A0:section.A1]), fromB+CountLines(b[section.B0:section.B1])
		fmt.Fprintf(out, "@@ -%s +%s @@\n", span(fromA, lineA), span(fromB, lineB))
		next := section.A0
		for _, h := range hunks[:n] {
			writeLines(out, ' ', a[next:h.A0])
			writeLines(out, '-', a[h.A0:h.A1])
			writeLines(out, '+', b[h.B0:h.B1])
			next = h.A1
		}
		writeLines(out, ' ', a[next:section.A1])
		done, hunks = section, hunks[n:]
	}
}

// withContext widens a hunk by the unchanged lines around it.
func withContext(a string, h Hunk) Hunk {
	for range contextLines {
		before, after := len(lastLine(a[:h.A0])), len(firstLine(a[h.A1:]))
		h = Hunk{h.A0 - before, h.A1 + after, h.B0 - before, h.B1 + after}
	}
	return h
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

// writeLines leaves a failed write for out to report when it is flushed.
func writeLines(out *bufio.Writer, mark byte, text string) {
	for line := range strings.Lines(text) {
		_ = out.WriteByte(mark)
		_, _ = out.WriteString(line)
		if !strings.HasSuffix(line, "\n") {
			_, _ = out.WriteString("\n\\ No newline at end of file\n")
		}
	}
}
