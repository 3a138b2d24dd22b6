package confine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/hostwide"
)

type controller string

const (
	cpu    controller = "cpu"
	memory controller = "memory"
	pids   controller = "pids"
)

// hierarchy is a mounted tree of cgroups.
type hierarchy struct {
	mount string
	// parent is where this user can make a cgroup that has the controller; "" if nowhere.
	parent  string
	unified bool
	// byScope is set if there is no parent yet, and a systemd scope would be one.
	byScope bool
	// scopeErr is why the scope was not given.
	scopeErr error
}

type hierarchies map[controller]hierarchy

func findCgroups() hierarchies {
	// What cannot be read yields no hierarchy, which is reported where one is needed.
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	memberships, _ := os.ReadFile("/proc/self/cgroup")
	return parseCgroups(string(mounts), string(memberships), userBus())
}

func parseCgroups(mountinfo, memberships, bus string) hierarchies {
	found := hierarchies{}
	for line := range strings.Lines(mountinfo) {
		before, after, _ := strings.Cut(line, " - ")
		place, kind := strings.Fields(before), strings.Fields(after)
		if len(place) < 5 || len(kind) < 3 || !strings.HasPrefix(kind[0], "cgroup") {
			continue
		}
		for _, c := range []controller{cpu, memory, pids} {
			h := hierarchy{mount: place[4], unified: kind[0] == "cgroup2"}
			if found[c].parent != "" || !h.unified && !c.isIn(kind[2]) {
				continue
			}
			if own, err := filepath.Rel(place[3], h.membership(c, memberships)); err == nil && filepath.IsLocal(own) {
				h.parent = h.parentFor(c, filepath.Join(h.mount, own))
			}
			h.byScope = h.parent == "" && h.delegable(c, bus)
			if _, seen := found[c]; !seen || !h.unified || h.parent != "" {
				found[c] = h
			}
		}
	}
	return found
}

func (c controller) isIn(list string) bool {
	return slices.Contains(strings.Fields(strings.ReplaceAll(list, ",", " ")), string(c))
}

func (h hierarchy) membership(c controller, memberships string) string {
	for line := range strings.Lines(memberships) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) == 3 && (h.unified && fields[1] == "" || !h.unified && c.isIn(fields[1])) {
			return fields[2]
		}
	}
	return ""
}

// parentFor starts from the caller's own cgroup. In version 2 a cgroup that has processes gives its
// children no controllers, so the nearest ancestor that is delegated to the user serves instead.
func (h hierarchy) parentFor(c controller, own string) string {
	for dir := own; strings.HasPrefix(dir, h.mount); dir = filepath.Dir(dir) {
		if unix.Access(dir, unix.W_OK) != nil || unix.Access(filepath.Join(dir, "cgroup.procs"), unix.W_OK) != nil {
			break
		}
		if !h.unified {
			return dir
		}
		if given, _ := os.ReadFile(filepath.Join(dir, "cgroup.subtree_control")); c.isIn(string(given)) {
			return dir
		}
	}
	return ""
}

func (all hierarchies) enforcement(c controller) runners.Mechanism {
	switch h := all[c]; {
	case h.byScope:
		return runners.Mechanism{Means: "cgroup v2, in a systemd scope"}
	case h.parent == "" && h.scopeErr != nil:
		return runners.Mechanism{WhyNot: fmt.Sprintf("systemd gave no scope (%v); run the step in a container", h.scopeErr)}
	case h.parent == "":
		return runners.Mechanism{WhyNot: fmt.Sprintf("this user has no writable cgroup with the %s controller; "+
			"on cgroup v2 start the user's systemd with `sudo loginctl enable-linger $USER`, or run the step in a container", c)}
	case h.unified:
		return runners.Mechanism{Means: "cgroup v2"}
	}
	return runners.Mechanism{Means: "cgroup v1"}
}

// setting is a file of a cgroup to write. The kernel may lack an optional one.
type setting struct {
	file, value string
	optional    bool
}

