package podman

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/containers/podman/v5/libpod/define"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/engineapi"
)

func (e *engine) Logs(ctx context.Context, name string, follow bool, stdout, stderr io.Writer) error {
	return e.logs(ctx, name, follow, false, stdout, stderr)
}

func (e *engine) LogsWithTimes(ctx context.Context, name string, follow bool, stdout, stderr io.Writer) error {
	return e.logs(ctx, name, follow, true, stdout, stderr)
}

func (e *engine) logs(ctx context.Context, name string, follow, timed bool, stdout, stderr io.Writer) error {
	read := func(follow bool, stdout, stderr io.Writer) error {
		query := url.Values{"stdout": {"true"}, "stderr": {"true"}, "follow": {strconv.FormatBool(follow)}, "timestamps": {strconv.FormatBool(timed)}}
		logs, err := e.api.open(ctx, get("/containers/%s/logs", name).with(query))
		if err != nil {
			return err
		}
		defer logs.Close()
		if timed {
			stdout, stderr = engineapi.OneStampALine(stdout), engineapi.OneStampALine(stderr)
		}
		return engineapi.CopyOutput(logs, true, stdout, stderr)
	}
	err := engineapi.Logs{Engine: e, Container: name, Read: read}.Copy(ctx, follow, stdout, stderr)
	return engineapi.During(cmp.Or(ctx.Err(), err), "read the logs of", name)
}

func (e *engine) CopyTo(ctx context.Context, name, dir string, archive io.Reader) error {
	err := e.api.call(ctx, request{
		method: http.MethodPut, path: "/containers/%s/archive", name: name, stream: archive,
		query: url.Values{"path": {dir}, "copyUIDGID": {"false"}, "noOverwriteDirNonDir": {"true"}},
	}, nil)
	return engineapi.During(err, "copy to", name+":"+dir)
}

func (e *engine) CopyFrom(ctx context.Context, name, path string, archive io.Writer) error {
	content, err := e.api.open(ctx, get("/containers/%s/archive", name).with(url.Values{"path": {path}}))
	if err == nil {
		defer content.Close()
		err = engineapi.CopyArchive(archive, content)
	}
	return engineapi.During(err, "copy from", name+":"+path)
}

func (e *engine) Exec(ctx context.Context, name string, exec runners.Exec) (int, error) {
	return engineapi.Executor{API: execAPI{e.api}, Host: e.host}.Run(ctx, name, exec)
}

type execAPI struct{ api *api }

func (x execAPI) Create(ctx context.Context, name string, exec runners.Exec) (string, error) {
	body := struct {
		Cmd, Env                                []string
		WorkingDir, User, DetachKeys            string
		Privileged, Tty                         bool
		AttachStdin, AttachStdout, AttachStderr bool
	}{
		Cmd:          exec.Args,
		Env:          exec.Env,
		WorkingDir:   exec.Dir,
		User:         exec.User,
		DetachKeys:   engineapi.DetachKeys,
		Privileged:   exec.Privileged,
		Tty:          exec.Terminal != nil,
		AttachStdin:  exec.Stdin != nil,
		AttachStdout: true,
		AttachStderr: true,
	}
	var created struct{ ID string }
	err := x.api.call(ctx, post("/containers/%s/exec", name).carrying(body), &created)
	return created.ID, markNotRunning(err)
}

func (x execAPI) Attach(ctx context.Context, id string, terminal *runners.Terminal) (engineapi.ExecStream, error) {
	var body struct {
		Tty    bool
		Height uint16 `json:"h"`
		Width  uint16 `json:"w"`
	}
	if terminal != nil {
		body.Tty, body.Height, body.Width = true, terminal.Size.Rows, terminal.Size.Columns
	}
	start := post("/exec/%s/start", id).carrying(body)
	start.header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"tcp"}}
	answer, err := x.api.open(ctx, start)
	if err != nil {
		return nil, markNotRunning(err)
	}
	stream, ok := answer.(engineapi.ExecStream)
	if !ok {
		answer.Close()
		return nil, errors.New("the connection to Podman cannot carry a command's streams")
	}
	return stream, nil
}

func (x execAPI) Resize(ctx context.Context, id string, size runners.WindowSize) error {
	query := url.Values{"h": {strconv.Itoa(int(size.Rows))}, "w": {strconv.Itoa(int(size.Columns))}}
	return x.api.call(ctx, post("/exec/%s/resize", id).with(query), nil)
}

func (x execAPI) Status(ctx context.Context, id, head string) (engineapi.ExecStatus, error) {
	var session define.InspectExecSession
	err := x.api.call(ctx, get("/exec/%s/json", id), &session)
	// The exit code is also 0 for a command that is running or was never started.
	status := engineapi.ExecStatus{Ended: session.CanRemove, ExitCode: session.ExitCode, PID: session.Pid, ContainerID: session.ContainerID}
	if status.Ended && status.ExitCode != 0 && isRuntimeComplaint(head) {
		status.StartFailure = strings.TrimPrefix(head, "Error: ")
	}
	return status, err
}

// isRuntimeComplaint tells Podman's report of a failed start from a command's own output.
func isRuntimeComplaint(output string) bool {
	return strings.HasPrefix(output, "Error: ") && (strings.Contains(output, ": OCI runtime") || strings.Contains(output, ": OCI permission denied"))
}

func markNotRunning(err error) error {
	return engineapi.Mark(err, runners.ErrNotRunning, "container state improper", "is not running")
}
