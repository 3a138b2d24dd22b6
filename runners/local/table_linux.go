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
)

// tick is the unit of times under /proc, on every architecture that Go supports.
const tick = 10 * time.Millisecond

func processTable() ([]entry, error) {
	proc, err := os.Open("/proc")
	if err != nil {
		return nil, err
	}
	defer proc.Close()
	names, err := proc.Readdirnames(-1)
	var table []entry
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			if e, alive := readEntry(pid); alive {
				table = append(table, e)
			}
		}
	}
	return table, err
}

func readEntry(pid int) (e entry, alive bool) {
	stat := procFile(pid, "stat")
	// The fields follow the program's name, which may hold any character.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	const state, parent, session, threads, start = 0, 1, 3, 17, 19
	if len(fields) <= start {
		return entry{}, false
	}
	number := func(field int) int {
		n, _ := strconv.Atoi(fields[field])
		return n
	}
	e = entry{identity{pid, time.Duration(number(start)) * tick}, number(parent), number(session)}
	return e, !strings.Contains("ZX", fields[state]) || number(threads) > 1
}

func birthOf(pid int) time.Duration {
	e, _ := readEntry(pid)
	return e.born
}

func environOf(pid int) []byte { return procFile(pid, "environ") }

// procFile is empty for a process that is gone or not ours to read.
func procFile(pid int, name string) []byte {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	return data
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

// brand gives the token to a process that has just started, and to any child it has already.
func brand(pid int, token hostwide.Token) {
	var limit unix.Rlimit
	if unix.Prlimit(pid, unix.RLIMIT_RSS, nil, &limit) != nil {
		return
	}
	limit.Cur = uint64(token)
	_ = unix.Prlimit(pid, unix.RLIMIT_RSS, &limit, nil)
	for child := range strings.FieldsSeq(string(procFile(pid, fmt.Sprintf("task/%d/children", pid)))) {
		if pid, err := strconv.Atoi(child); err == nil {
			brand(pid, token)
		}
	}
}

func brandOf(pid int) hostwide.Token {
	var limit unix.Rlimit
	_ = unix.Prlimit(pid, unix.RLIMIT_RSS, nil, &limit)
	return hostwide.Token(limit.Cur)
}