func (h hierarchy) settings(c controller, limits runners.Confinement) []setting {
	const period, leastQuota = 100_000, 1_000 // microseconds
	quota, bytes := strconv.Itoa(max(int(limits.CPUs*period), leastQuota)), strconv.FormatInt(limits.Memory, 10)
	switch {
	case c == pids && limits.Pids > 0:
		return []setting{{"pids.max", strconv.FormatInt(limits.Pids, 10), false}}
	case c == cpu && limits.CPUs > 0 && h.unified:
		return []setting{{"cpu.max", quota + " " + strconv.Itoa(period), false}}
	case c == cpu && limits.CPUs > 0:
		return []setting{{"cpu.cfs_period_us", strconv.Itoa(period), false}, {"cpu.cfs_quota_us", quota, false}}
	case c == memory && limits.Memory > 0 && h.unified:
		return []setting{{"memory.max", bytes, false}, {"memory.swap.max", "0", true}}
	case c == memory && limits.Memory > 0:
		return []setting{{"memory.limit_in_bytes", bytes, false}, {"memory.memsw.limit_in_bytes", bytes, true}, {"memory.swappiness", "0", true}}
	}
	return nil
}

// cgroup holds the folders that bound one process tree, one for each hierarchy.
type cgroup []string

// A cgroup's name tells its sandbox, so that no record is needed to find it again.
func cgroupPrefix(sandbox string) string { return "cuebox-" + hostwide.FileName(sandbox) + "-" }

// create returns what it made even if it fails.
func (all hierarchies) create(sandbox string, limits runners.Confinement) (group cgroup, err error) {
	name := cgroupPrefix(sandbox) + rand.Text()
	for c, h := range all {
		settings := h.settings(c, limits)
		if len(settings) == 0 || h.parent == "" {
			continue
		}
		dir := filepath.Join(all.commonParent(h, limits), name)
		if !slices.Contains(group, dir) {
			if err := os.Mkdir(dir, 0o755); err != nil {
				return group, fmt.Errorf("make a cgroup: %w", err)
			}
			group = append(group, dir)
		}
		for _, s := range settings {
			if err := writeSetting(filepath.Join(dir, s.file), s.value); err != nil && (!s.optional || !errors.Is(err, fs.ErrNotExist)) {
				return group, fmt.Errorf("limit %s to %s: %w", c, s.value, err)
			}
		}
	}
	return group, nil
}

// commonParent is the highest parent that a wanted controller of the hierarchy needs, since a
// process is in only one of its cgroups. A controller that is given at one level is given above it.
func (all hierarchies) commonParent(h hierarchy, limits runners.Confinement) string {
	parent := h.parent
	for c, other := range all {
		if other.mount == h.mount && other.parent != "" && len(other.parent) < len(parent) && other.settings(c, limits) != nil {
			parent = other.parent
		}
	}
	return parent
}

func writeSetting(path, value string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(value)
	return err
}

// of finds a sandbox's cgroups anywhere: the program that made them may have been in another.
func (all hierarchies) of(sandbox string) (group cgroup) {
	prefix, walked := cgroupPrefix(sandbox), map[string]bool{}
	for _, h := range all {
		if walked[h.mount] {
			continue
		}
		walked[h.mount] = true
		_ = filepath.WalkDir(h.mount, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && strings.HasPrefix(entry.Name(), prefix) {
				group = append(group, path)
			}
			return nil // Other programs' cgroups come and go.
		})
	}
	return group
}

var oomKills = regexp.MustCompile(`(?m)^oom_kill [1-9]`)

func (g cgroup) outOfMemory() bool {
	return slices.ContainsFunc(g, func(dir string) bool {
		v1, _ := os.ReadFile(filepath.Join(dir, "memory.oom_control"))
		v2, _ := os.ReadFile(filepath.Join(dir, "memory.events"))
		return oomKills.Match(v1) || oomKills.Match(v2)
	})
}

func (g cgroup) tryRemove() (failures error) {
	for _, dir := range g {
		if err := unix.Rmdir(dir); err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENODEV) {
			failures = errors.Join(failures, fmt.Errorf("remove the cgroup %s: %w", dir, err))
		}
	}
	return failures
}

// remove waits for killed processes to leave.
func (g cgroup) remove(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for {
		err := g.tryRemove()
		if !errors.Is(err, unix.EBUSY) || ctx.Err() != nil {
			return err
		}
		time.Sleep(5 * time.Millisecond)
	}
}
