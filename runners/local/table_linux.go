package local

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cuebox/cuebox/runners/internal/hostwide"
	"github.com/cuebox/cuebox/runners/internal/proctree"
)

func listProcesses() ([]proctree.Process, error) {
	proc, err := os.Open("/proc")
	if err != nil {
		return nil, err
	}
	defer proc.Close()
	names, err := proc.Readdirnames(-1)
	var table []proctree.Process
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			if p, alive := proctree.ParseStat(pid, procFile(pid, "stat")); alive {
				table = append(table, p)
			}
		}
	}
	return table, err
}

func startTimeOf(pid int) time.Duration {
	p, _ := proctree.ParseStat(pid, procFile(pid, "stat"))
	return p.Born
}

func environOf(pid int) string { return procFile(pid, "environ") }

// procFile is empty for a process that is gone or not ours to read.
func procFile(pid int, name string) string {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	return string(data)
}

func tableClock() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now)
	return time.Duration(now.Nano())
}

func currentBoot() string {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	return string(bytes.TrimSpace(boot)) + " " + namespace
}

// setToken gives the token to a process that has just started, and to any child it has already.
func setToken(pid int, token hostwide.Token) {
	var limit unix.Rlimit
	if unix.Prlimit(pid, unix.RLIMIT_RSS, nil, &limit) != nil {
		return
	}
	limit.Cur = uint64(token)
	_ = unix.Prlimit(pid, unix.RLIMIT_RSS, &limit, nil)
	for child := range strings.FieldsSeq(procFile(pid, fmt.Sprintf("task/%d/children", pid))) {
		if pid, err := strconv.Atoi(child); err == nil {
			setToken(pid, token)
		}
	}
}

func tokensOf(pid int) []hostwide.Token {
	var limit unix.Rlimit
	_ = unix.Prlimit(pid, unix.RLIMIT_RSS, nil, &limit)
	return []hostwide.Token{hostwide.Token(limit.Cur)}
}
