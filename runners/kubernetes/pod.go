package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/kubernetes/internal/api"
)

const (
	// schedulePatience is how long a pod may find no node. An autoscaler has told by then that it is adding one.
	schedulePatience = 20 * time.Second
	// repairPatience is how long a volume or a network may fail to be set up.
	repairPatience = 2 * time.Minute
	// noSubPath is in the kubelet's complaints of a part of the claim that it cannot mount. They give no reason.
	noSubPath = " subPath "
)

// pod is one of a sandbox's.
type pod struct {
	identity
	pods *pods
	name string
	// alive ends, with the reason, when the pod is of no more use.
	alive context.Context
	lose  context.CancelCauseFunc
	shell *shell

	// These are guarded by the lock of pods. known is when the pod was last known to exist.
	status  api.PodStatus
	known   time.Time
	removed bool
	// ip is set once it has one, and up once all its containers have run.
	// Neither goes back: a kubelet that restarts may report less for a moment.
	ip string
	up bool

	// naming guards hosts, which is the text that this program has last given the pod.
	naming sync.Mutex
	hosts  string
}

func (p *pod) gone() error { return clusterError(runAgain, "the pod of %s was deleted", p.Title) }

// failure returns why a pod can no longer be used, in the cluster's words, or nil.
func (p *pod) failure(found api.Pod) error {
	status := found.Status
	if disruption := status.Condition("DisruptionTarget"); disruption.Status == "True" {
		return clusterError(runAgain, "the cluster took the pod of %s away: %s", p.Title, disruption.Explanation)
	} else if status.Reason != "" && status.Phase != "Pending" {
		return clusterError(runAgain, "the cluster ended the pod of %s: %s", p.Title, status.Explanation)
	} else if !found.Meta.DeletionTimestamp.IsZero() {
		return p.gone()
	}
	// Only the node controller sets the one without the other.
	if ready := status.Condition("Ready"); ready.Status == "False" && ready.Reason != "ReadinessGatesNotReady" && status.Condition("ContainersReady").Status == "True" {
		return clusterError(runAgain, "the node of %s no longer answers: %s", p.Title, api.Explanation{Reason: "NodeNotReady", Message: ready.Message})
	}
	for _, container := range status.ContainerStatuses {
		waiting, ended := container.State.Waiting, container.State.Terminated
		fix := func(usual string) string {
			if container.Name == helperContainer && (waiting != nil || ended.ExitCode == 1) {
				return "Set CUEBOX_HELPER_IMAGE to an image of a static BusyBox that the nodes can pull."
			}
			return usual
		}
		switch {
		case ended != nil && ended.Reason == "OOMKilled" && container.Name == serviceContainer:
			return fmt.Errorf("%s was %w", p.Title, errOutOfMemory)
		case ended != nil:
			return clusterError(fix(runAgain), "the container %s in the pod of %s ended with status %d: %s", container.Name, p.Title, ended.ExitCode, strings.TrimSpace(ended.String()))
		case waiting == nil || strings.Contains(waiting.Message, "QPS exceeded") || strings.Contains(waiting.Message, noSubPath):
			// The kubelet tries again, and awaitUp sees whether that can succeed.
		case strings.Contains(waiting.Reason, "Image"):
			return clusterError(fix("See that the nodes can reach its registry, and may pull it."), "a node cannot pull an image for %s: %s", p.Title, waiting)
		case strings.HasSuffix(waiting.Reason, "Error"):
			return clusterError("Check the service's user, working_dir and mounts.", "the pod of %s cannot start: %s", p.Title, waiting)
		}
	}
	return nil
}

// observe takes in what the cluster says of the pod. The caller holds the lock of pods.
func (p *pod) observe(found api.Pod) {
	containers := found.Status.ContainerStatuses
	running := len(containers) > 0 && !slices.ContainsFunc(containers, func(c api.ContainerStatus) bool { return c.State.Running == nil })
	p.status, p.known, p.ip = found.Status, time.Now(), cmp.Or(found.Status.PodIP, p.ip)
	p.up = p.up || running && p.ip != ""
	if err := p.failure(found); err != nil {
		p.lose(err)
	}
}

func (p *pod) address() (ip string, up bool) {
	p.pods.mu.Lock()
	defer p.pods.mu.Unlock()
	return p.ip, p.up
}

