package local

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/cuebox/cuebox/runners/internal/hostwide"
	"github.com/cuebox/cuebox/runners/internal/proctree"
)

// zombie is SZOMB of sys/proc.h.
const zombie = 5

func listProcesses() ([]proctree.Process, error) {
	processes, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	var table []proctree.Process
	for _, p := range processes {
		pid := int(p.Proc.P_pid)
		if session, err := unix.Getsid(pid); err == nil && pid > 0 && p.Proc.P_stat != zombie {
			born := time.Duration(p.Proc.P_starttime.Nano())
			table = append(table, proctree.Process{PID: pid, Parent: int(p.Eproc.Ppid), Session: session, Born: born})
		}
	}
	return table, err
}

func startTimeOf(pid int) time.Duration {
	p, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return 0
	}
	return time.Duration(p.Proc.P_starttime.Nano())
}

// environOf returns the arguments too, which are separated in the same way.
func environOf(pid int) string {
	data, _ := unix.SysctlRaw("kern.procargs2", pid)
	return string(data)
}

func tableClock() time.Duration { return time.Duration(time.Now().UnixNano()) }

// currentBoot has nothing to tell apart, since start times here are dates.
func currentBoot() string { return "" }

// macOS has no spare limit that could carry a token.
func setToken(int, hostwide.Token)  {}
func tokensOf(int) []hostwide.Token { return nil }
