package main

import (
	"os"
	"syscall"
)

// peakMemory returns the most bytes that a finished process had resident.
func peakMemory(state *os.ProcessState) int64 {
	return int64(state.SysUsage().(*syscall.Rusage).Maxrss) * 1024 //nolint:unconvert // it has 32 bits on some processors
}