// within returns a context that also ends when the pod is lost, and for that reason.
func (p *pod) within(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	if p.alive.Err() != nil {
		cancel(context.Cause(p.alive))
	}
	stop := context.AfterFunc(p.alive, func() { cancel(context.Cause(p.alive)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// awaitUp waits for as long as a pull takes, but not for a pod that is stuck.
func (p *pod) awaitUp(ctx context.Context) error {
	ctx, done := p.within(ctx)
	defer done()
	var up, foldersMade bool
	for began := time.Now(); ; {
		round, cancel := context.WithTimeout(ctx, schedulePatience)
		err := p.pods.await(round, func() bool {
			up = p.up
			return up || !foldersMade && folderFailure(p.status) != nil
		})
		cancel()
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(err, context.DeadlineExceeded):
			err = p.stuck(ctx, time.Since(began))
		case err != nil || up:
			return err
		default:
			foldersMade, err = true, p.makeFolders(ctx)
		}
		if err != nil && ctx.Err() == nil {
			p.lose(err)
		}
	}
}

// folderFailure returns the kubelet's complaint of a folder that it cannot make, or nil.
func folderFailure(status api.PodStatus) *api.Explanation {
	for _, container := range status.ContainerStatuses {
		if waiting := container.State.Waiting; waiting != nil && strings.Contains(waiting.Message, noSubPath) {
			return waiting
		}
	}
	return nil
}

// makeFolders does what the kubelet failed at, to learn why. It succeeds if another pod only made the folder at the same moment.
func (p *pod) makeFolders(ctx context.Context) error {
	files, err := p.pods.find(ctx, filesContainer)
	if err != nil {
		return err
	}
	const script = `[ -e "$1" ] || mkdir -p "$1" || exit; case $(realpath "$1") in "$2"/*) ;; *) echo "a link leads out of the volume" >&2; exit 1 ;; esac`
	for _, mount := range p.Stored {
		err := files.mustRun(ctx, helperContainer, nil, nil, script, path.Join(claimDir, mount.Path), claimDir)
		if _, unavailable := errors.AsType[*runners.UnavailableError](err); unavailable {
			return err
		} else if err == nil {
			continue
		}
		message := fmt.Sprintf("the folder that %s mounts at %s cannot be made: %v", p.Title, mount.Target, err)
		if regexp.MustCompile(`No space|quota|Permission denied|Read-only`).MatchString(err.Error()) {
			return clusterError("Raise kubernetes.storage if the claim is full, or name a kubernetes.storage_class that root can write to.", "%s", message)
		}
		return &runners.Failure{Message: message, Fix: "Correct the volume's subpath."}
	}
	return nil
}

// stuck returns why a pod that has been awaited for so long will not start, or nil if it still may.
func (p *pod) stuck(ctx context.Context, waited time.Duration) error {
	p.pods.mu.Lock()
	status := p.status
	p.pods.mu.Unlock()
	if complaint := folderFailure(status); complaint != nil && waited >= repairPatience {
		return clusterError(runAgain, "the pod of %s cannot start: %s", p.Title, complaint)
	}
	events := p.events(ctx, p.name)
	if p.Name == filesContainer {
		ofClaim := p.events(ctx, claimName(p.pods.sandbox))
		if last := len(ofClaim) - 1; last >= 0 && ofClaim[last].Type == "Warning" {
			return clusterError("Name a class that the cluster has in kubernetes.storage_class.", "the claim for the sandbox's files and volumes cannot be bound: %s", ofClaim[last].Explanation)
		}
	}
	if scheduled := status.Condition("PodScheduled"); scheduled.Status == "False" {
		growing := slices.ContainsFunc(events, func(e api.Event) bool { return e.Reason == "TriggeredScaleUp" || e.Reason == "Nominated" })
		awaitsClaim := strings.Contains(scheduled.Message, "unbound immediate PersistentVolumeClaims")
		if growing || awaitsClaim && waited < repairPatience {
			return nil
		}
		return clusterError("Lower the service's limits, or run again when the nodes have room.", "the pod of %s cannot be scheduled: %s", p.Title, scheduled.Explanation)
	}
	if last := len(events) - 1; last >= 0 && events[last].Type == "Warning" && waited >= repairPatience {
		return clusterError(runAgain, "the pod of %s does not start: %s", p.Title, events[last].Explanation)
	}
	return nil
}

func (p *pod) events(ctx context.Context, object string) []api.Event {
	client := p.pods.client
	// Without them the pod's own status must do.
	list, _ := api.Get[api.List[api.Event]](ctx, client, client.Path(api.Events)+"?fieldSelector="+url.QueryEscape("involvedObject.name="+object))
	return list.Items
}
