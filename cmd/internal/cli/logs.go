package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/spf13/pflag"

	"github.com/cuebox/cuebox/cmd/internal/report"
	"github.com/cuebox/cuebox/engine"
)

func logsCommand() command {
	return command{
		name: "logs", group: groupKeep, operands: "ID [SERVICE]...", least: 1, most: -1,
		summary:  "Print the output of a sandbox's services and processes",
		details:  "A step's name gives that step's output. The logs of a destroyed sandbox stay until\n`cuebox gc` finds them old.",
		examples: []string{"cuebox logs 3f2a", "cuebox logs -f 3f2a db"},
		declare: func(flags *pflag.FlagSet) action {
			follow := flags.BoolP("follow", "f", false, "go on with new output")
			services := flags.StringArrayP("service", "s", nil, "another way to give a `SERVICE`")
			return onEngine(func(ctx context.Context, a *app, e *engine.Engine, in input) error {
				names := append(*services, in.operands[1:]...)
				var screen sync.Mutex
				return e.Logs(ctx, in.operands[0], engine.Logs{Names: names, Follow: *follow, Open: func(name string) io.WriteCloser {
					if len(names) == 1 {
						return report.CleanWriter(a.safe(a.Stdout))
					}
					lines := &prefixer{to: a.safe(a.Stdout), turn: &screen, prefix: name + " | "}
					return closers{report.CleanWriter(lines), lines}
				}})
			})
		},
	}
}

// closers is a writer that closes the one behind it too.
type closers struct {
	io.WriteCloser
	behind io.Closer
}

func (c closers) Close() error { return errors.Join(c.WriteCloser.Close(), c.behind.Close()) }

// prefixer writes whole lines, each behind a prefix, to a writer that it shares.
type prefixer struct {
	to     io.Writer
	turn   *sync.Mutex
	prefix string
	line   []byte
}

func (p *prefixer) Write(data []byte) (int, error) {
	const longest = 64 << 10
	for piece := range bytes.Lines(data) {
		p.line = append(p.line, piece...)
		if bytes.HasSuffix(piece, []byte("\n")) || len(p.line) > longest {
			if err := p.flush(); err != nil {
				return 0, err
			}
		}
	}
	return len(data), nil
}

func (p *prefixer) Close() error { return p.flush() }

func (p *prefixer) flush() error {
	if len(p.line) == 0 {
		return nil
	}
	p.turn.Lock()
	defer p.turn.Unlock()
	_, err := fmt.Fprintf(p.to, "%s%s\n", p.prefix, bytes.TrimSuffix(p.line, []byte("\n")))
	p.line = p.line[:0]
	return err
}
