package mask

import (
	"bytes"
	"io"
	"slices"
)

const (
	// wrapWidth is the narrowest that base64 is wrapped: 64 by OpenSSL, 76 by coreutils and MIME.
	wrapWidth = 64
	// lookBehind is how much it takes to tell whether a line break is such a wrap.
	lookBehind = wrapWidth + len("\r")
	// maxColor is the length of the longest colour sequence, and maxSkipped bounds how many are held back.
	maxColor   = 48
	maxSkipped = 1 << 16
)

type span struct {
	start, end int
	wide       bool
}

// writer hides every byte that is part of any match, so overlapping secrets
// leave nothing of each other. Line breaks stay. All offsets are into window.
type writer struct {
	forms *automaton
	to    io.Writer
	state state

	window   []byte // a little that was written already, then what is held back
	written  int
	searched int
	hidden   []span // in order and apart
	skipped  []int  // bytes that the search stepped over: wraps of base64, and colours
	hiding   bool   // whether the last thing written was the replacement
	out      []byte
}

func (w *writer) Write(p []byte) (int, error) {
	w.window = append(w.window, p...)
	w.search(false)
	if err := w.release(w.startOf(w.searched, w.forms.nodes[w.state].open)); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (w *writer) Close() error {
	w.search(true)
	w.state = root
	return w.release(len(w.window))
}

// search goes on to the end of the window or, unless that is the end of all, to a colour sequence that is cut short.
func (w *writer) search(final bool) {
	forms, at, window, i := w.forms, w.state, w.window, w.searched
	for ; i < len(window); i++ {
		c := window[i]
		if at == root && i+1 < len(window) && !forms.pairs[c][window[i+1]] {
			continue
		}
		next := forms.step(at, c)
		if c < ' ' && at != root && len(w.skipped) < maxSkipped {
			n, cut := interruption(window, i, next != root)
			if cut && !final {
				break
			}
			if n > 0 {
				for j := range n {
					w.skipped = append(w.skipped, i+j)
				}
				i += n - 1
				continue
			}
		}
		at = next
		if length := forms.nodes[at].matched; length > 0 {
			w.hide(span{w.startOf(i+1, length), i + 1, forms.nodes[at].wide})
		}
	}
	w.state, w.searched = at, i
}

// interruption measures what may stand at i in the middle of a secret: a wrap of base64, or
// a colour, as when grep marks a part. literal says that the byte there may be the secret's own.
func interruption(window []byte, i int, literal bool) (n int, cut bool) {
	if c := window[i]; isLineBreak(c) && isWrap(window[:i], c) {
		return 1, false
	}
	if window[i] != '\x1b' || literal {
		return 0, false
	}
	sequence := window[i:min(i+maxColor, len(window))]
	parameters, ok := bytes.CutPrefix(sequence, []byte("\x1b["))
	if !ok {
		return 0, len(sequence) == 1
	}
	switch rest := bytes.TrimLeft(parameters, "0123456789;:"); {
	case len(rest) == 0:
		return 0, len(sequence) < maxColor
	case rest[0] == 'm' || rest[0] == 'K':
		return len(sequence) - len(rest) + 1, false
	default:
		return 0, false
	}
}

// startOf returns where the last length searched bytes before end begin.
func (w *writer) startOf(end int, length int32) int {
	start := end - int(length)
	for i := len(w.skipped) - 1; i >= 0 && w.skipped[i] >= start; i-- {
		start--
	}
	return start
}

func (w *writer) hide(s span) {
	for n := len(w.hidden); n > 0 && w.hidden[n-1].end >= s.start; n-- {
		s.start, s.wide = min(s.start, w.hidden[n-1].start), s.wide || w.hidden[n-1].wide
		w.hidden = w.hidden[:n-1]
	}
	w.hidden = append(w.hidden, s)
}

// release writes the window up to end.
func (w *writer) release(end int) error {
	w.out = w.out[:0]
	for _, s := range w.hidden {
		w.show(min(s.start, end))
		w.replace(min(s.end, end), s.wide)
	}
	w.show(end)
	w.slide()
	if len(w.out) == 0 {
		return nil
	}
	_, err := w.to.Write(w.out)
	return err
}

func (w *writer) show(end int) {
	if end > w.written {
		w.out = append(w.out, w.window[w.written:end]...)
		w.written, w.hiding = end, false
	}
}

// replace keeps the length and the zero bytes of UTF-16, so that the text around it still decodes.
func (w *writer) replace(end int, wide bool) {
	for ; w.written < end; w.written++ {
		switch c := w.window[w.written]; {
		case isLineBreak(c), wide && c == 0:
			w.out, w.hiding = append(w.out, c), false
		case wide:
			w.out = append(w.out, replacement[0])
		case !w.hiding:
			w.out, w.hiding = append(w.out, replacement...), true
		}
	}
}

// slide forgets what is no longer needed.
func (w *writer) slide() {
	w.hidden = slices.DeleteFunc(w.hidden, func(s span) bool { return s.end <= w.written })
	w.skipped = slices.DeleteFunc(w.skipped, func(i int) bool { return i < w.written })
	by := max(w.written-lookBehind, 0)
	w.window = w.window[:copy(w.window, w.window[by:])]
	w.written, w.searched = w.written-by, w.searched-by
	for i, s := range w.hidden {
		w.hidden[i] = span{s.start - by, s.end - by, s.wide}
	}
	for i := range w.skipped {
		w.skipped[i] -= by
	}
}

func isLineBreak(c byte) bool { return c == '\n' || c == '\r' }

// isWrap reports whether the line break c ends a full line of base64.
func isWrap(before []byte, c byte) bool {
	if c == '\n' {
		before = bytes.TrimSuffix(before, []byte("\r"))
	}
	return len(before) >= wrapWidth && !slices.ContainsFunc(before[len(before)-wrapWidth:], func(c byte) bool {
		return !isAlphanumeric(c) && c != '+' && c != '/' && c != '-' && c != '_'
	})
}
