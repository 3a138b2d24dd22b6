package runners

import "time"

// Container is a container to create. A zero field means the image's or the
// engine's default, and fields mean what they mean on Docker.
type Container struct {
	Name     string            `json:"name"`
	Image    string            `json:"image"`
	Platform string            `json:"platform,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`

	// Entrypoint and Command are the image's when nil, and cleared when empty.
	Entrypoint []string `json:"entrypoint,omitzero"`
	Command    []string `json:"command,omitzero"`
	// Env holds NAME=value pairs; a name alone unsets the image's variable.
	Env        []string `json:"env,omitempty"`
	Dir        string   `json:"dir,omitempty"`
	User       string   `json:"user,omitempty"`
	Groups     []string `json:"groups,omitempty"`
	Init       bool     `json:"init,omitempty"`
	TTY        bool     `json:"tty,omitempty"`
	OpenStdin  bool     `json:"open_stdin,omitempty"`
	StopSignal string   `json:"stop_signal,omitempty"`
	// Restart is "always", "unless-stopped" or "on-failure", which MaxRestarts bounds.
	Restart     string `json:"restart,omitempty"`
	MaxRestarts int    `json:"max_restarts,omitempty"`
	// Health is only for the engine's own display; an engine that cannot schedule it leaves it out.
	Health *Health `json:"health,omitempty"`

	Mounts []Mount `json:"mounts,omitempty"`
	// VolumesFrom holds container names, each with an optional ":ro" or ":rw".
	VolumesFrom []string `json:"volumes_from,omitempty"`

	Networking Networking `json:"networking,omitzero"`
	Isolation  Isolation  `json:"isolation,omitzero"`
	Limits     Limits     `json:"limits,omitzero"`
	// Controlled is set if other programs may stop, pause, start and replace it.
	Controlled bool `json:"controlled,omitempty"`
}

// Health is a container's health check.
type Health struct {
	// Test begins with "CMD", "CMD-SHELL" or "NONE". If it is empty the image's applies.
	Test          []string      `json:"test,omitempty"`
	Interval      time.Duration `json:"interval_ns,omitempty"`
	Timeout       time.Duration `json:"timeout_ns,omitempty"`
	StartPeriod   time.Duration `json:"start_period_ns,omitempty"`
	StartInterval time.Duration `json:"start_interval_ns,omitempty"`
	Retries       int           `json:"retries,omitempty"`
}

// MountType is a kind of [Mount].
type MountType string

// The kinds of mount.
const (
	MountBind   MountType = "bind"
	MountVolume MountType = "volume"
	MountTmpfs  MountType = "tmpfs"
)

// Mount puts a host path, a volume or a tmpfs into a container.
type Mount struct {
	Type MountType `json:"type"`
	// Source is a path on the engine's machine or a volume's name; empty for an anonymous volume.
	Source   string `json:"source,omitempty"`
	Target   string `json:"target"`
	ReadOnly bool   `json:"read_only,omitempty"`
	// CreateSource makes a folder at a bind's missing source, which is otherwise an error.
	CreateSource bool   `json:"create_source,omitempty"`
	Propagation  string `json:"propagation,omitempty"`
	// Relabel gives a bind's source the SELinux label that containers share.
	Relabel bool `json:"relabel,omitempty"`
	// NoCopy leaves a new volume or tmpfs empty rather than filled with what it covers.
	NoCopy bool `json:"no_copy,omitempty"`
	// Subpath is the part of a volume to mount. It must exist when the container starts; see [EngineInfo].
	Subpath string `json:"subpath,omitempty"`
	// Options holds a tmpfs's mount options, such as "size=1048576" and "mode=1777".
	Options []string `json:"options,omitempty"`
}

// Networking is how a container is connected and named.
type Networking struct {
	// Mode is "none", "host", "bridge" or "container:NAME"; empty when Networks is used.
	Mode string `json:"mode,omitempty"`
	// Networks are all joined before the container starts, the primary one first.
	Networks []Attachment `json:"networks,omitempty"`
	Ports    []Port       `json:"ports,omitempty"`
	// Expose holds single ports, as in "5432/tcp".
	Expose     []string `json:"expose,omitempty"`
	Hostname   string   `json:"hostname,omitempty"`
	Domainname string   `json:"domainname,omitempty"`
	// ExtraHosts holds "name:address" pairs; the address may be "host-gateway".
	ExtraHosts []string `json:"extra_hosts,omitempty"`
	DNS        []string `json:"dns,omitempty"`
	DNSSearch  []string `json:"dns_search,omitempty"`
	DNSOptions []string `json:"dns_options,omitempty"`
}

