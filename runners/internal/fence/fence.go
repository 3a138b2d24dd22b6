// Package fence finds the end of a command's output in a stream that stays open.
//
// A pipe reaches EOF only when its last writer is gone, and that may be a child which the
// command left in the background. So whoever sees the command exit writes a mark into the
// pipe: all that the command wrote lies before it.
package fence

import (
	"bufio"
	"bytes"
	"io"
	"reflect"
)

// Mark returns the mark for a random token. Its first byte occurs in no UTF-8 text,
// so text is never held back as the possible start of a mark.
func Mark(token string) []byte { return []byte("\xff" + token) }

// Copy copies src to dst up to mark, which it consumes. Without a mark it returns the error
// that ended src. It reads on when dst fails, so that the command is never blocked.
func Copy(dst io.Writer, src *bufio.Reader, mark []byte) error {
	held := 0
	for {
		_, err := src.Peek(held + 1)
		data, _ := src.Peek(src.Buffered())
		before, _, found := bytes.Cut(data, mark)
		held = 0
		if !found && err == nil {
			held = overlap(data, mark)
		}
		if before = before[:len(before)-held]; len(before) > 0 {
			_, _ = dst.Write(before)
			_, _ = src.Discard(len(before))
		}
		if found {
			_, err = src.Discard(len(mark))
		}
		if found || err != nil {
			return err
		}
	}
}

// overlap returns the length of the longest end of data that is a start of mark.
func overlap(data, mark []byte) int {
	n := min(len(data), len(mark)-1)
	for !bytes.HasSuffix(data, mark[:n]) {
		n--
	}
	return n
}

// SameWriter reports whether a and b are one writer, and so should share one pipe to keep their order.
func SameWriter(a, b io.Writer) bool {
	return a != nil && reflect.ValueOf(a).Comparable() && a == b
}
