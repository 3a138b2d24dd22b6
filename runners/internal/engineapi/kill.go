package engineapi

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cuebox/cuebox/runners"
)

const killTimeout = 15 * time.Second

//go:embed kill.sh
var killScript string

// KillScript returns a shell script that kills the processes whose environment holds $1, those that $2 lists, and all their kin.
func KillScript() string { return strings.ReplaceAll(killScript, "\r", "") }

// kill ends the command and its descendants by a second exec, as neither API has a call for it.
func (x *execution) kill(ctx context.Context, marker string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), killTimeout)
	defer cancel()
	// The command's own user may read its environment, which root in a container may not.
	// The second round catches a command that was still starting; the third, one that became root.
	// None is privileged: the container's shell is not to be trusted with that.
	for _, user := range []string{x.User, x.User, "0"} {
		code, err := x.runKiller(ctx, runners.Exec{
			Args: []string{"/bin/sh", "-c", KillScript(), "sh", marker, x.innerPID(ctx)},
			Dir:  "/",
			User: user,
		})
		switch {
		case errors.Is(err, runners.ErrNotRunning), errors.Is(err, runners.ErrNotFound), x.ended(ctx):
			return nil
		case err != nil && ctx.Err() != nil:
			return runners.ErrHung
		case err != nil:
			return err
		case code == 126 || code == 127:
			return errors.New("the container has no shell to kill it with")
		}
	}
	return errors.New("it survived being killed")
}

func (x *execution) runKiller(ctx context.Context, exec runners.Exec) (int, error) {
	killer, err := x.start(ctx, x.container, exec)
	if err != nil {
		return 0, err
	}
	defer killer.close()
	status, err := killer.wait(ctx)
	if err != nil {
		return 0, err
	}
	return status.outcome()
}

// innerPID returns the command's number inside the container, which finds it even if it has
// dropped its environment. It is known only where the engine shares the host's process table.
func (x *execution) innerPID(ctx context.Context) string {
	status, err := x.API.Status(ctx, x.id, "")
	if err != nil || status.Ended || status.PID == 0 || status.ContainerID == "" {
		return ""
	}
	mounts, _ := x.Host.ReadFile(ctx, fmt.Sprintf("/proc/%d/mountinfo", status.PID))
	if !strings.Contains(string(mounts), status.ContainerID+"/") {
		return ""
	}
	facts, _ := x.Host.ReadFile(ctx, fmt.Sprintf("/proc/%d/status", status.PID))
	for line := range strings.Lines(string(facts)) {
		if numbers := strings.Fields(line); len(numbers) == 3 && numbers[0] == "NSpid:" {
			return numbers[2]
		}
	}
	return ""
}
