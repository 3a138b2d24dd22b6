package report

import (
	"io"
	"strings"
)

// Clean makes untrusted text safe to print. It removes escape sequences and
// control characters other than newline and tab, replaces bytes that are not
// UTF-8, and keeps the last state of a line that carriage returns redrew.
func Clean(s string) string {
	if !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' }) {
		return s
	}
	var clean strings.Builder
	w := CleanWriter(&clean)
	_, _ = io.WriteString(w, s) // A Builder does not fail.
	_ = w.Close()
	return clean.String()
}

// CleanWriter is Clean for a stream. It writes whole lines, or pieces of very
// long ones; Close writes the rest and leaves w open.
func CleanWriter(w io.Writer) io.WriteCloser {
	c := &cleanWriter{to: w}
	c.lines.emit = func(line []byte, ended bool) {
		c.out = append(c.out, line...)
		if ended {
			c.out = append(c.out, '\n')
		}
	}
	return c
}

type cleanWriter struct {
	to    io.Writer
	lines lineScanner
	out   []byte
}

func (c *cleanWriter) Write(p []byte) (int, error) {
	c.lines.scan(p)
	if err := c.drain(); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (c *cleanWriter) Close() error {
	c.lines.flush()
	return c.drain()
}

func (c *cleanWriter) drain() error {
	if len(c.out) == 0 {
		return nil
	}
	_, err := c.to.Write(c.out)
	c.out = c.out[:0]
	return err
}

// cleanLine is Clean for a place that has room for one line.
func cleanLine(s string) string {
	return strings.Join(strings.Fields(Clean(s)), " ")
}

// cleanLines is Clean, split into lines.
func cleanLines(s string) []string {
	clean := strings.Trim(Clean(s), "\n")
	if clean == "" {
		return nil
	}
	return strings.Split(clean, "\n")
}
