package kubernetes

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/kubernetes/internal/api"
)

const (
	// lease is how long a sandbox outlasts the last sign of a program that uses it. It covers [api.Patience] and a heartbeat.
	lease     = 75 * time.Second
	heartbeat = 15 * time.Second
)

// anchor is the Job that owns all of a sandbox. It runs no pod. At its deadline it fails, and the cluster deletes it and what it owns.
type anchor struct {
	cluster *cluster
	sandbox string
	life    context.Context

	mu  sync.Mutex
	uid string
	// stop ends the heartbeat, if there is one.
	stop func()
}

func (a *anchor) name() string { return runners.ProjectName(a.sandbox) }
func (a *anchor) path() string { return a.cluster.client.Path(api.Jobs, a.name()) }

// own returns the metadata of a new object of the sandbox. It creates the Job if need be.
func (a *anchor) own(ctx context.Context, name, role string) (api.Meta, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.uid == "" {
		job := api.Job{Meta: api.Meta{Name: a.name(), Labels: map[string]string{runners.Label: a.sandbox}}}
		job.Spec.ActiveDeadlineSeconds = int64(lease.Seconds())
		job.Spec.Template.Spec = api.PodSpec{RestartPolicy: "Never", Containers: []api.Container{ownContainer("unused", a.cluster.helperImage)}}
		job, err := api.Create(ctx, a.cluster.client, api.Jobs, a.name(), job)
		if err != nil {
			return api.Meta{}, createError("the Job that owns the sandbox", err)
		}
		a.uid = job.Meta.UID
		// One that another program has kept may have little time left.
		end := job.Meta.CreationTimestamp.Add(time.Duration(job.Spec.ActiveDeadlineSeconds) * time.Second)
		a.startHeartbeat(min(heartbeat, end.Sub(a.cluster.client.Now())/2))
	}
	return api.Meta{
		Name: name, Labels: podLabels(a.sandbox, role), OwnerReferences: []api.Owner{{APIVersion: "batch/v1", Kind: "Job", Name: a.name(), UID: a.uid}},
	}, nil
}

// hold keeps the sandbox, if there is one, for as long as this program runs.
func (a *anchor) hold() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.startHeartbeat(0)
}

func (a *anchor) startHeartbeat(pause time.Duration) {
	if a.stop != nil {
		return
	}
	ctx, cancel := context.WithCancel(a.life)
	var beating sync.WaitGroup
	a.stop = func() {
		cancel()
		beating.Wait()
	}
	beating.Go(func() {
		for ; sleep(ctx, pause) == nil; pause = heartbeat {
			_ = a.setDeadline(ctx, time.Now().Add(lease), false) // if the sandbox is lost, its pods tell
		}
	})
}

// release ends the heartbeat.
func (a *anchor) release() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.stop != nil {
		a.stop()
	}
	a.stop, a.uid = nil, ""
}

// setDeadline moves it to an earlier time only if it is told to.
func (a *anchor) setDeadline(ctx context.Context, end time.Time, earlierToo bool) error {
	client := a.cluster.client
	for {
		job, err := api.Get[api.Job](ctx, client, a.path())
		if api.Refused(err, http.StatusNotFound) || len(job.Status.Conditions) > 0 {
			return fmt.Errorf("the cluster has removed sandbox %s: %w", a.sandbox, runners.ErrNotFound)
		} else if err != nil {
			return err
		}
		seconds := int64(client.Now().Add(time.Until(end)).Sub(job.Meta.CreationTimestamp).Seconds()) + 1
		if seconds <= job.Spec.ActiveDeadlineSeconds && !earlierToo {
			return nil
		}
		// The version keeps this from undoing what another program has set meanwhile.
		patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"spec":{"activeDeadlineSeconds":%d}}`, job.Meta.ResourceVersion, max(seconds, 1))
		if _, err := api.Do[struct{}](ctx, client, http.MethodPatch, a.path(), patch); !api.Refused(err, http.StatusConflict) {
			return err
		}
	}
}
