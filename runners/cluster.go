package runners

import (
	"context"
	"time"
)

// Cluster says where in a cluster sandboxes live, and how images get there. An empty field means the default.
type Cluster struct {
	Context   string `json:"context,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	// Registry takes the images that are built, and Mirror stands in for Docker Hub.
	Registry string `json:"registry,omitempty"`
	Mirror   string `json:"mirror,omitempty"`
	// Builder is the address of a BuildKit.
	Builder string `json:"builder,omitempty"`
	// StorageClass and Storage, in bytes, describe the room for a sandbox's files and volumes.
	StorageClass string `json:"storage_class,omitempty"`
	Storage      int64  `json:"storage,omitempty"`
}

// Lease is a sandbox's time in a place that cleans up by itself.
type Lease interface {
	// KeepUntil lets the sandbox outlast this program. It returns [ErrNotFound] if the place has nothing of it.
	KeepUntil(ctx context.Context, end time.Time) error
}

// Refuser tells a plan what a [Sandbox] would refuse. It asks nothing.
type Refuser interface {
	Refusals(need Need) []Refusal
}

// Need is something that a sandbox is to be asked for: one field is set.
type Need struct {
	Workload *Workload
	Shared   *Shared
	Image    *ImageRequest
	Build    *Build
}

// Refusal is a part of a [Need] that cannot be met.
type Refusal struct {
	// Key is the one that asks for it in a Compose file, such as "devices".
	Key string
	// Reason says why, in one line. Fix is empty unless there is a better one than to do without.
	Reason, Fix string
}
