package local

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/cuebox/cuebox/runners/internal/proctree"
)

const (
	// killedStatus is what a killed process exits with, as on Unix.
	killedStatus = 128 + 9
	killPatience = 30 * time.Second
)

// spawn starts the process suspended, so that it is in its job before it can have a child.
func spawn(t *proctree.Tree, terminal bool, cmd exec.Cmd) (*exec.Cmd, error) {
	line, err := batchLine(cmd.Path, cmd.Args[1:])
	if err != nil {
		return nil, err
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: line, CreationFlags: windows.CREATE_SUSPENDED}
	if !terminal {
		cmd.SysProcAttr.CreationFlags |= windows.CREATE_NEW_PROCESS_GROUP // Ctrl-C is for cuebox alone.
	}
	// The handle stays open while this program lives: a job loses its name with its last handle.
	job, err := openJob(*t)
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		_ = windows.CloseHandle(job)
		return nil, err
	}
	var addErr error
	err = cmd.Process.WithHandle(func(process uintptr) { addErr = addToJob(job, windows.Handle(process)) })
	if err = errors.Join(err, addErr); err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		_ = windows.CloseHandle(job)
		return nil, fmt.Errorf("put the process in a job: %s", err.Error())
	}
	t.PID = cmd.Process.Pid
	return &cmd, nil
}

// openJob opens the tree's job object, or makes an empty one if there is none.
func openJob(t proctree.Tree) (windows.Handle, error) {
	return windows.CreateJobObject(nil, windows.StringToUTF16Ptr(`Global\cuebox-`+t.Token.String()))
}

func addToJob(job, process windows.Handle) error {
	if err := windows.AssignProcessToJobObject(job, process); err != nil {
		return err
	}
	// The process gets an inheritable handle too, which keeps the job's name after our death.
	var theirs windows.Handle
	if err := windows.DuplicateHandle(windows.CurrentProcess(), job, process, &theirs, windows.SYNCHRONIZE, true, 0); err != nil {
		return err
	}
	status, _, _ := windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess").Call(uintptr(process))
	if status != 0 {
		return windows.NTStatus(status)
	}
	return nil
}

// seenNow has nothing to add: a job needs no times to know its processes.
func seenNow(t proctree.Tree) proctree.Tree { return t }

func killTrees(ctx context.Context, trees []proctree.Tree) error {
	ctx, cancel := context.WithTimeout(ctx, killPatience)
	defer cancel()
	var failures []error
	for _, t := range trees {
		if err := killJob(ctx, t); err != nil {
			failures = append(failures, fmt.Errorf("kill process %d: %w", t.PID, err))
		}
	}
	return errors.Join(failures...)
}

// jobAccounting is JOBOBJECT_BASIC_ACCOUNTING_INFORMATION.
type jobAccounting struct {
	_      [4]int64
	_      [2]uint32
	active uint32
	_      uint32
}

func killJob(ctx context.Context, t proctree.Tree) error {
	job, err := openJob(t)
	if err != nil {
		return err
	}
	defer windows.CloseHandle(job)
	for {
		if err := windows.TerminateJobObject(job, killedStatus); err != nil {
			return err
		}
		if active, err := isActive(job); !active {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// stopTrees kills at once: Windows has no signal that asks a process without a console to end.
func stopTrees(ctx context.Context, trees []proctree.Tree, _ time.Duration) error {
	return killTrees(ctx, trees)
}

func isActive(job windows.Handle) (bool, error) {
	var counts jobAccounting
	err := windows.QueryInformationJobObject(job, windows.JobObjectBasicAccountingInformation,
		uintptr(unsafe.Pointer(&counts)), uint32(unsafe.Sizeof(counts)), nil)
	return err == nil && counts.active > 0, err
}

// isRunning takes the process's descendants for the process, since a job has no leader.
func isRunning(t proctree.Tree) (bool, error) {
	job, err := openJob(t)
	if err != nil {
		return false, err
	}
	defer windows.CloseHandle(job)
	return isActive(job)
}
