package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
	"time"

	"github.com/spf13/pflag"

	"github.com/cuebox/cuebox/cmd/internal/report"
	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/spec"
)

func logsCommand() command {
	return command{
		name: "logs", group: groupKeep, operands: "[ID] [SERVICE]...", most: -1,
		summary: "Print the output of a sandbox's services and processes",
		details: "Several are interleaved by time. A step's name gives that step's output. Only containers' lines have\n" +
			"times: those of processes and steps come first, and --since leaves none of them out.\n" +
			"Without an ID it takes this folder's sandbox, or else the last that it had. The logs of a destroyed\n" +
			"sandbox stay until `cuebox gc` finds them old.",
		examples: []string{"cuebox logs --since 5m -t", "cuebox logs -f --tail 20 db", "cuebox logs 3f2a"},
		declare: func(flags *pflag.FlagSet) action {
			var logs engine.Logs
			flags.BoolVarP(&logs.Follow, "follow", "f", false, "go on with new output")
			flags.StringArrayVarP(&logs.Names, "service", "s", nil, "another way to give a `SERVICE`")
			tail := flags.UintP("tail", "n", 0, "begin with only the last `N` lines of each")
			since := flags.String("since", "", "leave out what is older than `TIME`: a duration such as 5m, or a date and time")
			flags.BoolVarP(&logs.Timestamps, "timestamps", "t", false, "put its time, in UTC, before each line")
			return onEngine(func(ctx context.Context, a *app, e *engine.Engine, in input) (err error) {
				if flags.Changed("tail") {
					logs.Tail = new(int(min(*tail, math.MaxInt32)))
				}
				if logs.Since, err = parseSince(*since); err != nil {
					return err
				}
				id, names, err := sandboxAndNames(e, in.operands)
				if err != nil {
					return err
				}
				logs.Names = append(logs.Names, names...)
				logs.Interleave = len(logs.Names) != 1
				var screen sync.Mutex
				logs.Open = func(name string) io.WriteCloser {
					if !logs.Interleave {
						return report.CleanWriter(a.safe(a.Stdout))
					}
					lines := &prefixer{to: a.safe(a.Stdout), turn: &screen, prefix: name + " | "}
					return closers{report.CleanWriter(lines), lines}
				}
				return e.Logs(ctx, id, logs)
			})
		},
	}
}

// parseSince takes a time without a zone for a local one.
func parseSince(text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if ago, err := spec.ParseDuration(text); err == nil {
		return time.Now().Add(-ago), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateTime, time.DateOnly} {
		if at, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return at, nil
		}
	}
	return time.Time{}, usagef("--since takes a duration such as 5m, or a time such as 2026-03-01T14:30:00Z, not %q", text)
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
