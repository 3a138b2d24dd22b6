package runnertest

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/runners"
)

func statusField(name string) string { return `awk '/^` + name + `:/ {print $2}' /proc/self/status` }

func checkContainerDefaults(c *engineCase) {
	c.sees(runners.Container{},
		`env | cut -d= -f1 | grep -vE '^(PWD|SHLVL|_)$' | sort`, "HOME HOSTNAME PATH",
		statusField("CapEff"), "00000000a80425fb",
		"echo $$", "1",
		"ls /sys/class/net | grep eth", "fails",
	)
}

func checkContainerProcess(c *engineCase) {
	c.sees(runners.Container{
		Env: []string{"A=b=c", "EMPTY="}, Dir: "/new/dir", User: "12:34", Groups: []string{"56"}, Init: true, TTY: true, OpenStdin: true,
		Health: &runners.Health{Test: []string{"CMD", "true"}, Interval: time.Hour, StartInterval: time.Second},
	},
		"echo $A ${EMPTY+set} $PWD", "b=c set /new/dir",
		`id -u; id -G | tr ' ' '\n' | sort -u`, "12 34 56",
		statusField("CapEff"), "0000000000000000",
		"echo $PPID", "1",
		"test -t 0", "",
	)
	c.sees(runners.Container{OpenStdin: true}, "exec 3<&0; cat <&3 & sleep 0.2; kill $! && echo open", "open")
}

func checkMounts(c *engineCase) {
	dir, err := os.MkdirTemp("", "conform, a") // Unlike a test's own folder, one that a rootless engine can enter.
	assert.NilError(c, err)
	c.Cleanup(func() { os.RemoveAll(dir) })
	assert.NilError(c, os.Chmod(dir, 0o777))
	assert.NilError(c, os.WriteFile(filepath.Join(dir, "file"), []byte("bound"), 0o644))
	volume, uncopied := c.newName(), c.newName()
	for _, name := range []string{volume, uncopied} {
		assert.NilError(c, c.engine.CreateVolume(c.ctx, runners.Volume{Name: name, Labels: c.labels()}))
	}
	first := c.newName()
	c.sees(runners.Container{Name: first, Mounts: []runners.Mount{
		{Type: runners.MountBind, Source: dir, Target: "/rw", Relabel: true, Propagation: "rprivate"},
		{Type: runners.MountBind, Source: filepath.Join(dir, "file"), Target: "/ro", ReadOnly: true, CreateSource: true},
		{Type: runners.MountBind, Source: filepath.Join(dir, "new"), Target: "/new", CreateSource: true},
		{Type: runners.MountVolume, Source: volume, Target: "/named"},
		{Type: runners.MountVolume, Source: uncopied, Target: "/etc", NoCopy: true},
		{Type: runners.MountVolume, Target: "/anonymous"},
		{Type: runners.MountTmpfs, Target: "/memory", Options: []string{"size=1048576", "mode=1770"}},
	}},
		"cat /ro; echo >/ro", "boundfails",
		"mkdir /named/kept && touch /rw/written /named/kept/inner && test -d /rw/new", "",
		"ls /etc/passwd", "fails",
		"stat -c %a /memory; grep ' /memory ' /proc/mounts | grep -oE 'noexec|size=1024k'", "1770 noexec size=1024k",
		`grep ' /anonymous ' /proc/self/mountinfo | grep -oE '[0-9a-f]{64}' | head -n 1 >/rw/anonymous`, "",
	)
	c.sees(runners.Container{VolumesFrom: []string{first + ":ro"}}, "ls /named; touch /named/more", "kept fails")
	part := runners.Container{Mounts: []runners.Mount{{Type: runners.MountVolume, Source: volume, Subpath: "kept", Target: "/part"}}}
	if c.engine.Info().Subpaths {
		c.sees(part, "ls /part", "inner")
	} else {
		_, err := c.engine.CreateContainer(c.ctx, c.complete(part))
		assert.ErrorContains(c, err, "subpath")
	}

	anonymous, err := os.ReadFile(filepath.Join(dir, "anonymous"))
	assert.NilError(c, err)
	exists := func() bool {
		all, err := c.engine.List(c.ctx, runners.KindVolume, "")
		assert.NilError(c, err)
		return slices.ContainsFunc(all, func(r runners.Resource) bool { return r.Name+"\n" == string(anonymous) })
	}
	assert.Check(c, exists())
	for _, container := range c.list(runners.KindContainer) {
		assert.NilError(c, c.engine.Remove(c.ctx, container))
	}
	assert.Check(c, !exists(), "the anonymous volume outlived its containers")
	assert.Equal(c, len(c.list(runners.KindVolume)), 2)

	missing := c.complete(runners.Container{
		Command: []string{"true"}, Mounts: []runners.Mount{{Type: runners.MountBind, Source: filepath.Join(dir, "missing"), Target: "/m"}},
	})
	if _, err = c.engine.CreateContainer(c.ctx, missing); err == nil {
		err = c.engine.Start(c.ctx, missing.Name)
	}
	assert.ErrorContains(c, err, "missing")
}

