//go:build unix

package local

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cuebox/cuebox/runners/internal/proctree"
)

func killTrees(ctx context.Context, trees []proctree.Tree) error {
	return proctree.Kill(ctx, machine{}, trees)
}

func stopTrees(ctx context.Context, trees []proctree.Tree, grace time.Duration) error {
	return proctree.Stop(ctx, machine{}, trees, grace)
}

func isRunning(t proctree.Tree) (bool, error) {
	processes, err := listProcesses()
	return t.RunsIn(proctree.Table{Boot: currentBoot(), Processes: processes}), err
}

// machine is this machine as a [proctree.System].
type machine struct{}

func (machine) List(_ context.Context, since time.Duration) (proctree.Table, error) {
	processes, err := listProcesses()
	self := os.Getpid()
	processes = slices.DeleteFunc(processes, func(p proctree.Process) bool { return p.Born < since || p.PID == self })
	for i := range processes {
		p := &processes[i]
		p.Tokens = tokensOf(p.PID)
		for variable := range strings.SplitSeq(environOf(p.PID), "\x00") {
			p.Note(variable)
		}
	}
	return proctree.Table{Boot: currentBoot(), Processes: processes}, err
}

func (machine) Stop(_ context.Context, pids []int) (denied []int, _ error) {
	for _, pid := range pids {
		if errors.Is(syscall.Kill(pid, syscall.SIGSTOP), syscall.EPERM) {
			denied = append(denied, pid)
		}
	}
	return denied, nil
}

func (machine) Terminate(_ context.Context, pids []int) error {
	for _, pid := range pids {
		_ = syscall.Kill(pid, syscall.SIGTERM) // What does not end is killed.
	}
	return nil
}

func (machine) Kill(_ context.Context, pids []int) error {
	for _, pid := range pids {
		_ = syscall.Kill(pid, syscall.SIGKILL) // The next listing shows whether it worked.
	}
	return nil
}
