package execute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/cuebox/cuebox/engine/internal/command"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/internal/suite"
	"github.com/cuebox/cuebox/engine/plan"
)

const (
	// maxExplained is how many failed tests of one call get services' log lines.
	maxExplained = 100
	// A step's attachments are bounded in number, and each in size.
	maxAttachments    = 200
	maxAttachmentSize = 256 << 20
)

// results reads the reports that one step writes.
type results struct {
	session  *session.Session
	commands *command.Executor
	op       plan.Operation
	tracer   *suite.Tracer
	reader   *suite.Reader
	// attachments counts those that were looked for.
	attachments int
}

func newResults(s *session.Session, commands *command.Executor, op plan.Operation, files []string) *results {
	return &results{session: s, commands: commands, op: op, tracer: suite.NewTracer(files, op.Step.Tests.Base)}
}

func (r *results) beginAttempt(number int) {
	r.reader = suite.NewReader(r.session.Secrets.Mask.String)
	if number == 1 && len(r.op.Step.Tests.Reports) > 0 {
		_ = os.RemoveAll(r.attachmentDir()) // an earlier round's; what stays is overwritten
	}
}

// report is the cases of one file.
type report struct {
	name  string
	cases []*suite.Case
}

// version tells a file that was written from one that was left.
type version struct{ modified, size int64 }

func versionOf(file command.File) version { return version{file.Modified.UnixNano(), file.Size} }

// around calls run, which runs step, and reads the reports that it wrote.
func (r *results) around(ctx context.Context, step plan.Step, run func() (int, error)) (call attempt) {
	if len(step.Tests.Reports) == 0 {
		call.exit, call.err = run()
		return call
	}
	s := r.session
	place, err := r.commands.PlaceOf(ctx, step)
	if err != nil {
		return attempt{err: err}
	}
	defer func() {
		if step.Warm != "" && !call.passed() {
			s.Stack.TryRemove(ctx, s.Named(step.Warm)) // what failed may have left anything behind
		}
	}()
	earlier, err := r.survey(ctx, place)
	if err != nil {
		return attempt{err: err}
	}
	lines := followServices(ctx, s.Stack.Supervisor.Outputs())
	defer lines.stop()
	if call.exit, call.err = run(); call.err != nil {
		return call
	}
	lines.end()
	reports, err := r.read(ctx, place, earlier)
	if bad, ok := errors.AsType[suite.ReportError](err); ok {
		call.badReport = string(bad)
	} else if err != nil {
		return attempt{err: fmt.Errorf("read its reports: %w", err)}
	}
	explained := 0
	for _, report := range reports {
		r.tracer.Trace(report.cases)
		call.cases = append(call.cases, report.cases...)
		for _, c := range report.cases {
			if c.Failures > 0 && explained < maxExplained {
				c.Logs = lines.during(ctx, c)
				explained++
			}
			r.collectAttachments(ctx, place, report.name, c)
		}
	}
	return call
}

// survey notes the reports that are there already, and waits until writing one of them again would show in its time.
func (r *results) survey(ctx context.Context, place command.Place) (map[string]version, error) {
	earlier := map[string]version{}
	var wait time.Duration
	err := place.Refresh(ctx)
	for _, glob := range r.op.Step.Tests.Reports {
		err = cmp.Or(err, place.Glob(ctx, glob, func(file command.File) error {
			tick := 20 * time.Millisecond
			if file.Modified.Nanosecond() == 0 || r.session.Host().Remote {
				tick += time.Second
			}
			earlier[file.Name], wait = versionOf(file), max(wait, min(time.Until(file.Modified.Add(tick)), 2*tick))
			return nil
		}))
	}
	if err != nil {
		return nil, fmt.Errorf("look for earlier reports: %w", err)
	}
	select {
	case <-time.After(wait):
	case <-ctx.Done():
	}
	return earlier, context.Cause(ctx)
}

// read returns the reports that are new. Every glob must match one with a test in it; the first that does not is a [suite.ReportError].
func (r *results) read(ctx context.Context, place command.Place, earlier map[string]version) (reports []report, broken error) {
	if err := place.Refresh(ctx); err != nil {
		return nil, err
	}
	complain := func(name, what string) {
		broken = cmp.Or(broken, error(suite.ReportError("the report "+name+" "+what)))
	}
	counts := map[string]int{}
	for _, glob := range r.op.Step.Tests.Reports {
		name, what, cases := glob, "is missing", 0
		written := false
		err := place.Glob(ctx, glob, func(file command.File) error {
			if was, existed := earlier[file.Name]; existed && was == versionOf(file) {
				if !written {
					name, what = file.Name, "is from an earlier run: the step did not write it"
				}
				return nil
			}
			name, what, written = file.Name, "holds no test", true
			if _, known := counts[file.Name]; !known {
				read, err := r.reader.Read(file.Content, file.Size)
				if bad, ok := errors.AsType[suite.ReportError](err); ok {
					complain(file.Name, string(bad))
				} else if err != nil {
					return err
				}
				reports, counts[file.Name] = append(reports, report{file.Name, read}), len(read)
			}
			cases += counts[file.Name]
			return nil
		})
		if err != nil {
			return nil, err
		}
		if cases == 0 {
			complain(name, what)
		}
	}
	return reports, broken
}

func (r *results) attachmentDir() string {
	return r.session.Env.Store.Logs(r.session.ID, "attachments", strings.TrimSuffix(r.session.Plan.LogName(r.op.ID), ".log"))
}

var unsafeInName = regexp.MustCompile(`[^\pL\pN._-]+`)

// collectAttachments copies the files that a case names, relative to its report or to the step's working folder.
func (r *results) collectAttachments(ctx context.Context, place command.Place, report string, c *suite.Case) {
	s := r.session
	for _, name := range c.Attached {
		r.attachments++
		if r.attachments == maxAttachments+1 {
			s.Events.Warnf("step %s has more than %d attachments; the rest are not collected", r.op.Name, maxAttachments)
		}
		if r.attachments > maxAttachments {
			return
		}
		plain := []rune(unsafeInName.ReplaceAllString(s.Secrets.Mask.String(path.Base(filepath.ToSlash(name))), "_"))
		target := filepath.Join(r.attachmentDir(), fmt.Sprint(r.attachments, "-", string(plain[max(0, len(plain)-60):])))
		found := false
		save := func(file command.File) error {
			found = true
			return r.save(file, target)
		}
		var err error
		if !path.IsAbs(name) && !filepath.IsAbs(name) {
			err = place.Open(ctx, path.Join(path.Dir(report), name), save)
		}
		if err == nil && !found {
			err = place.Open(ctx, name, save)
		}
		switch {
		case err != nil:
			s.Events.Warnf("the attachment %s was not collected: %v", name, err)
		case !found:
			s.Events.Warnf("the attachment %s is missing, or lies outside the sandbox", name)
		default:
			c.Attachments = append(c.Attachments, target)
		}
	}
}

func (r *results) save(file command.File, target string) error {
	if file.Size > maxAttachmentSize {
		return fmt.Errorf("it is larger than the limit of %d MiB", maxAttachmentSize>>20)
	}
	out, err := state.CreateFile(target)
	if err != nil {
		return err
	}
	masked := r.session.Secrets.Mask.Writer(out)
	_, err = io.Copy(masked, io.LimitReader(file.Content, file.Size))
	return errors.Join(err, masked.Close(), out.Close())
}
