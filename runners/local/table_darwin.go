package local

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/cuebox/cuebox/runners/internal/hostwide"
)

// zombie is SZOMB of sys/proc.h.
const zombie = 5

func processTable() ([]entry, error) {
	processes, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	var table []entry
	for _, p := range processes {
		pid := int(p.Proc.P_pid)
		if session, err := unix.Getsid(pid); err == nil && pid > 0 && p.Proc.P_stat != zombie {
			table = append(table, entry{identity{pid, time.Duration(p.Proc.P_starttime.Nano())}, int(p.Eproc.Ppid), session})
		}
	}
	return table, err
}

func birthOf(pid int) time.Duration {
	p, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return 0
	}
	return time.Duration(p.Proc.P_starttime.Nano())
}

// environOf returns the arguments too, which are separated in the same way.
func environOf(pid int) []byte {
	data, _ := unix.SysctlRaw("kern.procargs2", pid)
	return data
}

func tableClock() time.Duration { return time.Duration(time.Now().UnixNano()) }

// currentBoot has nothing to tell apart, since start times here are dates.
func currentBoot() string { return "" }

// macOS has no spare limit that could carry a token.
func brand(int, hostwide.Token)  {}
func brandOf(int) hostwide.Token { return 0 }
