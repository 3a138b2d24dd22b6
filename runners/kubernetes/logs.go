package kubernetes

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net/url"
	"strconv"
	"time"

	"github.com/cuebox/cuebox/runners/kubernetes/internal/api"
)

// endMark is followed by the number of a run. service.sh writes it to both streams once that has ended.
const endMark = "\036cuebox-end "

// Logs writes all to stdout, since the cluster does not keep the streams apart.
func (i *instance) Logs(ctx context.Context, follow bool, stdout, _ io.Writer) error {
	return i.copyLog(ctx, follow, &logReader{to: stdout})
}

// timedLogs is a [runners.TimedLogger].
type timedLogs struct{ sandbox *sandbox }

func (t timedLogs) LogsWithTimes(ctx context.Context, container string, follow bool, stdout, _ io.Writer) error {
	return t.sandbox.instance(container).copyLog(ctx, follow, &logReader{to: stdout, timed: true})
}

func (i *instance) copyLog(ctx context.Context, follow bool, log *logReader) error {
	p, err := i.sandbox.pods.find(ctx, i.name)
	if err != nil {
		return err
	}
	_, now, err := i.query(ctx, "")
	if err != nil || now.StartedAt.IsZero() && !now.OOMKilled {
		return err
	}
	// The last lines of a run that has ended may still be on their way into the log.
	if follow = follow || !now.Running; p.alive.Err() != nil {
		follow = false
	}
	log.run = now.run
	for failures := 0; ; failures++ {
		before := log.last
		err := log.read(ctx, p, follow)
		if log.last.After(before) {
			failures = 0
		}
		switch _, broken := errors.AsType[brokenLogError](err); {
		case errors.Is(err, errOutOfMemory):
			follow = false
			continue
		case !broken:
			return err
		case failures > int(api.Patience/time.Second):
			return clusterError(runAgain, "the log of %s cannot be read: %v", p.Title, err)
		}
		if err := sleep(ctx, min(time.Duration(failures)*100*time.Millisecond, time.Second)); err != nil {
			return err
		}
	}
}

// brokenLogError is an answer that ended too early.
type brokenLogError struct{ error }

// logReader copies a container's log, over as many requests as it takes.
type logReader struct {
	to    io.Writer
	timed bool
	// run is the one whose end is awaited, and marks counts the streams that have shown it.
	run, marks int
	// unended is set if a run has ended in the middle of a line.
	unended bool
	// last is the latest time of a line so far.
	last time.Time
}

func (l *logReader) read(ctx context.Context, p *pod, follow bool) error {
	if follow {
		var done func()
		ctx, done = p.within(ctx)
		defer done()
	}
	query := url.Values{"container": {serviceContainer}, "timestamps": {"true"}, "follow": {strconv.FormatBool(follow)}}
	seen := l.last
	if !seen.IsZero() {
		query.Set("sinceTime", seen.UTC().Format(time.RFC3339))
	}
	body, err := p.pods.client.Open(ctx, p.pods.client.Path(api.Pods, p.name, "log")+"?"+query.Encode())
	if err != nil {
		return err
	}
	defer body.Close()
	for lines := bufio.NewReader(body); !follow || l.marks < 2; {
		line, err := lines.ReadBytes('\n')
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err == io.EOF && !follow:
			return l.take(line, seen)
		case err != nil:
			return brokenLogError{err}
		}
		if err := l.take(line, seen); err != nil {
			return err
		}
	}
	return nil
}

// take copies a line, unless it is from no later than seen.
func (l *logReader) take(line []byte, seen time.Time) error {
	stamp, text, _ := bytes.Cut(line, []byte(" "))
	printed, err := time.Parse(time.RFC3339Nano, string(stamp))
	if err != nil || !printed.After(seen) {
		return nil //nolint:nilerr // a line without a time is the kubelet's own
	}
	if printed.After(l.last) {
		l.last = printed
	}
	text, number, marked := bytes.Cut(text, []byte(endMark))
	if run, _ := strconv.Atoi(string(bytes.TrimSpace(number))); marked && run >= l.run {
		l.marks++
	}
	if len(text) == 0 {
		return nil
	}
	if l.timed {
		text = line[:len(stamp)+1+len(text)]
		if l.unended { // A time must begin a line.
			text = append([]byte{'\n'}, text...)
		}
		l.unended = marked
	}
	_, err = l.to.Write(text)
	return err
}
