package report

import (
	"bytes"
	"unicode"
	"unicode/utf8"
)

const (
	// maxLine is the length in bytes at which a line is cut into pieces.
	maxLine = 8 << 10
	// maxParameters bounds the parameters of a colour sequence.
	maxParameters = 64

	escape = '\x1b'
	bell   = '\a'
	reset  = "\x1b[0m"
)

type scanState int

const (
	inText     scanState = iota
	inEscape             // after ESC
	inSequence           // after ESC [
	inString             // in a title, link or the like, which runs to BEL or ESC \
)

// lineScanner turns any bytes, cut anywhere, into lines that are only text, in bounded memory.
type lineScanner struct {
	// color keeps colour sequences. They never outlast their line.
	color bool
	// emit receives each line, valid during the call; ended says that a newline followed it.
	emit func(line []byte, ended bool)

	state      scanState
	line       []byte
	partial    []byte // the start of a character
	parameters []byte
	returned   bool // after a carriage return: more text replaces the line
	colored    bool
}

func (s *lineScanner) scan(data []byte) {
	if len(s.partial) > 0 {
		data, s.partial = append(s.partial, data...), nil
	}
	for len(data) > 0 {
		n := 0
		for s.state == inText && n < min(len(data), maxLine-len(s.line)) && ' ' <= data[n] && data[n] <= '~' {
			n++
		}
		if n > 0 {
			s.add(data[:n]...)
			data = data[n:]
			continue
		}
		if !utf8.FullRune(data) {
			s.partial = bytes.Clone(data)
			return
		}
		r, size := utf8.DecodeRune(data)
		s.take(r)
		data = data[size:]
	}
}

// flush emits a last line that has no newline.
func (s *lineScanner) flush() {
	if len(s.partial) > 0 {
		s.partial = nil
		s.take(utf8.RuneError)
	}
	if len(s.line) > 0 {
		s.endLine(false)
	}
	s.state, s.returned = inText, false
}

// unfinished returns the line so far.
func (s *lineScanner) unfinished() string {
	if s.colored {
		return string(s.line) + reset
	}
	return string(s.line)
}

func (s *lineScanner) take(r rune) {
	switch {
	case r == '\n': // This ends any sequence, so that a broken one cannot swallow the rest.
		s.state = inText
		s.endLine(true)
	case r == escape:
		s.state = inEscape
	case s.state != inText:
		s.takeEscaped(r)
	case r == '\r':
		s.returned = true
	case r == '\t' || !isControl(r):
		var encoded [utf8.UTFMax]byte
		s.add(utf8.AppendRune(encoded[:0], r)...)
	}
}

func (s *lineScanner) takeEscaped(r rune) {
	switch s.state {
	case inEscape:
		switch {
		case r == '[':
			s.state, s.parameters = inSequence, s.parameters[:0]
		case r == ']' || r == 'P' || r == 'X' || r == '^' || r == '_':
			s.state = inString
		case r < ' ' || r > '/':
			s.state = inText
		}
	case inSequence:
		if ' ' <= r && r <= '?' {
			s.parameters = append(s.parameters[:min(len(s.parameters), maxParameters)], byte(r))
			return
		}
		s.state = inText
		if r == 'm' && s.color && !s.returned && isColor(s.parameters) {
			s.add([]byte("\x1b[" + string(s.parameters) + "m")...)
			s.colored = true
		}
	default:
		if r == bell {
			s.state = inText
		}
	}
}

func (s *lineScanner) add(text ...byte) {
	if s.returned {
		s.line, s.returned, s.colored = s.line[:0], false, false
	}
	if len(s.line)+len(text) > maxLine {
		s.endLine(false)
	}
	s.line = append(s.line, text...)
}

func (s *lineScanner) endLine(ended bool) {
	if s.colored {
		s.line = append(s.line, reset...)
	}
	s.emit(s.line, ended)
	s.line, s.returned, s.colored = s.line[:0], false, false
}

func isColor(parameters []byte) bool {
	return len(parameters) <= maxParameters && len(bytes.Trim(parameters, "0123456789;:")) == 0
}

// isControl also counts what reorders or breaks a line, and what XML cannot hold.
func isControl(r rune) bool {
	return unicode.IsControl(r) || r >= '\u2028' && r <= '\u202e' || r >= '\u2066' && r <= '\u2069' || r == 0xfffe || r == 0xffff
}
