package docker

import (
	"cmp"
	"context"
	"io"

	"github.com/moby/moby/client"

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
	// Before API 1.42 the answer does not say whether it comes in frames.
	inspected, err := e.api.ContainerInspect(ctx, name, client.ContainerInspectOptions{})
	if err != nil {
		return failed(err, "read the logs of", name)
	}
	read := func(follow bool, stdout, stderr io.Writer) error {
		logs, err := e.api.ContainerLogs(ctx, name, client.ContainerLogsOptions{ShowStdout: true, ShowStderr: true, Follow: follow, Timestamps: timed})
		if err != nil {
			return classify(err)
		}
		defer logs.Close()
		if timed {
			stdout, stderr = engineapi.OneStampALine(stdout), engineapi.OneStampALine(stderr)
		}
		return engineapi.CopyOutput(logs, !inspected.Container.Config.Tty, stdout, stderr)
	}
	err = engineapi.Logs{Engine: e, Container: name, Read: read}.Copy(ctx, follow, stdout, stderr)
	return failed(cmp.Or(ctx.Err(), err), "read the logs of", name)
}

func (e *engine) CopyTo(ctx context.Context, name, dir string, archive io.Reader) error {
	_, err := e.api.CopyToContainer(ctx, name, client.CopyToContainerOptions{DestinationPath: dir, Content: io.NopCloser(archive)})
	return failed(err, "copy to", name+":"+dir)
}

func (e *engine) CopyFrom(ctx context.Context, name, path string, archive io.Writer) error {
	result, err := e.api.CopyFromContainer(ctx, name, client.CopyFromContainerOptions{SourcePath: path})
	if err == nil {
		defer result.Content.Close()
		err = engineapi.CopyArchive(archive, result.Content)
	}
	return failed(err, "copy from", name+":"+path)
}

func (e *engine) Exec(ctx context.Context, name string, exec runners.Exec) (int, error) {
	return engineapi.Executor{API: execAPI{e.api}, Host: e.host}.Run(ctx, name, exec)
}

type execAPI struct{ api *client.Client }

func (x execAPI) Create(ctx context.Context, name string, exec runners.Exec) (string, error) {
	created, err := x.api.ExecCreate(ctx, name, client.ExecCreateOptions{
		Cmd:          exec.Args,
		Env:          exec.Env,
		WorkingDir:   exec.Dir,
		User:         exec.User,
		Privileged:   exec.Privileged,
		TTY:          exec.Terminal != nil,
		ConsoleSize:  consoleSize(exec.Terminal),
		AttachStdin:  exec.Stdin != nil,
		AttachStdout: true,
		AttachStderr: true,
		DetachKeys:   engineapi.DetachKeys,
	})
	return created.ID, engineapi.Mark(classify(err), runners.ErrNotRunning, "is not running", "is restarting")
}

func (x execAPI) Attach(ctx context.Context, id string, terminal *runners.Terminal) (engineapi.ExecStream, error) {
	attached, err := x.api.ExecAttach(ctx, id, client.ExecAttachOptions{TTY: terminal != nil, ConsoleSize: consoleSize(terminal)})
	if err != nil {
		return nil, engineapi.Mark(err, runners.ErrNotRunning, "received 409", "received 404")
	}
	return execStream{attached.Reader, attached.Conn, &attached.HijackedResponse}, nil
}

func (x execAPI) Resize(ctx context.Context, id string, size runners.WindowSize) error {
	_, err := x.api.ExecResize(ctx, id, client.ExecResizeOptions{Height: uint(size.Rows), Width: uint(size.Columns)})
	return err
}

func (x execAPI) Status(ctx context.Context, id, head string) (engineapi.ExecStatus, error) {
	found, err := x.api.ExecInspect(ctx, id, client.ExecInspectOptions{})
	status := engineapi.ExecStatus{
		// One that has not started yet has neither a process nor a code.
		Ended:       !found.Running && (found.PID != 0 || found.ExitCode != 0),
		ExitCode:    found.ExitCode,
		PID:         found.PID,
		ContainerID: found.ContainerID,
	}
	if status.Ended && found.PID == 0 {
		status.StartFailure = cmp.Or(head, "Docker gives no reason")
	}
	return status, classify(err)
}

func consoleSize(terminal *runners.Terminal) client.ConsoleSize {
	if terminal == nil {
		return client.ConsoleSize{}
	}
	return client.ConsoleSize{Height: uint(terminal.Size.Rows), Width: uint(terminal.Size.Columns)}
}

type execStream struct {
	io.Reader
	io.WriteCloser
	client.CloseWriter
}
