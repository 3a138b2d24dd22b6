package kubernetes

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/kubernetes/internal/api"
)

// proofScript runs its arguments, and then writes $0 and their exit status to both streams. That shows that all output has come,
// also where a child in the background keeps the streams open. A terminal's Ctrl-C is for the command alone.
const proofScript = `trap : INT QUIT; exec 8>&2 2>/dev/null; (exec "$@" 2>&8 7<&- 8>&-); s=$?; printf '\036%s%03d' "$0" $s; [ -t 1 ] || printf '\036%s%03d' "$0" $s >&8`

// lingerScript is [proofScript] for a command without input. It stays until the caller hangs up,
// since servers on the way may drop the end of a long output when it has gone.
const lingerScript = `exec 7<&0 </dev/null; ` + proofScript + `; read -r _ <&7`

const (
	statusDigits = 3
	// killed is the exit status after SIGKILL.
	killed = 128 + 9
	// lossPatience is how long the cluster may take to tell why a command was cut off.
	lossPatience = 5 * time.Second
)

// run runs BusyBox's program args[0] in one of the pod's containers. token shows in the command line of its parent.
// It returns a status only if the command has proved it, or was killed in a pod that is sound.
func (p *pod) run(ctx context.Context, container, token string, args []string, streams runners.Streams) (int, error) {
	ctx, done := p.within(ctx)
	defer done()
	connected, hangUp := context.WithCancel(ctx)
	defer hangUp()
	mark := []byte("\036" + token)
	stdout, stderr := &proof{to: cmp.Or(streams.Stdout, io.Discard), mark: mark}, &proof{to: cmp.Or(streams.Stderr, io.Discard), mark: mark}
	proved := func() bool { return stdout.complete && (stderr.complete || streams.Terminal != nil) }
	stdout.then = func() {
		if proved() {
			hangUp()
		}
	}
	stderr.then, streams.Stdout, streams.Stderr = stdout.then, stdout, stderr
	program := "busybox"
	if container == serviceContainer {
		program = busybox
	}
	script := proofScript
	if streams.Stdin == nil && streams.Terminal == nil {
		silence, end := io.Pipe()
		defer end.Close()
		script, streams.Stdin = lingerScript, silence
	}
	exit, err := p.pods.client.Exec(connected, p.name, container, append([]string{program, "sh", "-c", script, token, program}, args...), streams)
	switch {
	case proved() && stdout.exit <= 128:
		return stdout.exit, nil
	case proved():
		return stdout.exit, p.pods.verify(ctx, p)
	case ctx.Err() != nil:
		return 0, context.Cause(ctx)
	case err != nil && !errors.Is(err, api.ErrBroken) && !api.Refused(err, http.StatusBadRequest, http.StatusNotFound):
		return 0, err
	}
	return p.cutOff(ctx, exit, err)
}

// cutOff tells what became of a command that ended without proof. ctx ends with the pod.
func (p *pod) cutOff(ctx context.Context, exit int, broken error) (int, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, lossPatience, api.ErrBroken)
	defer cancel()
	err := p.pods.verify(ctx, p)
	if err == nil && p.Name != filesContainer {
		_, err = p.shell.tell(ctx, ":") // its container may be gone, which the cluster tells within a second or two
	}
	if err == nil && broken == nil && exit > 128 {
		return exit, nil
	} else if err != nil && !errors.Is(err, api.ErrBroken) {
		return 0, err
	}
	return 0, clusterError(runAgain, "no exit status came from the command in %s: %v", p.Title, cmp.Or(broken, api.ErrBroken))
}

// mustRun is [pod.run] for a script of cuebox's own, whose arguments begin at $1.
func (p *pod) mustRun(ctx context.Context, container string, stdin io.Reader, stdout io.Writer, script string, args ...string) error {
	var complaints strings.Builder
	exit, err := p.run(ctx, container, rand.Text(), append([]string{"sh", "-c", script, "cuebox"}, args...), runners.Streams{Stdin: stdin, Stdout: stdout, Stderr: &complaints})
	if err == nil && exit != 0 {
		return fmt.Errorf("in the pod of %s: %s (exit status %d)", p.Title, strings.TrimSpace(complaints.String()), exit)
	}
	return err
}

// runCheck runs the script in file through the pod's shell, which spares the request and the node's work that each [pod.run] costs.
func (p *pod) runCheck(ctx context.Context, file string, output io.Writer) (int, error) {
	for {
		woken := p.shell.wakeUp()
		result, err := p.shell.tell(ctx, "check "+file)
		if err != nil {
			return 0, err
		} else if result != "" {
			status, text, _ := strings.Cut(result, "\n")
			fmt.Fprint(cmp.Or(output, io.Discard), text)
			exit, err := strconv.Atoi(status)
			return exit, cmp.Or(err, errorOf(p.shell.tell(ctx, "$bb rm -f "+file+".*")))
		}
		select {
		case <-woken:
		case <-time.After(time.Second): // a check cannot wake a shell that has connected anew
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		}
	}
}

// execInHelper runs a command in the pod's helper.
func (p *pod) execInHelper(ctx context.Context, args []string, streams runners.Streams) (int, error) {
	ctx, done := p.within(ctx)
	defer done()
	exit, err := p.pods.client.Exec(ctx, p.name, helperContainer, args, streams)
	if errors.Is(err, api.ErrBroken) {
		err = p.disconnected(err)
	}
	return exit, err
}

func (p *pod) disconnected(err error) error {
	return clusterError(runAgain, "lost the connection to the pod of %s: %w", p.Title, err)
}

// proof passes on a stream up to the mark that [proofScript] writes.
type proof struct {
	to   io.Writer
	mark []byte
	// held is what may be, or is, the mark.
	held     []byte
	complete bool
	exit     int
	// then is called once it is complete.
	then func()
}

func (p *proof) Write(data []byte) (int, error) {
	if p.complete {
		return len(data), nil
	}
	pending := slices.Concat(p.held, data)
	start := bytes.Index(pending, p.mark)
	if start < 0 {
		if start = bytes.LastIndexByte(pending, p.mark[0]); start < 0 || !bytes.HasPrefix(p.mark, pending[start:]) {
			start = len(pending)
		}
	}
	if start > 0 {
		if _, err := p.to.Write(pending[:start]); err != nil {
			return 0, err
		}
	}
	p.held = append(p.held[:0], pending[start:]...)
	if len(p.held) >= len(p.mark)+statusDigits {
		exit, err := strconv.Atoi(string(p.held[len(p.mark):][:statusDigits]))
		if err != nil {
			return 0, err
		}
		p.exit, p.complete = exit, true
		p.then()
	}
	return len(data), nil
}
