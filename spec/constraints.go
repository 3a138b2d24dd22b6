package spec

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/cuebox/cuebox/spec/internal/tree"
)

// Constraints bounds a run in time, and through its Limits in all else.
type Constraints struct {
	Timeout time.Duration
	TTL     time.Duration
	MaxTTL  time.Duration
	Limits
	// Written says where each field that is not a default was set, by its name in a spec.
	Written map[string]Position
}

// Limits is what a sandbox's commands and containers are held to. A zero field sets no limit.
// A nil list is absent, and an empty one permits nothing.
type Limits struct {
	CPUs         float64 `json:"cpus,omitempty"`
	Memory       Size    `json:"memory,omitempty"`
	Pids         int64   `json:"pids,omitempty"`
	MaxOutput    Size    `json:"max_output,omitempty"`
	MaxFileSize  Size    `json:"max_file_size,omitempty"`
	ReadOnlyRoot bool    `json:"read_only_root,omitempty"`
	// Network is "open", "services" or "none".
	Network string `json:"network,omitempty"`
	// AllowedHosts holds NAME and *.NAME, either with an optional :PORT, in lower case. It comes with the network "services".
	AllowedHosts []string `json:"allowed_hosts,omitzero"`
	// HostCeilings and AuditHosts come with it too, from the engine: the lists of the policies, and whether only those count.
	HostCeilings [][]string `json:"host_ceilings,omitempty"`
	AuditHosts   bool       `json:"audit_hosts,omitempty"`
	// The paths are absolute and slash-separated. Those within the workspace are left out, as it is always allowed.
	AllowedReadPaths  []string `json:"allowed_read_paths,omitzero"`
	AllowedWritePaths []string `json:"allowed_write_paths,omitzero"`
	CommandAllowlist  []string `json:"command_allowlist,omitzero"`
	CommandDenylist   []string `json:"command_denylist,omitempty"`
	// ExecutionMode is "local_only" or "prefer_docker".
	ExecutionMode string `json:"execution_mode,omitempty"`
	ForceDocker   bool   `json:"force_docker,omitempty"`
}

// Offline reports whether the network is limited.
func (l Limits) Offline() bool { return l.Network == "services" || l.Network == "none" }

// LimitsWrites reports whether only the workspace and the allowed paths may be written.
func (l Limits) LimitsWrites() bool {
	return l.ReadOnlyRoot || l.AllowedReadPaths != nil || l.AllowedWritePaths != nil
}

// Isolates reports whether any limit takes the kernel to enforce it.
func (l Limits) Isolates() bool {
	return l.Offline() || l.LimitsWrites() || l.CPUs > 0 || l.Memory > 0 || l.Pids > 0 || l.MaxFileSize > 0
}

// LeavesHost reports whether steps may not run on the host.
func (l Limits) LeavesHost() bool { return l.ForceDocker || l.ExecutionMode == "prefer_docker" }

// smallestMemory is the least that Docker grants a container.
const smallestMemory Size = 6 << 20

// settle completes decoded constraints from their tree, whose path is field. Relative paths start at root.
func (c *Constraints) settle(written *tree.Node, field string, fallback Position, root string, environ []string) (problems Problems) {
	c.Written = map[string]Position{}
	for _, n := range written.Fields() {
		if !n.Implied {
			c.Written[n.Key] = cmp.Or(n.Pos, fallback)
		}
	}
	c.AllowedReadPaths = outsidePaths(c.AllowedReadPaths, root, environ)
	c.AllowedWritePaths = outsidePaths(c.AllowedWritePaths, root, environ)
	if c.Memory != 0 && c.Memory < smallestMemory {
		problems = append(problems, Problem{
			Pos: c.Written["memory"], Field: field + ".memory", Message: fmt.Sprintf("%s is less than the minimum of %s", c.Memory, smallestMemory),
		})
	}
	for _, key := range []string{"allowed_read_paths", "allowed_write_paths"} {
		for _, entry := range written.Get(key).Strings() {
			if strings.ContainsAny(entry.Text, "*?$") {
				problems = append(problems, Problem{
					Pos: entry.Pos, Field: field + "." + key, Message: fmt.Sprintf("%q is not a plain path: patterns and variables are not expanded", entry.Text),
					Fix: "name a file or a folder, which covers all that is in it",
				})
			}
		}
	}
	return append(problems, c.settleHosts(written, field)...)
}

func (d *draft) checkConstraints() {
	written, fallback := d.tree.Get("constraints"), cmp.Or(d.tree.Get("extends").Position(), d.tree.Pos)
	d.problems = append(d.problems, d.profile.Constraints.settle(written, d.field+".constraints", fallback, d.profile.Root, d.spec.options.Environ)...)
}
