package workspace

import (
	"bufio"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/workspace/textdiff"
)

// WritePatch writes the changes as a patch that `git apply` takes.
// It reads the workspace, so it must come before Release.
func (c *Changes) WritePatch(w io.Writer) error {
	out := bufio.NewWriter(w) // It remembers a failed write until Flush.
	for _, d := range c.deltas {
		d.from, d.to = c.prefix+d.from, c.prefix+d.to
		sections := []delta{d}
		if d.before != nil && d.after != nil && d.before.isLink() != d.after.isLink() {
			sections = []delta{{d.from, d.to, d.before, nil}, {d.from, d.to, nil, d.after}}
		}
		for _, section := range sections {
			if err := section.write(out); err != nil {
				return err
			}
		}
	}
	return out.Flush()
}

func (d delta) write(out *bufio.Writer) error {
	from, to := quotePath("a/"+d.from), quotePath("b/"+d.to)
	oldMode, newMode := d.before.gitMode(), d.after.gitMode()
	fmt.Fprintf(out, "diff --git %s %s\n", from, to)
	var steadyMode Mode
	switch {
	case d.before == nil:
		from = "/dev/null"
		fmt.Fprintf(out, "new file mode %s\n", newMode)
	case d.after == nil:
		to = "/dev/null"
		fmt.Fprintf(out, "deleted file mode %s\n", oldMode)
	case oldMode != newMode:
		fmt.Fprintf(out, "old mode %s\nnew mode %s\n", oldMode, newMode)
	default:
		steadyMode = " " + newMode
	}
	if d.from != d.to {
		fmt.Fprintf(out, "rename from %s\nrename to %s\n", quotePath(d.from), quotePath(d.to))
	}
	if objectName(d.before) == objectName(d.after) {
		return nil
	}
	fmt.Fprintf(out, "index %s..%s%s\n", objectName(d.before), objectName(d.after), steadyMode)
	if d.binary() {
		fmt.Fprintln(out, "GIT binary patch")
		return errors.Join(writeLiteral(out, d.after), writeLiteral(out, d.before))
	}
	before, after, err := d.texts()
	if err == nil && before != after {
		fmt.Fprintf(out, "--- %s\n+++ %s\n", from, to)
		textdiff.WriteUnified(out, before, after)
	}
	return err
}

func objectName(v *version) string {
	if v == nil {
		return strings.Repeat("0", 40)
	}
	return v.Digest
}

// quotePath quotes, in the manner of C, a name that holds anything but plain ASCII.
func quotePath(name string) string {
	var quoted strings.Builder
	for _, b := range []byte(name) {
		switch {
		case b == '"' || b == '\\':
			quoted.Write([]byte{'\\', b})
		case b < ' ' || b > '~':
			fmt.Fprintf(&quoted, `\%03o`, b)
		default:
			quoted.WriteByte(b)
		}
	}
	if quoted.Len() == len(name) && !strings.Contains(name, " ") {
		return name
	}
	return `"` + quoted.String() + `"`
}

// writeLiteral writes one side of a binary patch: the whole content, deflated, in git's base 85.
func writeLiteral(out io.Writer, v *version) error {
	if v == nil {
		v = &version{}
	}
	fmt.Fprintf(out, "literal %d\n", v.Size)
	lines := &base85Lines{out: out}
	deflater := zlib.NewWriter(lines)
	err := errors.Join(v.copyTo(deflater), deflater.Close(), lines.flush())
	fmt.Fprintln(out)
	return err
}

type base85Lines struct {
	out     io.Writer
	pending []byte
}

const (
	base85Digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
	// A line starts with a letter, A to z, that counts its bytes.
	lineLengths = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
)

func (l *base85Lines) Write(data []byte) (int, error) {
	for i, b := range data {
		if l.pending = append(l.pending, b); len(l.pending) == len(lineLengths) {
			if err := l.flush(); err != nil {
				return i, err
			}
		}
	}
	return len(data), nil
}

func (l *base85Lines) flush() error {
	if len(l.pending) == 0 {
		return nil
	}
	line := []byte{lineLengths[len(l.pending)-1]}
	l.pending = append(l.pending, 0, 0, 0) // These fill up the last word.
	for rest := l.pending; len(rest) >= 4; rest = rest[4:] {
		word := binary.BigEndian.Uint32(rest)
		for unit := uint32(85 * 85 * 85 * 85); unit > 0; unit /= 85 {
			line = append(line, base85Digits[word/unit%85])
		}
	}
	l.pending = l.pending[:0]
	_, err := l.out.Write(append(line, '\n'))
	return err
}
