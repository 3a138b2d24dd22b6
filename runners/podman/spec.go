package podman

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	oci "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/engineapi"
)

// spec is the body of libpod's create call. Podman's own type for it cannot be imported without C.
type spec struct {
	Name          string            `json:"name"`
	Image         string            `json:"image"`
	Labels        map[string]string `json:"labels,omitempty"`
	Entrypoint    []string          `json:"entrypoint,omitzero"`
	Command       []string          `json:"command,omitempty"`
	Env           map[string]string `json:"env,omitempty"`
	UnsetEnv      []string          `json:"unsetenv,omitempty"`
	WorkDir       string            `json:"work_dir,omitempty"`
	User          string            `json:"user,omitempty"`
	Groups        []string          `json:"groups,omitempty"`
	Init          bool              `json:"init,omitempty"`
	Terminal      bool              `json:"terminal,omitempty"`
	Stdin         bool              `json:"stdin,omitempty"`
	StopSignal    int               `json:"stop_signal,omitempty"`
	RestartPolicy string            `json:"restart_policy,omitempty"`
	RestartTries  int               `json:"restart_tries,omitempty"`

	Resources   *oci.LinuxResources `json:"resource_limits,omitempty"`
	Rlimits     []oci.POSIXRlimit   `json:"r_limits,omitempty"`
	ShmSize     int64               `json:"shm_size,omitempty"`
	OOMScoreAdj int                 `json:"oom_score_adj,omitempty"`

	dockerDefaults
	storageSpec
	networkSpec
	securitySpec
}

// dockerDefaults are the settings whose defaults on Podman differ from what Docker does.
type dockerDefaults struct {
	HTTPProxy        bool   `json:"httpproxy"`
	ManagePasswd     bool   `json:"manage_password"`
	ReadWriteTmpfs   bool   `json:"read_write_tmpfs"`
	CreateWorkingDir bool   `json:"create_working_dir"`
	Systemd          string `json:"systemd"`
	SdNotifyMode     string `json:"sdnotifyMode"`
	ImageVolumeMode  string `json:"image_volume_mode"`
	BaseHostsFile    string `json:"base_hosts_file"`
	Log              struct {
		Driver string `json:"driver"`
	} `json:"log_configuration"`
	Health struct {
		Test []string
	} `json:"healthconfig"`
}

func likeDocker() dockerDefaults {
	d := dockerDefaults{CreateWorkingDir: true, Systemd: "false", SdNotifyMode: "ignore", ImageVolumeMode: "anonymous", BaseHostsFile: "none"}
	// The journal cannot always be read back.
	d.Log.Driver = "k8s-file"
	// A health check needs a systemd timer, and where none can be made the start fails.
	d.Health.Test = []string{"NONE"}
	return d
}

// newSpec translates all of c that needs no question to the engine.
func newSpec(c runners.Container, info runners.EngineInfo) (*spec, error) {
	s := &spec{
		Name:           c.Name,
		Labels:         c.Labels,
		Entrypoint:     c.Entrypoint,
		Command:        c.Command,
		WorkDir:        c.Dir,
		User:           c.User,
		Groups:         c.Groups,
		Init:           c.Init,
		Terminal:       c.TTY,
		Stdin:          c.OpenStdin,
		RestartPolicy:  c.Restart,
		RestartTries:   c.MaxRestarts,
		Resources:      resources(c.Limits, info.Enforces),
		ShmSize:        c.Limits.ShmSize,
		OOMScoreAdj:    c.Limits.OOMScoreAdj,
		dockerDefaults: likeDocker(),
		storageSpec:    newStorageSpec(c),
	}
	s.setEnv(c.Env)
	for _, limit := range c.Limits.Ulimits {
		// -1 wraps around to the kernel's "unlimited".
		s.Rlimits = append(s.Rlimits, oci.POSIXRlimit{Type: limit.Name, Soft: uint64(limit.Soft), Hard: uint64(limit.Hard)})
	}
	var signalErr, networkErr, securityErr error
	s.StopSignal, signalErr = signalNumber(c.StopSignal)
	s.networkSpec, networkErr = newNetworkSpec(c.Networking)
	s.securitySpec, securityErr = newSecuritySpec(c.Isolation)

	s.Sysctl = map[string]string{}
	if s.NetNS.Mode == "bridge" {
		s.Sysctl["net.ipv4.ip_unprivileged_port_start"] = "0" // As on Docker, any user may listen on port 80.
	}
	// Podman has no field for the domain name, and the kernel lets only the real root set it this way.
	if domain := c.Networking.Domainname; domain != "" && !info.Rootless {
		s.Sysctl["kernel.domainname"] = domain
	} else if domain != "" {
		networkErr = errors.New("rootless Podman cannot set a domain name: write it into the hostname")
	}
	maps.Copy(s.Sysctl, c.Isolation.Sysctls)
	return s, errors.Join(signalErr, networkErr, securityErr, engineapi.CheckSubpaths(c, info))
}

func (s *spec) setEnv(pairs []string) {
	s.Env = map[string]string{}
	for _, pair := range pairs {
		if name, value, set := strings.Cut(pair, "="); set {
			s.Env[name] = value
		} else {
			delete(s.Env, name)
			s.UnsetEnv = append(s.UnsetEnv, name)
		}
	}
}

// resources leaves out the limits that the engine does not enforce, as Docker does; Podman would fail to start.
func resources(limits runners.Limits, enforces runners.Enforcement) *oci.LinuxResources {
	const period = 100_000
	var r oci.LinuxResources
	if cpu := (oci.LinuxCPU{Shares: unlessZero(uint64(limits.CPUShares)), Cpus: limits.CPUSet}); enforces.CPUs {
		if cpu.Quota = unlessZero(int64(limits.CPUs * period)); cpu.Quota != nil {
			cpu.Period = new(uint64(period))
		}
		r.CPU = unlessZero(cpu)
	}
	if enforces.Memory {
		r.Memory = unlessZero(oci.LinuxMemory{
			Limit: unlessZero(limits.Memory), Reservation: unlessZero(limits.MemoryReservation), Swap: unlessZero(limits.MemorySwap),
		})
	}
	if enforces.Pids {
		r.Pids = &oci.LinuxPids{Limit: -1} // Podman's default is 2048.
		if limits.Pids > 0 {
			r.Pids.Limit = limits.Pids
		}
	}
	if r.CPU == nil && r.Memory == nil && r.Pids == nil {
		return nil
	}
	return &r
}

func unlessZero[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

// signalNumber numbers a signal as Linux does, whatever this machine is.
func signalNumber(signal string) (int, error) {
	const (
		names = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT " +
			"CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"
		firstRealTime, lastRealTime = 34, 64
	)
	name := strings.TrimPrefix(strings.ToUpper(signal), "SIG")
	if i := slices.Index(strings.Fields(names), name); i >= 0 || signal == "" {
		return i + 1, nil
	}
	base := 0
	if offset, ok := strings.CutPrefix(name, "RTMIN"); ok {
		base, name = firstRealTime, offset
	} else if offset, ok := strings.CutPrefix(name, "RTMAX"); ok {
		base, name = lastRealTime, offset
	}
	offset, err := strconv.Atoi(name)
	if number := base + offset; (err == nil || name == "") && number > 0 && number <= lastRealTime {
		return number, nil
	}
	return 0, fmt.Errorf("%q is not a signal", signal)
}
