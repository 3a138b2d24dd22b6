package confine

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"gotest.tools/v3/fs"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/local"
)

// enforces reports whether the limits hold here, and asserts that a start is refused if not.
func (b *box) enforces(limits runners.Confinement) bool {
	if checkSupport(b.Confines(b.t.Context()), limits) == nil {
		return true
	}
	_, err := b.StartConfined(b.t.Context(), b.command("true", runners.Streams{}), limits)
	assert.ErrorContains(b.t, err, "no writable cgroup")
	return false
}

func TestPids(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	const forks = `for i in $(seq %d); do sleep 30 & done`
	b.stops(runners.Confinement{Pids: 8}, fmt.Sprintf(forks, 7))  // with two shells
	b.allows(runners.Confinement{Pids: 8}, fmt.Sprintf(forks, 7)) // with one
	b.allows(runners.Confinement{Pids: 1}, "true")
}

func TestFileSize(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.allows(runners.Confinement{MaxFileSize: 4096}, `head -c 4096 /dev/zero >file`)
	b.stops(runners.Confinement{MaxFileSize: 4096}, `ulimit -f unlimited || true; head -c 4097 /dev/zero >file`)
}

func TestPowerShellStartsUnderAFileSizeLimit(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	script := "HOME=$PWD " + testbed.Tool(t, "pwsh") + " -NoProfile -Command 1+1"
	assert.Equal(t, b.allows(runners.Confinement{MaxFileSize: 1 << 20, ReadOnlyRoot: true}, script), "2\n")
}

func TestMemory(t *testing.T) {
	t.Parallel()
	b, limits := newBox(t), runners.Confinement{Memory: 48 << 20}
	if !b.enforces(limits) {
		return
	}
	b.stops(limits, `$SELF act allocate 96`)
	for script, want := range map[string]bool{`$SELF act allocate 96 || true`: true, `$SELF act allocate 1; kill -9 $$`: false} {
		assert.Equal(t, b.begin(limits, script, runners.Streams{}).OutOfMemory(), want, script)
	}
	assert.Equal(t, len(findCgroups().of(b.sandbox)), 0)
	assert.Equal(t, b.allows(limits, `ls /sys/fs/cgroup`), "")
}

func TestCPUs(t *testing.T) {
	t.Parallel()
	b, limits := newBox(t), runners.Confinement{CPUs: 0.01}
	if !b.enforces(limits) {
		return
	}
	// The child keeps the cgroup, whose count of throttled periods is the evidence.
	b.allows(limits, `sleep 60 & i=0; while [ $i -lt 8000 ]; do i=$((i+1)); done`)
	stat, err := os.ReadFile(filepath.Join(findCgroups().of(b.sandbox)[0], "cpu.stat"))
	assert.NilError(t, err)
	assert.Assert(t, regexp.MustCompile(`nr_throttled [1-9]`).Match(stat), "%s", stat)
}

func TestUnifiedHierarchyUsesTheNearestDelegatedParent(t *testing.T) {
	level := func(given string, more ...fs.PathOp) []fs.PathOp {
		return append(more, fs.WithFile("cgroup.procs", ""), fs.WithFile("cgroup.subtree_control", given))
	}
	root := fs.NewDir(t, "cgroup", fs.WithDir("user", level("memory pids\n",
		fs.WithDir("app", level("pids\n", fs.WithDir("shell", level("")...))...))...))
	found := parseCgroups("30 1 0:26 / "+root.Path()+" rw - cgroup2 cgroup2 rw\n", "0::/user/app/shell\n", "")
	assert.Equal(t, found.enforcement(memory).Means, "cgroup v2")
	assert.Assert(t, !found.enforcement(cpu).Enforced())
	assert.Equal(t, found.commonParent(found[pids], runners.Confinement{Pids: 1}), root.Join("user", "app"))
	assert.Equal(t, found.commonParent(found[pids], runners.Confinement{Pids: 1, Memory: 1}), root.Join("user"))
}

func TestALoginGetsTheControllersThatItsSystemdHas(t *testing.T) {
	root := t.TempDir()
	manager := fmt.Sprintf("%s/user.slice/user-%[2]d.slice/user@%[2]d.service", root, os.Getuid())
	assert.NilError(t, os.MkdirAll(manager, 0o755))
	assert.NilError(t, os.WriteFile(manager+"/cgroup.controllers", []byte("memory pids\n"), 0o644))
	find := func(bus string) hierarchies {
		return parseCgroups("30 1 0:26 / "+root+" rw - cgroup2 cgroup2 rw\n", "0::/user.slice/session-1.scope\n", bus)
	}
	bus := fs.NewFile(t, "bus").Path()
	assert.Equal(t, find(bus).enforcement(memory).Means, "cgroup v2, in a systemd scope")
	assert.Assert(t, !find(bus).enforcement(cpu).Enforced())
	assert.Assert(t, is.Contains(find(bus+".absent").enforcement(memory).WhyNot, "sudo loginctl enable-linger $USER"))
}

// ubuntu is a host with the given value of AppArmor's setting, for a user who is not root.
type ubuntu struct {
	runners.Host
	restricted string
}

func (ubuntu) Info() runners.HostInfo { return runners.HostInfo{OS: "linux", UID: 1000} }

func (u ubuntu) ReadFile(_ context.Context, path string) ([]byte, error) {
	if path != "/proc/sys/kernel/apparmor_restrict_unprivileged_userns" {
		return nil, os.ErrNotExist
	}
	return []byte(u.restricted + "\n"), nil
}

func TestUbuntusRefusalNamesTheCommandThatLiftsIt(t *testing.T) {
	machine, err := local.Open(t.TempDir(), nil)
	assert.NilError(t, err)
	for restricted, want := range map[string]string{
		"1": "`sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`",
		"0": "the helper /bin/false did not answer",
	} {
		support := newHost(ubuntu{machine, restricted}, []string{"/bin/false"}).Confines(t.Context())
		assert.Check(t, is.Contains(support.Isolation.WhyNot, want))
	}
}

func BenchmarkStart(b *testing.B) {
	box := newBox(b)
	for b.Loop() {
		box.allows(locked, "true")
	}
}