func checkIsolation(c *engineCase) {
	c.sees(runners.Container{Isolation: runners.Isolation{
		ReadOnlyRoot:    true,
		CapDrop:         []string{"ALL"},
		CapAdd:          []string{"chown", "CAP_KILL"},
		SecurityOptions: []string{"no-new-privileges:true", "seccomp=unconfined", "label=disable"},
		Devices:         []runners.Device{{Source: "/dev/zero", Target: "/dev/nought", Permissions: "rw"}},
		Sysctls:         map[string]string{"net.core.somaxconn": "321"},
		IPC:             "private",
		Runtime:         "runc",
	}},
		"touch /file || touch /tmp/file || touch /run/file", "fails",
		statusField("CapEff"), "0000000000000021",
		statusField("NoNewPrivs"), "1",
		"head -c 3 /dev/nought | wc -c", "3",
		"cat /proc/sys/net/core/somaxconn", "321",
	)
	privileged := c.create(runners.Container{Command: inShell("mount -t tmpfs none /dev/shm"), Isolation: runners.Isolation{Privileged: true}})
	if err := c.engine.Start(c.ctx, privileged); !lacksCapabilities(err) {
		assert.NilError(c, err)
		assert.Equal(c, c.wait(privileged), 0)
	}
	_, err := c.engine.CreateContainer(c.ctx, c.complete(runners.Container{
		Command: []string{"true"}, Isolation: runners.Isolation{SecurityOptions: []string{"nonsense=1"}},
	}))
	assert.ErrorContains(c, err, "nonsense")
}

// lacksCapabilities reports whether the engine asked for every capability, and is itself in a container that has fewer.
func lacksCapabilities(err error) bool {
	return err != nil && strings.Contains(err.Error(), "unable to apply caps")
}

func checkNamespaces(c *engineCase) {
	owner := c.idle(runners.Container{Isolation: runners.Isolation{IPC: "shareable"}})
	const namespaces = "for n in net ipc pid; do readlink /proc/self/ns/$n; done | xargs"
	_, want := c.exec(owner, runners.Exec{Args: inShell(namespaces)})
	c.sees(runners.Container{
		Networking: runners.Networking{Mode: "container:" + owner},
		Isolation:  runners.Isolation{PID: "container:" + owner, IPC: "container:" + owner},
	}, namespaces, want)
	assert.NilError(c, c.engine.Remove(c.ctx, runners.Resource{Kind: runners.KindContainer, Name: owner}))

	hosts := func(kind string) string {
		link, err := os.Readlink("/proc/self/ns/" + kind)
		assert.NilError(c, err)
		return link
	}
	c.sees(runners.Container{
		Networking: runners.Networking{Mode: "host"},
		Isolation:  runners.Isolation{UTS: "host", CgroupNS: "host", UserNS: "host"},
	},
		"readlink /proc/self/ns/net", hosts("net"),
		"readlink /proc/self/ns/uts", hosts("uts"),
		"readlink /proc/self/ns/cgroup", hosts("cgroup"),
	)
}

func checkLimits(c *engineCase) {
	limits := runners.Limits{
		CPUs: 0.5, CPUShares: 1024, CPUSet: "0", Memory: 64 << 20, MemoryReservation: 32 << 20, MemorySwap: 64 << 20, Pids: 50,
		ShmSize: 2 << 20, OOMScoreAdj: 900, Ulimits: []runners.Ulimit{{Name: "nofile", Soft: 500, Hard: 600}},
	}
	checks := []string{
		"grep /dev/shm /proc/mounts | tail -n 1 | grep -o 'size=[0-9]*k'", "size=2048k",
		"cat /proc/self/oom_score_adj", "900",
		"ulimit -Sn; ulimit -Hn", "500 600",
	}
	cgroup := func(enforced bool, v1, v2, want string) {
		if enforced {
			checks = append(checks, "cd /sys/fs/cgroup; (cat "+v1+" || cat "+v2+") | cut -d' ' -f1", want)
		}
	}
	enforces := c.engine.Info().Enforces
	cgroup(enforces.Memory, "memory/memory.limit_in_bytes", "memory.max", strconv.Itoa(64<<20))
	cgroup(enforces.CPUs, "cpu/cpu.cfs_quota_us", "cpu.max", "50000")
	cgroup(enforces.CPUs, "cpuset/cpuset.cpus", "cpuset.cpus", "0")
	cgroup(enforces.Pids, "pids/pids.max", "pids.max", "50")
	c.sees(runners.Container{Limits: limits}, checks...)

	if enforces.Memory {
		greedy := c.start(runners.Container{Limits: limits, Command: []string{"dd", "if=/dev/zero", "of=/dev/null", "bs=200M", "count=1"}})
		assert.Equal(c, c.wait(greedy), 137)
	}
}
