package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/carry"
	"github.com/cuebox/cuebox/runners/kubernetes/internal/api"
)

const (
	// filesContainer is the name in the identity of the pod that holds the claim. No container can have it.
	filesContainer = "(files)"
	// claimDir is where that pod mounts it.
	claimDir = "/claim"
	// workspaceFolder is the part of the claim that holds the copy of the workspace.
	workspaceFolder = "workspace"
	// sendLimit bounds the sending of what a process wrote, which has no context by then.
	sendLimit = 10 * time.Minute
)

// store is the one claim that holds a sandbox's volumes and its copy of the workspace, and the pod through which they are reached.
// All pods that mount a part of it are on that pod's node, so any class of storage will do.
type store struct {
	sandbox   *sandbox
	workspace *carry.Workspace
	creating  sync.Mutex
	ending    atomic.Bool
}

func newStore(s *sandbox, host runners.HostInfo, scratch string) *store {
	st := &store{sandbox: s}
	// Containers see the owner that they would see through a bind.
	owner := carry.Owner{UID: max(host.UID, 0), GID: max(host.GID, 0)}
	st.workspace = carry.NewWorkspace(st.exec, path.Join(claimDir, workspaceFolder), owner, scratch)
	return st
}

func claimName(sandbox string) string { return runners.ProjectName(sandbox) }

func claimVolume(sandbox string) api.Volume {
	return api.Volume{Name: "claim", Claim: api.ClaimName{ClaimName: claimName(sandbox)}}
}

// volumePath is a volume's folder in the claim.
func volumePath(name string) string { return "volume-" + name }

// create makes the claim and its pod unless they exist, and waits for neither.
func (st *store) create(ctx context.Context) error {
	st.creating.Lock()
	defer st.creating.Unlock()
	s := st.sandbox
	if _, err := s.pods.find(ctx, filesContainer); !errors.Is(err, runners.ErrNotFound) {
		return err
	}
	meta, err := s.anchor.own(ctx, claimName(s.id), filesRole)
	if err != nil {
		return err
	}
	claim := api.Claim{Meta: meta}
	claim.Spec.AccessModes, claim.Spec.StorageClassName = []string{"ReadWriteOnce"}, s.cluster.settings.StorageClass
	claim.Spec.Resources.Requests.Storage = fmt.Sprint(s.cluster.settings.Storage)
	if claim, err = api.Create(ctx, s.cluster.client, api.Claims, meta.Name, claim); err != nil {
		return createError("the claim for the sandbox's files and volumes", err)
	} else if claim.Spec.StorageClassName == "" {
		return clusterError("Set kubernetes.storage_class in the profile.", "binds and volumes need a claim, and the cluster has no default class of storage")
	}
	holder := ownContainer(helperContainer, s.cluster.helperImage, "sh", "-c", "trap exit TERM; while :; do sleep 86400 & wait; done")
	holder.VolumeMounts = []api.VolumeMount{{Name: claimVolume(s.id).Name, MountPath: claimDir}}
	spec := baseSpec(filesRole)
	spec.Containers, spec.Volumes = []api.Container{holder}, []api.Volume{claimVolume(s.id)}
	meta.Name = s.podName("files")
	_, err = s.pods.create(ctx, api.Pod{Meta: meta, Spec: spec}, identity{Name: filesContainer, Title: "the sandbox's files"})
	return err
}

// pod returns it once it is up. To a sandbox that is being removed, one that is lost or not up is not found.
func (st *store) pod(ctx context.Context) (*pod, error) {
	p, err := st.sandbox.pods.find(ctx, filesContainer)
	if err != nil {
		return nil, err
	}
	if _, up := p.address(); st.ending.Load() && (!up || p.alive.Err() != nil) {
		return nil, fmt.Errorf("the pod of the sandbox's files: %w", runners.ErrNotFound)
	}
	return p, p.awaitUp(ctx)
}

// exec is a [carry.Exec], whose scripts prove their own ends.
func (st *store) exec(ctx context.Context, args []string, streams runners.Streams) (int, error) {
	p, err := st.pod(ctx)
	if err != nil {
		return 0, err
	}
	return p.execInHelper(ctx, args, streams)
}

