package posix

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/hostwide"
	"github.com/cuebox/cuebox/runners/internal/proctree"
)

// readLedger returns the trees that [launchScript] recorded for a sandbox.
func (h *Host) readLedger(ctx context.Context, sandbox string) ([]proctree.Tree, error) {
	ledger, err := h.output(ctx, fmt.Sprintf("[ ! -e %s ] || cat %[1]s", Quote(h.SandboxDir(sandbox)+"/processes")))
	trees := map[hostwide.Token]proctree.Tree{}
	for line := range strings.Lines(ledger) {
		var t proctree.Tree
		var uptime float64
		if _, err := fmt.Sscanf(line, "started %d %s %d", &t.Token, &t.Boot, &t.PID); err == nil {
			leader, _ := proctree.ParseStat(t.PID, line)
			t.Born, t.Name = leader.Born, trees[t.Token].Name
			trees[t.Token] = t
		} else if _, err := fmt.Sscanf(line, "named %d %q", &t.Token, &t.Name); err == nil {
			trees[t.Token] = t
		} else if _, err := fmt.Sscanf(line, "seen %d %f", &t.Token, &uptime); err == nil && trees[t.Token].PID != 0 {
			t = trees[t.Token]
			t.Seen = time.Duration(uptime * float64(time.Second))
			trees[t.Token] = t
		}
	}
	return slices.Collect(maps.Values(trees)), err
}

func (h *Host) killTrees(ctx context.Context, trees ...proctree.Tree) error {
	return proctree.Kill(ctx, machine{h}, trees)
}

// StopProcess makes the host a [runners.Stopper].
func (h *Host) StopProcess(ctx context.Context, sandbox, name string, grace time.Duration) error {
	trees, err := h.readLedger(ctx, sandbox)
	if err == nil {
		trees, err = proctree.Named(trees, name)
	}
	if err != nil {
		return err
	}
	return proctree.Stop(ctx, machine{h}, trees, grace)
}

// machine is the far end as a [proctree.System].
type machine struct{ host *Host }

// tableScript prints the boot id, then lines of the form PID/FILE:TEXT.
const tableScript = `
export LC_ALL=C
cd /proc && cat sys/kernel/random/boot_id || exit
grep -s ') ' [0-9]*/stat /dev/null
grep -s '^Max resident set  *[0-9]' [0-9]*/limits /dev/null
grep -aosE '` + hostwide.TokenVariable + `=[0-9]+|` + hostwide.KeeperVariable + `=' [0-9]*/environ /dev/null
exit 0
`

func (m machine) List(ctx context.Context, _ time.Duration) (proctree.Table, error) {
	text, err := m.host.output(ctx, tableScript)
	boot, rows, _ := strings.Cut(text, "\n")
	processes := map[int]*proctree.Process{}
	for row := range strings.Lines(rows) {
		source, content, _ := strings.Cut(strings.TrimSuffix(row, "\n"), ":")
		folder, file, _ := strings.Cut(source, "/")
		pid, _ := strconv.Atoi(folder)
		switch known := processes[pid]; {
		case file == "stat":
			if p, alive := proctree.ParseStat(pid, content); alive && pid > 0 {
				processes[pid] = &p
			}
		case known != nil && file == "limits":
			var token hostwide.Token
			if _, err := fmt.Sscanf(content, "Max resident set %d", &token); err == nil {
				known.Tokens = append(known.Tokens, token)
			}
		case known != nil:
			known.Note(content)
		}
	}
	table := proctree.Table{Boot: boot}
	for _, p := range processes {
		table.Processes = append(table.Processes, *p)
	}
	return table, err
}

func (m machine) Stop(ctx context.Context, pids []int) (denied []int, err error) {
	text, err := m.host.output(ctx, "for pid in "+numbers(pids)+"; do kill -s STOP $pid || [ ! -d /proc/$pid ] || echo $pid; done")
	for word := range strings.FieldsSeq(text) {
		pid, _ := strconv.Atoi(word)
		denied = append(denied, pid)
	}
	return denied, err
}

func (m machine) Terminate(ctx context.Context, pids []int) error {
	_, err := m.host.output(ctx, "kill -s TERM "+numbers(pids)+"; exit 0")
	return err
}

func (m machine) Kill(ctx context.Context, pids []int) error {
	// The next listing shows whether it worked.
	_, err := m.host.output(ctx, "kill -s KILL "+numbers(pids)+"; exit 0")
	return err
}

func numbers(pids []int) string { return strings.Trim(fmt.Sprint(pids), "[]") }

// Mark implements [runners.Finder].
func (h *Host) Mark(started runners.Process) string {
	if p, ok := started.(*process); ok {
		return p.launcher.token.String()
	}
	return ""
}

// Running implements [runners.Finder].
func (h *Host) Running(ctx context.Context, sandbox, mark string) (bool, error) {
	trees, err := h.readLedger(ctx, sandbox)
	if trees = proctree.Marked(trees, mark); len(trees) == 0 {
		return false, err
	}
	table, err := machine{h}.List(ctx, 0)
	return trees[0].RunsIn(table), err
}

// Kill implements [runners.Finder].
func (h *Host) Kill(ctx context.Context, sandbox, mark string) error {
	trees, err := h.readLedger(ctx, sandbox)
	if err != nil {
		return err
	}
	return h.killTrees(ctx, proctree.Marked(trees, mark)...)
}
