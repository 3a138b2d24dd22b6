//go:build unix

package local

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/cuebox/cuebox/runners/internal/hostwide"
)

const (
	// noReuseWithin is a time too short for the system to run through all its pids.
	noReuseWithin = 2 * time.Second
	// killPatience bounds the wait for a process that is stuck in the kernel.
	killPatience = 30 * time.Second
)

// entry is a live process in the system's table.
type entry struct {
	identity
	parent, session int
}

// identity tells a process from a later one with the same pid.
type identity struct {
	pid  int
	born time.Duration
}

// killTrees stops the trees' processes until it finds no new one, so that none can fork out
// of sight or orphan a child. Then it kills them and waits until they are gone.
func killTrees(ctx context.Context, trees []tree) error {
	caught := map[identity]error{}
	deadline := time.Now().Add(killPatience)
	for pause := time.Millisecond; ; {
		table, err := processTable()
		if err != nil {
			return fmt.Errorf("list processes: %w", err)
		}
		members := membersOf(trees, table, caught)
		late := time.Now().After(deadline)
		if freeze(members, caught) && !late {
			continue
		}
		var denied []error
		for _, member := range members {
			if caught[member] != nil {
				denied = append(denied, caught[member])
			}
			_ = syscall.Kill(member.pid, syscall.SIGKILL)
		}
		if len(denied) == len(members) {
			return errors.Join(denied...)
		}
		if late {
			return fmt.Errorf("process %d was killed but has not ended", members[0].pid)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
			pause = min(2*pause, 100*time.Millisecond)
		}
	}
}

// freeze stops the members not yet caught, and reports whether there were any.
func freeze(members []identity, caught map[identity]error) (fresh bool) {
	for _, member := range members {
		if _, known := caught[member]; known {
			continue
		}
		caught[member] = nil
		if errors.Is(syscall.Kill(member.pid, syscall.SIGSTOP), syscall.EPERM) {
			caught[member] = fmt.Errorf("process %d now belongs to another user: end it with `sudo kill -9 %[1]d`", member.pid)
			continue
		}
		fresh = true
	}
	return fresh
}

// membersOf returns the processes that descend from the trees. It starts from those that
// are known to, and adds their children and whoever shares their session: every session
// in a tree was made by that tree.
func membersOf(trees []tree, table []entry, caught map[identity]error) []identity {
	boot, self := currentBoot(), os.Getpid()
	tokens, sessions, pids := map[hostwide.Token]bool{}, map[int]bool{}, map[int]bool{}
	oldest := tableClock()
	for _, t := range trees {
		tokens[t.Token] = true
		oldest = min(oldest, t.Born)
		if t.Boot == boot && t.ownsSession(table) {
			sessions[t.PID] = true
		}
	}
	var members []identity
	admit := func(e entry) {
		members = append(members, e.identity)
		pids[e.pid], sessions[e.session] = true, e.session > 1
	}
	var others []entry
	for _, e := range table {
		if e.born < oldest || e.pid == self {
			continue
		}
		token, keeper := readMarks(environOf(e.pid))
		_, known := caught[e.identity]
		switch {
		case keeper:
		case known, tokens[token], tokens[brandOf(e.pid)]:
			admit(e)
		default:
			others = append(others, e)
		}
	}
	for before := -1; len(members) > before; {
		before = len(members)
		for _, e := range others {
			if !pids[e.pid] && (pids[e.parent] || sessions[e.session]) {
				admit(e)
			}
		}
	}
	return members
}

// ownsSession reports whether the session numbered t.PID is still the one that t began.
// A pid is not reused while a session bears it, so one member that is old enough proves it.
func (t tree) ownsSession(table []entry) bool {
	if t.PID == 0 || slices.ContainsFunc(table, func(e entry) bool { return e.pid == t.PID && e.born != t.Born }) {
		return false
	}
	return slices.ContainsFunc(table, func(e entry) bool {
		return e.session == t.PID && e.born >= t.Born && e.born <= max(t.Born, t.Seen)+noReuseWithin
	})
}

// readMarks looks through NUL-separated variables.
func readMarks(environ []byte) (token hostwide.Token, keeper bool) {
	for variable := range bytes.SplitSeq(environ, []byte{0}) {
		switch name, value, _ := bytes.Cut(variable, []byte{'='}); string(name) {
		case hostwide.TokenVariable:
			_, _ = fmt.Sscan(string(value), &token)
		case hostwide.KeeperVariable:
			keeper = true
		}
	}
	return token, keeper
}
