package main

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"time"
)

// describe says what the figures are taken on. What the system does not tell is unknown.
func (l *lab) describe(ctx context.Context) string {
	kilobytes, _ := strconv.ParseFloat(findIn("/proc/meminfo", `MemTotal:\s*(\d+)`), 64)
	rows := [][]string{
		{"Date", time.Now().UTC().Format(time.DateOnly)},
		{"Processor", fmt.Sprintf("%s, %d cores", findIn("/proc/cpuinfo", `model name\s*: (.*)`), runtime.NumCPU())},
		{"Memory", fmt.Sprintf("%.0f GiB", kilobytes/(1<<20))},
		{"System", findIn("/etc/os-release", `PRETTY_NAME="(.*)"`) + ", kernel " + findIn("/proc/sys/kernel/osrelease", `(\d+\.\d+)`)},
		{"Filesystem", ask(ctx, command("findmnt", "--noheadings", "--output", "FSTYPE", "--target", l.scratch))},
		{"Load at the start", findIn("/proc/loadavg", `(\S+)`)},
		{"Go", runtime.Version()},
		{"Compose", ask(ctx, command("docker", "compose", "version", "--short"))},
	}
	for _, e := range l.engines {
		rows = append(rows, []string{"Engine", e.title})
	}
	return table([]string{"", ""}, rows)
}

func findIn(file, pattern string) string {
	content, _ := os.ReadFile(file)
	if match := regexp.MustCompile(pattern).FindSubmatch(content); match != nil {
		return string(match[1])
	}
	return "unknown"
}

func ask(ctx context.Context, p program) string {
	answer, err := p.output(ctx)
	if err != nil {
		return "unknown"
	}
	return answer
}
