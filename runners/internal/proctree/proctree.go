// Package proctree finds and kills all descendants of a process, on this machine or another.
//
// A process belongs to a tree by any of three signs. CUEBOX_PROCESS in its environment survives setsid and double forks.
// Its session or parent survives env -i. An inherited value of ulimit -m, which Linux does not enforce, survives both.
package proctree

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cuebox/cuebox/runners/internal/hostwide"
)

// noReuseWithin is a time too short for a system to run through all its pids.
const noReuseWithin = 2 * time.Second

// Tree is what is known of a started process: enough for any program to find its descendants.
// The process leads a session of its own.
type Tree struct {
	Token hostwide.Token `json:"token"`
	// Name is that of a long-running process, or empty.
	Name string `json:"name,omitempty"`
	// Boot names the span in which PID, Born and Seen have a meaning.
	Boot string `json:"boot,omitempty"`
	PID  int    `json:"pid,omitempty"`
	// Born and Seen are when the process started and when it was last known
	// to exist, by the clock of the system's process table.
	Born time.Duration `json:"born,omitempty"`
	Seen time.Duration `json:"seen,omitempty"`
}

// Table lists a system's live processes.
type Table struct {
	Boot      string
	Processes []Process
}

// Process is a row of a [Table].
type Process struct {
	PID, Parent, Session int
	Born                 time.Duration
	// Tokens holds what the process carries in its environment and its limits.
	Tokens []hostwide.Token
	Keeper bool
}

// identity tells a process from a later one with the same pid.
type identity struct {
	pid  int
	born time.Duration
}

func (p Process) identity() identity { return identity{p.PID, p.Born} }

// Note takes what matters from a NAME=value of the process's environment.
func (p *Process) Note(variable string) {
	switch name, value, _ := strings.Cut(variable, "="); name {
	case hostwide.TokenVariable:
		if token, err := strconv.ParseUint(value, 10, 64); err == nil {
			p.Tokens = append(p.Tokens, hostwide.Token(token))
		}
	case hostwide.KeeperVariable:
		p.Keeper = true
	}
}

// ParseStat reads Linux's /proc/PID/stat. A zombie is not alive, unless threads of it are.
func ParseStat(pid int, stat string) (p Process, alive bool) {
	const state, parent, session, threads, start = 0, 1, 3, 17, 19
	const tick = 10 * time.Millisecond
	// The fields follow the program's name, which may hold any character.
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) <= start {
		return Process{}, false
	}
	number := func(field int) int {
		n, _ := strconv.Atoi(fields[field])
		return n
	}
	p = Process{PID: pid, Parent: number(parent), Session: number(session), Born: time.Duration(number(start)) * tick}
	return p, fields[state] != "Z" && fields[state] != "X" || number(threads) > 1
}

// members returns the processes that descend from the trees. It starts from those that are
// known to, and adds their children and whoever shares their session: every session in a
// tree was made by that tree.
func members(trees []Tree, table Table, known func(Process) bool) []Process {
	tokens, sessions, pids := map[hostwide.Token]bool{}, map[int]bool{}, map[int]bool{}
	for _, tree := range trees {
		tokens[tree.Token] = true
		if tree.ownsSession(table) {
			sessions[tree.PID] = true
		}
	}
	marked := func(p Process) bool {
		return slices.ContainsFunc(p.Tokens, func(token hostwide.Token) bool { return tokens[token] })
	}
	var found []Process
	for before := -1; len(found) > before; {
		before = len(found)
		for _, p := range table.Processes {
			if !p.Keeper && !pids[p.PID] && (pids[p.Parent] || sessions[p.Session] || marked(p) || known(p)) {
				found = append(found, p)
				pids[p.PID], sessions[p.Session] = true, p.Session > 1
			}
		}
	}
	return found
}

// ownsSession reports whether the session numbered t.PID is still the one that t began.
// A pid is not reused while a session bears it, so one member that is old enough proves it.
func (t Tree) ownsSession(table Table) bool {
	reused := slices.ContainsFunc(table.Processes, func(p Process) bool { return p.PID == t.PID && p.Born != t.Born })
	if t.PID == 0 || t.Boot != table.Boot || reused {
		return false
	}
	return slices.ContainsFunc(table.Processes, func(p Process) bool {
		return p.Session == t.PID && p.Born >= t.Born && p.Born <= max(t.Born, t.Seen)+noReuseWithin
	})
}

// Marked returns the trees whose token reads as mark.
func Marked(trees []Tree, mark string) []Tree {
	return slices.DeleteFunc(trees, func(t Tree) bool { return t.Token.String() != mark })
}

// RunsIn reports whether the started process itself is in the table.
func (t Tree) RunsIn(table Table) bool {
	return t.Boot == table.Boot && slices.ContainsFunc(table.Processes, func(p Process) bool { return p.identity() == identity{t.PID, t.Born} })
}
