package podman

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	oci "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/engineapi"
)

type securitySpec struct {
	Privileged      bool              `json:"privileged"`
	ReadOnly        bool              `json:"read_only_filesystem"`
	CapAdd          []string          `json:"cap_add,omitempty"`
	CapDrop         []string          `json:"cap_drop,omitempty"`
	NoNewPrivileges bool              `json:"no_new_privileges,omitempty"`
	SELinux         []string          `json:"selinux_opts,omitempty"`
	AppArmor        string            `json:"apparmor_profile,omitempty"`
	Seccomp         string            `json:"seccomp_profile_path,omitempty"`
	Mask            []string          `json:"mask,omitempty"`
	Unmask          []string          `json:"unmask,omitempty"`
	Devices         []oci.LinuxDevice `json:"devices,omitempty"`
	Sysctl          map[string]string `json:"sysctl,omitempty"`
	PidNS           namespace         `json:"pidns,omitzero"`
	IpcNS           namespace         `json:"ipcns,omitzero"`
	UtsNS           namespace         `json:"utsns,omitzero"`
	UserNS          namespace         `json:"userns,omitzero"`
	CgroupNS        namespace         `json:"cgroupns,omitzero"`
	CgroupParent    string            `json:"cgroup_parent,omitempty"`
	Runtime         string            `json:"oci_runtime,omitempty"`
}

type namespace struct {
	Mode  string `json:"nsmode"`
	Value string `json:"value,omitempty"`
}

func parseNamespace(text string) namespace {
	mode, value, _ := strings.Cut(text, ":")
	return namespace{mode, value}
}

func newSecuritySpec(isolation runners.Isolation) (securitySpec, error) {
	s := securitySpec{
		Privileged:   isolation.Privileged,
		ReadOnly:     isolation.ReadOnlyRoot,
		PidNS:        parseNamespace(isolation.PID),
		IpcNS:        parseNamespace(isolation.IPC),
		UtsNS:        parseNamespace(isolation.UTS),
		UserNS:       parseNamespace(isolation.UserNS),
		CgroupNS:     parseNamespace(isolation.CgroupNS),
		CgroupParent: isolation.CgroupParent,
		Runtime:      isolation.Runtime,
	}
	s.CapAdd, s.CapDrop = capabilities(isolation)
	for _, device := range isolation.Devices {
		path := device.Source + ":" + cmp.Or(device.Target, device.Source) + ":" + cmp.Or(device.Permissions, "rwm")
		s.Devices = append(s.Devices, oci.LinuxDevice{Path: path})
	}
	for _, option := range isolation.SecurityOptions {
		if err := s.apply(option); err != nil {
			return s, err
		}
	}
	return s, nil
}

// capabilities follows Docker, where one that is both added and dropped is added.
func capabilities(isolation runners.Isolation) (add, drop []string) {
	for _, name := range isolation.CapAdd {
		add = append(add, strings.TrimPrefix(strings.ToUpper(name), "CAP_"))
	}
	for _, name := range isolation.CapDrop {
		if name = strings.TrimPrefix(strings.ToUpper(name), "CAP_"); !slices.Contains(add, name) {
			drop = append(drop, name)
		}
	}
	return add, drop
}

func (s *securitySpec) apply(option string) error {
	switch name, value := engineapi.SecurityOption(option); {
	case name == "no-new-privileges":
		s.NoNewPrivileges = value != "false"
	case name == "label":
		s.SELinux = append(s.SELinux, value)
	case name == "apparmor":
		s.AppArmor = value
	case name == "seccomp" && value == "builtin":
	case name == "seccomp":
		s.Seccomp = machinePath(value)
	case name == "systempaths" && value == "unconfined":
		s.Unmask = append(s.Unmask, "ALL")
	case name == "mask":
		s.Mask = append(s.Mask, strings.Split(value, ":")...)
	case name == "unmask":
		s.Unmask = append(s.Unmask, strings.Split(value, ":")...)
	default:
		return fmt.Errorf("%q is not a security option that Podman knows", option)
	}
	return nil
}

// grantDockerCapabilities adds what Docker grants by default and Podman does not, such as ping's NET_RAW.
// It is only for a container that runs as root: Podman hands added capabilities to any user.
func (s *securitySpec) grantDockerCapabilities() {
	if s.Privileged || slices.Contains(s.CapDrop, "ALL") || slices.Contains(s.CapAdd, "ALL") {
		return
	}
	for _, name := range []string{"AUDIT_WRITE", "MKNOD", "NET_RAW", "SYS_CHROOT"} {
		if !slices.Contains(s.CapDrop, name) && !slices.Contains(s.CapAdd, name) {
			s.CapAdd = append(s.CapAdd, name)
		}
	}
}
