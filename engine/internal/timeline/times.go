// Package timeline tells when each line of a log was printed, and merges logs by that.
package timeline

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"
)

// Copy writes a log to w and, with follow, all that is yet to come. If it knows
// when a piece was printed it first tells at, which may be nil.
type Copy func(ctx context.Context, w io.Writer, follow bool, at func(time.Time)) error

// longestStamp is that of a time in RFC 3339 with nanoseconds and a zone.
const longestStamp = len("2006-01-02T15:04:05.999999999+07:00")

// Unstamper takes the time and the space off the start of each line. Close writes what it has held back.
type Unstamper struct {
	To io.Writer
	At func(time.Time)

	midLine bool
	stamp   []byte
}

func (u *Unstamper) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		if !u.midLine {
			piece = append(u.stamp, piece...)
			text, rest, found := bytes.Cut(piece, []byte(" "))
			if !found && len(piece) <= longestStamp && piece[len(piece)-1] != '\n' {
				u.stamp = piece
				continue
			}
			if at, err := time.Parse(time.RFC3339Nano, string(text[:min(len(text), longestStamp+1)])); err == nil {
				u.At(at)
				piece = rest
			}
			u.stamp = nil
		}
		u.midLine = !bytes.HasSuffix(piece, []byte("\n"))
		if _, err := u.To.Write(piece); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// Close implements [io.Closer].
func (u *Unstamper) Close() error {
	_, err := u.To.Write(u.stamp)
	return err
}

// A file of times has this line, and then lines with an offset into the log and a time in Unix milliseconds.
const timesHeader = "cuebox times 1\n"

// Save writes a log so far to one writer, and its times to another.
func Save(ctx context.Context, from Copy, log, times io.Writer) error {
	text, marks := &countingWriter{to: bufio.NewWriter(log)}, bufio.NewWriter(times)
	_, _ = marks.WriteString(timesHeader) // Flush reports
	var last int64
	err := from(ctx, text, false, func(at time.Time) {
		if at.UnixMilli() != last {
			last = at.UnixMilli()
			fmt.Fprintln(marks, text.written, last)
		}
	})
	return errors.Join(err, text.to.Flush(), marks.Flush())
}

type countingWriter struct {
	to      *bufio.Writer
	written int64
}

func (w *countingWriter) Write(p []byte) (int, error) {
	w.written += int64(len(p))
	return w.to.Write(p)
}

// Saved reads the files that [Save] wrote. A log whose times are missing, or of another format, has none.
func Saved(log, times string) Copy {
	return func(_ context.Context, w io.Writer, _ bool, at func(time.Time)) error {
		file, err := os.Open(log)
		if err != nil {
			return err
		}
		defer file.Close()
		text := bufio.NewReader(file)
		if marks, err := os.Open(times); err == nil {
			defer marks.Close()
			if err := replay(text, bufio.NewReader(marks), w, at); err != nil {
				return err
			}
		}
		_, err = text.WriteTo(w)
		return err
	}
}

// replay copies text up to its last mark.
func replay(text io.Reader, marks *bufio.Reader, w io.Writer, at func(time.Time)) error {
	if header, _ := marks.ReadString('\n'); header != timesHeader || at == nil {
		return nil
	}
	buffer := make([]byte, 32<<10)
	for copied := int64(0); ; {
		var offset, milliseconds int64
		if n, _ := fmt.Fscanln(marks, &offset, &milliseconds); n < 2 {
			return nil
		}
		n, err := io.CopyBuffer(w, io.LimitReader(text, offset-copied), buffer)
		if err != nil {
			return err
		}
		copied += n
		at(time.UnixMilli(milliseconds))
	}
}
