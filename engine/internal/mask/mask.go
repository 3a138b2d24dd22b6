// Package mask hides secrets in text, in the forms in which programs tend to print them.
package mask

import (
	"io"
	"strings"
)

// replacement stands for each run of hidden bytes.
const replacement = "***"

// Masker replaces secrets with "***". It is safe for concurrent use.
type Masker struct {
	forms *automaton // nil if there is nothing to hide
}

// New returns a Masker for the secrets: as they are, line by line, cut short, in
// base64, URL and JSON encoding, and in UTF-16. A secret that is only white space is ignored.
func New(secrets []string) *Masker {
	var all []form
	for _, secret := range secrets {
		all = append(all, forms(secret)...)
	}
	if len(all) == 0 {
		return &Masker{}
	}
	return &Masker{forms: newAutomaton(all)}
}

// String returns s with its secrets hidden.
func (m *Masker) String(s string) string {
	if m.forms == nil {
		return s
	}
	var masked strings.Builder
	w := m.Writer(&masked)
	_, _ = io.WriteString(w, s) // A Builder does not fail.
	_ = w.Close()
	return masked.String()
}

// Writer returns a writer that hides secrets on their way to w, however writes
// cut them. It holds back only what could begin a secret; Close writes that out
// and leaves w open. The writer is for one goroutine at a time.
func (m *Masker) Writer(w io.Writer) io.WriteCloser {
	if m.forms == nil {
		return passThrough{w}
	}
	return &writer{forms: m.forms, to: w}
}

type passThrough struct{ io.Writer }

func (passThrough) Close() error { return nil }
