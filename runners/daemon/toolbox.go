package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/cuebox/cuebox/runners"
)

// toolboxLabel marks the containers in which cuebox copies data.
const toolboxLabel = "cuebox.helper"

// prelude begins each script of a toolbox. It keeps to what both BusyBox and GNU have.
const prelude = `set -eu
export LC_ALL=C TZ=UTC
for tool in chmod chown cp du find ln mkdir mv rm sha256sum sleep sort stat tar; do command -v $tool >/dev/null || exit 127; done
like() { chown "$(stat -c %u:%g "$1")" "$2"; chmod "$(stat -c %a "$1")" "$2"; }
empty() { find "$1" -mindepth 1 -maxdepth 1 -exec rm -rf {} +; }
copy() {
	if cp --reflink=auto --help >/dev/null 2>&1; then cp -a --reflink=auto "$1/." "$2/"; else cp -a "$1/." "$2/"; fi
	like "$1" "$2"
}
listing() { find ` + baseMount + ` -mindepth 1 -exec stat -c '%n %s %f %u %g %y %z' {} + | sort | sha256sum; }
`

var errNoTools = errors.New("the image lacks a shell or its tools")

// toolbox is an idle container of the sandbox, with no network, that runs scripts as root.
type toolbox struct {
	sandbox *sandbox
	name    string
	runners.Helper
	mounts    []runners.Mount
	workspace string
}

func (s *sandbox) toolbox(role string, tools runners.Helper, mounts ...runners.Mount) toolbox {
	return toolbox{sandbox: s, name: runners.ProjectName(s.id) + "_" + role, Helper: tools, mounts: mounts}
}

func volumeAt(name, target string) runners.Mount {
	return runners.Mount{Type: runners.MountVolume, Source: name, Target: target, NoCopy: true}
}

// start makes the container from the first image that can run script, and returns what that printed.
func (t toolbox) start(ctx context.Context, script string) (string, error) {
	last := errNoTools
	for _, image := range t.Images {
		if _, last = t.sandbox.Image(ctx, image); last != nil && ctx.Err() == nil {
			continue
		}
		if err := t.create(ctx, image); err != nil {
			return "", err
		}
		if last = t.sandbox.engine.Start(ctx, t.name); lacksProgram(last) {
			continue
		} else if last != nil {
			return "", last
		}
		output, err := t.run(ctx, script)
		if !errors.Is(err, errNoTools) && !errors.Is(err, runners.ErrNotRunning) {
			return output, err
		}
		last = err
	}
	return "", &runners.Failure{
		Message: "volumes are copied in a container, and no image at hand has sh, cp, find and tar", Said: last.Error(),
		Fix: "Pull busybox, or name another image in CUEBOX_HELPER_IMAGE.",
	}
}

func (t toolbox) create(ctx context.Context, image runners.ImageRequest) error {
	if err := t.sandbox.Remove(ctx, runners.KindContainer, t.name); err != nil {
		return err
	}
	return t.sandbox.Create(ctx, runners.Workload{Workspace: t.workspace, Container: runners.Container{
		Name: t.name, Image: image.Ref, Platform: image.Platform, User: "0:0", Dir: "/", Mounts: t.mounts,
		Entrypoint: []string{"sh", "-c", idleScript},
		Labels:     map[string]string{runners.Label: t.sandbox.id, toolboxLabel: "true"},
		Health:     &runners.Health{Test: []string{"NONE"}}, Networking: runners.Networking{Mode: "none"},
		// Under SELinux a folder may not be labelled for containers yet, and the checkout's never is.
		Isolation: runners.Isolation{SecurityOptions: []string{"label=disable"}},
	}})
}

func (t toolbox) run(ctx context.Context, script string) (string, error) {
	var output strings.Builder
	err := t.stream(ctx, script, nil, &output)
	return strings.TrimSpace(output.String()), err
}

func (t toolbox) stream(ctx context.Context, script string, stdin io.Reader, stdout io.Writer) error {
	var complaints firstBytes
	exit, err := t.sandbox.engine.Exec(ctx, t.name, runners.Exec{
		Args: []string{"sh", "-c", prelude + script}, Streams: runners.Streams{Stdin: stdin, Stdout: stdout, Stderr: &complaints},
	})
	switch {
	case err != nil || exit == 0:
		return err
	case exit == 126 || exit == 127:
		return errNoTools
	}
	return fmt.Errorf("copying in the engine ended with status %d: %s", exit, strings.Join(strings.Fields(string(complaints)), " "))
}

// remove goes on when ctx has ended. What it fails to remove goes with the sandbox.
func (t toolbox) remove(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	_ = t.sandbox.Remove(ctx, runners.KindContainer, t.name)
}

// firstBytes keeps the beginning of what is written: a full disk makes cp complain of every file.
type firstBytes []byte

func (b *firstBytes) Write(p []byte) (int, error) {
	*b = append(*b, p[:min(len(p), 400-len(*b))]...)
	return len(p), nil
}
