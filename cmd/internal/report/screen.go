package report

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
)

const (
	// maxPending is how many bytes may wait for the next redraw.
	maxPending = 64 << 10

	eraseRight = "\x1b[K"
	eraseBelow = "\x1b[J"
	// eraseFrame erases from the cursor down, in two parts: done at once from the
	// top row it clears the screen, which tmux and others copy to their scrollback.
	eraseFrame = eraseRight + "\x1b[B" + eraseBelow + "\x1b[A"
)

// screen is the one way out of a Terminal: lines that stay, and below them a frame that is redrawn.
// It leaves the terminal's modes and cursor alone, so a killed cuebox has nothing to restore.
type screen struct {
	to           io.Writer
	live, github bool
	size         func() (columns, rows int)

	pending   bytes.Buffer
	frame     []string
	openGroup string
	used      bool // whether any line was printed
}

func (s *screen) print(lines ...string) {
	for _, line := range lines {
		if s.github {
			line = defuse(line)
		}
		s.pending.WriteString(line)
		if s.live {
			s.pending.WriteByte('\r') // Watch mode reads keys, and a raw terminal does not add this.
		}
		s.pending.WriteByte('\n')
		s.used = true
	}
}

// command prints a workflow command for GitHub Actions.
func (s *screen) command(line string) {
	s.pending.WriteString(line + "\n")
}

// group puts the lines that follow in a log group on GitHub Actions, or in none if name is empty.
func (s *screen) group(name string) {
	if !s.github || name == s.openGroup {
		return
	}
	if s.openGroup != "" {
		s.command("::endgroup::")
	}
	if name != "" {
		s.command("::group::" + escapeData(name))
	}
	s.openGroup = name
}

func (s *screen) full() bool { return s.pending.Len() >= maxPending }

// flush ignores errors: a closed pipe must not keep a run from its teardown.
func (s *screen) flush() {
	if s.pending.Len() > 0 {
		_, _ = s.to.Write(s.pending.Bytes())
		s.pending.Reset()
	}
}

// redraw replaces the frame with the pending lines and a new frame, in one write.
func (s *screen) redraw(render func(rows int) []string) {
	columns, rows := s.size()
	if columns <= 0 || rows <= 0 {
		columns, rows = 80, 24
	}
	frame := render(rows - 1) // The cursor needs a row.
	for i, line := range frame {
		frame[i] = truncate(strings.ReplaceAll(line, "\t", "    "), columns-1)
	}
	if s.pending.Len() == 0 && slices.Equal(frame, s.frame) {
		return
	}
	var out bytes.Buffer
	if height := s.height(columns); height > 0 {
		fmt.Fprintf(&out, "\r\x1b[%dA", height)
		if s.pending.Len() > 0 || len(frame) == 0 {
			out.WriteString(eraseFrame)
		}
	}
	_, _ = s.pending.WriteTo(&out)
	for _, line := range frame { // Writing over the old lines does not flicker as erasing them first would.
		out.WriteString(line + eraseRight + "\r\n")
	}
	if len(frame) > 0 {
		out.WriteString(eraseBelow)
	}
	s.frame = frame
	_, _ = out.WriteTo(s.to)
}

// height counts the rows that the frame takes up. Its lines wrap if the window has shrunk.
func (s *screen) height(columns int) int {
	rows := 0
	for _, line := range s.frame {
		rows += 1 + max(widthOf(line)-1, 0)/columns
	}
	return rows
}
