package posix

import (
	"bufio"
	"bytes"
	"io"
	"strconv"
	"strings"

	"github.com/cuebox/cuebox/runners/internal/fence"
)

// What follows a shell's token in a mark.
const (
	beginMark = "<"
	endMark   = ">"
)

// output is the stdout or the stderr of a [shell]. Between two scripts it reads on by itself,
// so a child in the background neither dies of SIGPIPE nor holds the other stream up.
type output struct {
	reader *bufio.Reader
	token  string

	// skipped is closed when a script has begun, or when err has ended the stream.
	skipped chan struct{}
	err     error
	// before is what came before that.
	before excerpt
}

func newOutput(stream io.Reader, token string) *output {
	o := &output{reader: bufio.NewReaderSize(stream, 32<<10), token: token}
	o.skipToScript()
	return o
}

func (o *output) skipToScript() {
	o.skipped, o.before = make(chan struct{}), nil
	go func() {
		o.err = fence.Copy(&o.before, o.reader, fence.Mark(o.token+beginMark))
		close(o.skipped)
	}()
}

// Read is for a script that has no end mark.
func (o *output) Read(p []byte) (int, error) {
	if <-o.skipped; o.err != nil {
		return 0, o.err
	}
	return o.reader.Read(p)
}

// copyScript passes on what a script writes and, if status is not nil, reads the line that follows its end.
// A nil output has nothing to pass on.
func (o *output) copyScript(dst io.Writer, status *int) error {
	if o == nil {
		return nil
	}
	if <-o.skipped; o.err != nil {
		return o.err
	}
	if err := fence.Copy(dst, o.reader, fence.Mark(o.token+endMark)); err != nil {
		return err
	}
	if status != nil {
		line, err := o.reader.ReadString('\n')
		if err != nil {
			return err
		}
		if *status, err = strconv.Atoi(strings.TrimSpace(line)); err != nil {
			return err
		}
	}
	o.skipToScript()
	return nil
}

// excerpt keeps the end of what is written to it.
type excerpt []byte

func (e *excerpt) Write(p []byte) (int, error) {
	const limit = 4 << 10
	if *e = append(*e, p...); len(*e) > limit {
		*e = bytes.Clone((*e)[len(*e)-limit:])
	}
	return len(p), nil
}
