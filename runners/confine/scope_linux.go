package confine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
	"golang.org/x/sys/unix"

	"github.com/cuebox/cuebox/runners"
)

// moving is global because a process is in one cgroup, however many hosts it has.
var moving sync.Mutex

// userBus does not go by XDG_RUNTIME_DIR, which a job that a system service started lacks.
func userBus() string { return fmt.Sprintf("/run/user/%d/bus", os.Getuid()) }

// delegable reports whether the user's systemd runs, and can hand a controller on to a scope.
func (h hierarchy) delegable(c controller, bus string) bool {
	manager := fmt.Sprintf("user.slice/user-%[1]d.slice/user@%[1]d.service", os.Getuid())
	controllers, _ := os.ReadFile(filepath.Join(h.mount, manager, "cgroup.controllers")) // Without the file it does not run.
	return h.unified && c.isIn(string(controllers)) && unix.Access(bus, unix.W_OK) == nil
}

// cgroupsFor returns the hierarchies, once this process is where it can enforce the limits.
// A login's own cgroup is root's, so it may have to ask for a scope. If that fails, the hierarchies say why.
func cgroupsFor(ctx context.Context, limits runners.Confinement) hierarchies {
	moving.Lock()
	defer moving.Unlock()
	all := findCgroups()
	for c, h := range all {
		if h.byScope && h.settings(c, limits) != nil {
			err := h.enterScope(ctx)
			all = findCgroups()
			for c, h := range all {
				h.byScope, h.scopeErr = false, err
				all[c] = h
			}
			break
		}
	}
	return all
}

// enterScope moves this process into a scope that is delegated to it. systemd removes that when its last process has ended.
func (h hierarchy) enterScope(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	manager, err := systemd.NewConnection(func() (*dbus.Conn, error) {
		return dbus.Connect("unix:path="+userBus(), dbus.WithContext(ctx))
	})
	if err != nil {
		return err
	}
	defer manager.Close()
	result := make(chan string, 1)
	_, err = manager.StartTransientUnitContext(ctx, "cuebox-"+rand.Text()+".scope", "fail", []systemd.Property{
		systemd.PropDescription("cuebox and its limited steps"),
		systemd.PropPids(uint32(os.Getpid())),
		{Name: "Delegate", Value: dbus.MakeVariant(true)},
		{Name: "CollectMode", Value: dbus.MakeVariant("inactive-or-failed")},
	}, result)
	if err != nil {
		return err
	}
	select {
	case outcome := <-result:
		if outcome != "done" {
			return fmt.Errorf("the job's result is %q", outcome)
		}
	case <-ctx.Done():
		return ctx.Err()
	}
	memberships, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return err
	}
	return handDown(ctx, filepath.Join(h.mount, h.membership("", string(memberships))))
}

// handDown gives a cgroup's controllers to its children. The kernel allows that only once it holds no process itself.
func handDown(ctx context.Context, dir string) error {
	leaf := filepath.Join(dir, "main")
	if err := os.Mkdir(leaf, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	available, err := os.ReadFile(filepath.Join(dir, "cgroup.controllers"))
	if err != nil {
		return err
	}
	var enable strings.Builder
	for _, c := range []controller{cpu, memory, pids} {
		if c.isIn(string(available)) {
			enable.WriteString(" +" + string(c))
		}
	}
	for {
		// Other steps start meanwhile. One that cannot be moved has ended, or keeps the cgroup busy.
		members, _ := os.ReadFile(filepath.Join(dir, "cgroup.procs"))
		for pid := range strings.FieldsSeq(string(members)) {
			_ = writeSetting(filepath.Join(leaf, "cgroup.procs"), pid)
		}
		if err := writeSetting(filepath.Join(dir, "cgroup.subtree_control"), enable.String()); !errors.Is(err, unix.EBUSY) || ctx.Err() != nil {
			return err
		}
		time.Sleep(5 * time.Millisecond)
	}
}