// retryOnce repeats a transfer whose connection broke. An outage also breaks those that are idle.
func retryOnce(ctx context.Context, transfer func(context.Context) error) error {
	err := transfer(ctx)
	if _, lost := errors.AsType[*runners.UnavailableError](err); lost && ctx.Err() == nil {
		return transfer(ctx)
	}
	return err
}

func (st *store) refresh(ctx context.Context) error { return retryOnce(ctx, st.workspace.Refresh) }

// leave sends what a process of this machine wrote, even if ctx has ended.
func (st *store) leave(ctx context.Context) error {
	if st.ending.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sendLimit)
	defer cancel()
	if st.workspace.Leave(ctx) == nil {
		return nil
	}
	return st.workspace.Refresh(ctx) // the second try, after an outage
}

// mounts returns a container's binds and volumes, and sends what it binds. owner names its anonymous volumes.
func (st *store) mounts(ctx context.Context, workload runners.Workload, owner string) (stored []storedMount, err error) {
	own := workload.Container.Mounts
	for _, from := range workload.Container.VolumesFrom {
		inherited, err := st.inherit(ctx, from)
		if err != nil {
			return nil, err
		}
		for _, mount := range inherited {
			if !slices.ContainsFunc(own, func(other runners.Mount) bool { return path.Clean(other.Target) == mount.Target }) {
				stored = append(slices.DeleteFunc(stored, func(other storedMount) bool { return other.Target == mount.Target }), mount)
			}
		}
	}
	for i, mount := range own {
		if mount.Type == runners.MountTmpfs {
			continue
		}
		if err := st.create(ctx); err != nil {
			return nil, err
		}
		found := storedMount{Target: path.Clean(mount.Target), ReadOnly: mount.ReadOnly}
		if mount.Type == runners.MountBind {
			if found.Path, err = st.send(ctx, mount); err != nil {
				return nil, err
			}
		} else {
			if mount.Source == "" {
				mount.Source = fmt.Sprint(owner, "-", i)
			}
			found.Path, found.fills = path.Join(volumePath(mount.Source), mount.Subpath), mount.Subpath == ""
			found.copies = found.fills && !mount.NoCopy
		}
		stored = append(stored, found)
	}
	return stored, nil
}

// inherit returns the mounts of a container that volumes_from names.
func (st *store) inherit(ctx context.Context, from string) ([]storedMount, error) {
	name, access, _ := strings.Cut(from, ":")
	p, err := st.sandbox.pods.find(ctx, name)
	if err != nil {
		return nil, err
	}
	if len(p.Private) > 0 {
		return nil, &runners.Failure{
			Message: fmt.Sprintf("volumes_from cannot share %s, which only the image of %s declares", p.Private[0], p.Title),
			Fix:     "List it under the volumes of " + p.Title + ".",
		}
	}
	mounts := slices.Clone(p.Stored)
	for i := range mounts {
		mounts[i].ReadOnly, mounts[i].fills, mounts[i].copies = mounts[i].ReadOnly || access == "ro", false, false
	}
	// They are filled as that pod is set up.
	return mounts, st.sandbox.awaitSetup(ctx, p)
}

// send returns the path of a bind's source in the claim. It must be there before the pod is, or the kubelet makes a folder of it.
func (st *store) send(ctx context.Context, mount runners.Mount) (string, error) {
	if _, err := os.Stat(mount.Source); errors.Is(err, fs.ErrNotExist) && mount.CreateSource {
		if err := os.MkdirAll(mount.Source, 0o755); err != nil {
			return "", err
		}
	} else if err != nil {
		return "", fmt.Errorf("the source of the bind at %s: %w", mount.Target, err)
	}
	if _, err := st.pod(ctx); err != nil {
		return "", err
	}
	var name string
	err := retryOnce(ctx, func(ctx context.Context) (err error) {
		name, err = st.workspace.Mount(ctx, mount.Source, !mount.ReadOnly)
		return err
	})
	if err == nil && name == "" {
		err = &runners.Failure{Message: mount.Source + " leads out of the workspace, and pods mount only that", Fix: "Move it into the workspace, or widen workspace.root."}
	}
	return path.Join(workspaceFolder, name), err
}

func (st *store) removeVolume(ctx context.Context, name string) error {
	p, err := st.pod(ctx)
	if errors.Is(err, runners.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return p.mustRun(ctx, helperContainer, nil, nil, `rm -rf "$1" "$1.known" "$1.lock"`, path.Join(claimDir, volumePath(name)))
}