// Attachment joins a container to a network.
type Attachment struct {
	Network string   `json:"network"`
	Aliases []string `json:"aliases,omitempty"`
	IPv4    string   `json:"ipv4,omitempty"`
	IPv6    string   `json:"ipv6,omitempty"`
	MAC     string   `json:"mac,omitempty"`
}

// Port publishes a container's port on the engine's machine.
type Port struct {
	Container int `json:"container"`
	// Protocol is "tcp" or "udp".
	Protocol string `json:"protocol"`
	// HostIP is empty, or as an engine reports it "0.0.0.0", for all addresses.
	HostIP string `json:"host_ip,omitempty"`
	// Host is zero where the engine is to pick.
	Host int `json:"host,omitempty"`
	// Among, if Host is zero, asks a [Sandbox] for the first free port of a range.
	Among PortRange `json:"among,omitzero"`
	// AlsoIPv6 and AlsoGateway ask for the same host port on ::1, and at the address of host-gateway.
	// A runner leaves out what it cannot do.
	AlsoIPv6    bool `json:"also_ipv6,omitempty"`
	AlsoGateway bool `json:"also_gateway,omitempty"`
}

// PortRange includes both of its ends.
type PortRange struct {
	First int `json:"first"`
	Last  int `json:"last"`
}

// Isolation is what a container may do and which namespaces it shares.
type Isolation struct {
	Privileged   bool     `json:"privileged,omitempty"`
	ReadOnlyRoot bool     `json:"read_only_root,omitempty"`
	CapAdd       []string `json:"cap_add,omitempty"`
	CapDrop      []string `json:"cap_drop,omitempty"`
	// SecurityOptions are written as in Compose: "no-new-privileges", "seccomp=unconfined", "label=disable".
	// A seccomp profile is a path on the Host.
	SecurityOptions []string          `json:"security_options,omitempty"`
	Devices         []Device          `json:"devices,omitempty"`
	Sysctls         map[string]string `json:"sysctls,omitempty"`
	// PID and IPC are "host" or "container:NAME"; IPC also "shareable", "private" or "none".
	PID          string `json:"pid,omitempty"`
	IPC          string `json:"ipc,omitempty"`
	UTS          string `json:"uts,omitempty"`
	UserNS       string `json:"userns,omitempty"`
	CgroupNS     string `json:"cgroupns,omitempty"`
	CgroupParent string `json:"cgroup_parent,omitempty"`
	Runtime      string `json:"runtime,omitempty"`
}

// Device hands a host device to a container.
type Device struct {
	Source string `json:"source"`
	Target string `json:"target"`
	// Permissions holds some of the letters r, w and m.
	Permissions string `json:"permissions"`
}

// Limits bounds a container's resources. Sizes are in bytes.
type Limits struct {
	CPUs              float64 `json:"cpus,omitempty"`
	CPUShares         int64   `json:"cpu_shares,omitempty"`
	CPUSet            string  `json:"cpuset,omitempty"`
	Memory            int64   `json:"memory,omitempty"`
	MemoryReservation int64   `json:"memory_reservation,omitempty"`
	// MemorySwap bounds memory and swap together; -1 leaves swap unbounded.
	MemorySwap  int64    `json:"memory_swap,omitempty"`
	Pids        int64    `json:"pids,omitempty"`
	ShmSize     int64    `json:"shm_size,omitempty"`
	OOMScoreAdj int      `json:"oom_score_adj,omitempty"`
	Ulimits     []Ulimit `json:"ulimits,omitempty"`
}

// Ulimit is one resource limit of a process, named as in "nofile". -1 is no limit.
type Ulimit struct {
	Name string `json:"name"`
	Soft int64  `json:"soft"`
	Hard int64  `json:"hard"`
}
