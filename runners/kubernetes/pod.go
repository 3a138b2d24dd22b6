package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cuebox/cuebox/runners/kubernetes/internal/api"
)

const (
	// schedulePatience is how long a pod may find no node. An autoscaler has told by then that it is adding one.
	schedulePatience = 20 * time.Second
	// repairPatience is how long a volume or a network may fail to be set up.
	repairPatience = 2 * time.Minute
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
	latest  api.Pod
	known   time.Time
	removed bool

	// naming guards hosts, which is the text that this program has last given the pod.
	naming sync.Mutex
	hosts  string
}

func (p *pod) gone() error { return troubled("", "the pod of %s was deleted", p.Title) }

// trouble returns why a pod can no longer be used, in the cluster's words, or nil.
func (p *pod) trouble(found api.Pod) error {
	status := found.Status
	if disruption := status.Condition("DisruptionTarget"); disruption.Status == "True" {
		return troubled("", "the cluster took the pod of %s away: %s", p.Title, disruption.Words)
	} else if status.Reason != "" && status.Phase != "Pending" {
		return troubled("", "the cluster ended the pod of %s: %s", p.Title, status.Words)
	} else if !found.Meta.DeletionTimestamp.IsZero() {
		return p.gone()
	}
	// Only the node controller sets the one without the other.
	if ready := status.Condition("Ready"); ready.Status == "False" && ready.Reason != "ReadinessGatesNotReady" && status.Condition("ContainersReady").Status == "True" {
		return troubled("", "the node of %s no longer answers: %s", p.Title, api.Words{Reason: "NodeNotReady", Message: ready.Message})
	}
	for _, container := range status.ContainerStatuses {
		waiting, ended := container.State.Waiting, container.State.Terminated
		switch {
		case ended != nil && ended.Reason == "OOMKilled" && container.Name == serviceContainer:
			return fmt.Errorf("%s was %w", p.Title, errOutOfMemory)
		case ended != nil:
			return troubled("", "the container %s in the pod of %s ended with status %d: %s", container.Name, p.Title, ended.ExitCode, strings.TrimSpace(ended.String()))
		case waiting == nil || strings.Contains(waiting.Message, "QPS exceeded"):
		case strings.Contains(waiting.Message, "failed to create subPath directory"): // another pod made it at that moment; the kubelet tries again
		case strings.Contains(waiting.Reason, "Image"):
			fix := "See that the nodes can reach its registry, and may pull it."
			if container.Name == helperContainer {
				fix = "Set CUEBOX_HELPER_IMAGE to an image of a static BusyBox that the nodes can pull."
			}
			return troubled(fix, "a node cannot pull an image for %s: %s", p.Title, waiting)
		case strings.HasSuffix(waiting.Reason, "Error"):
			return troubled("", "the pod of %s cannot start: %s", p.Title, waiting)
		}
	}
	return nil
}

// isUp reports whether all its containers run. The caller holds the lock of pods.
func (p *pod) isUp() bool {
	status := p.latest.Status
	return status.PodIP != "" && len(status.ContainerStatuses) > 0 &&
		!slices.ContainsFunc(status.ContainerStatuses, func(c api.ContainerStatus) bool { return c.State.Running == nil })
}

func (p *pod) status() (status api.PodStatus, up bool) {
	p.pods.mu.Lock()
	defer p.pods.mu.Unlock()
	return p.latest.Status, p.isUp()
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
	for began := time.Now(); ; {
		round, cancel := context.WithTimeout(ctx, schedulePatience)
		err := p.pods.await(round, p.isUp)
		cancel()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		if err := p.stuck(ctx, time.Since(began)); err != nil {
			p.lose(err)
		}
	}
}

// stuck returns why a pod that has been awaited for so long will not start, or nil if it still may.
func (p *pod) stuck(ctx context.Context, waited time.Duration) error {
	status, _ := p.status()
	events := p.events(ctx, p.name)
	if p.Name == filesContainer {
		ofClaim := p.events(ctx, claimName(p.pods.sandbox))
		if last := len(ofClaim) - 1; last >= 0 && ofClaim[last].Type == "Warning" {
			return troubled("See kubernetes.storage_class.", "the claim for the sandbox's files and volumes is not met: %s", ofClaim[last].Words)
		}
	}
	if scheduled := status.Condition("PodScheduled"); scheduled.Status == "False" {
		growing := slices.ContainsFunc(events, func(e api.Event) bool { return e.Reason == "TriggeredScaleUp" || e.Reason == "Nominated" })
		awaitsClaim := strings.Contains(scheduled.Message, "unbound immediate PersistentVolumeClaims")
		if growing || awaitsClaim && waited < repairPatience {
			return nil
		}
		return troubled("", "the pod of %s cannot be scheduled: %s", p.Title, scheduled.Words)
	}
	if last := len(events) - 1; last >= 0 && events[last].Type == "Warning" && waited >= repairPatience {
		return troubled("", "the pod of %s does not start: %s", p.Title, events[last].Words)
	}
	return nil
}

func (p *pod) events(ctx context.Context, object string) []api.Event {
	client := p.pods.client
	// Without them the pod's own status must do.
	list, _ := api.Get[api.List[api.Event]](ctx, client, client.Path(api.Events)+"?fieldSelector="+url.QueryEscape("involvedObject.name="+object))
	return list.Items
}
