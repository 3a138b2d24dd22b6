package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/kubernetes/internal/api"
)

const (
	// killPatience is how long a pod that is to go may take to end its service.
	killPatience = 5 * time.Second
	// removalPatience is how long the cluster may take to let go of a claim.
	removalPatience = time.Minute
)

// killService ends a service that could write to the claim. Its deleted pod would run on for a moment.
func (p *pod) killService(ctx context.Context) {
	if _, up := p.address(); up && len(p.Stored) > 0 {
		ctx, cancel := context.WithTimeout(ctx, killPatience)
		defer cancel()
		_, _ = p.shell.tell(ctx, "stop KILL") // a pod that does not answer is deleted all the same
	}
}

func (s *sandbox) Remove(ctx context.Context, kind runners.Kind, name string) error {
	if kind != runners.KindContainer {
		if kind == runners.KindVolume {
			if err := s.store.removeVolume(ctx, name); err != nil {
				return err
			}
		}
		return s.notes.change(func(noted *notesContent) {
			noted.Shared = slices.DeleteFunc(noted.Shared, func(other string) bool { return other == name })
		})
	}
	for {
		p, err := s.pods.find(ctx, name)
		if errors.Is(err, runners.ErrNotFound) {
			return s.ports.Forget(ctx, name)
		} else if err != nil {
			return err
		}
		p.killService(ctx)
		if err := s.pods.remove(ctx, p); err != nil {
			return err
		}
		s.mu.Lock()
		delete(s.setups, p)
		s.mu.Unlock()
	}
}

// Destroy goes by the label and the Job's name, never by memory. What a killed program creates later has that Job for its owner.
func (s *sandbox) Destroy(ctx context.Context, cleanup runners.Cleanup) error {
	s.store.ending.Store(true)
	s.ports.stopForwarder()
	callers := cleanup.Files
	cleanup.Files = func(ctx context.Context) error {
		if err := s.removeServices(ctx); err != nil || callers == nil {
			return err
		}
		return callers(ctx)
	}
	if err := s.Sandbox.Destroy(ctx, cleanup); err != nil {
		return err
	}
	_ = s.store.workspace.Close() // its shells go with their pod
	var rest errgroup.Group
	rest.Go(func() error { return s.builder.clear(ctx) })
	rest.Go(func() error { return s.removeRest(ctx) })
	if err := rest.Wait(); err != nil {
		return err
	}
	s.images.forget()
	return s.notes.remove()
}

func (s *sandbox) removeServices(ctx context.Context) error {
	running, err := s.pods.running(ctx)
	if err != nil {
		return err
	}
	var killing sync.WaitGroup
	for _, p := range running {
		killing.Go(func() { p.killService(ctx) })
	}
	killing.Wait()
	s.pods.forgetServices()
	return s.cluster.client.Delete(ctx, s.cluster.client.Selected(s.pods.selector+","+roleLabel+"="+serviceRole))
}

// removeRest leaves only the secrets for pulls to the cluster, which takes them with the Job.
func (s *sandbox) removeRest(ctx context.Context) error {
	client := s.cluster.client
	s.anchor.release()
	s.pods.close()
	claim := client.Path(api.Claims, claimName(s.id))
	var deleting errgroup.Group
	for _, path := range []string{s.anchor.path(), client.Selected(s.pods.selector), claim} {
		deleting.Go(func() error { return client.Delete(ctx, path) })
	}
	if err := deleting.Wait(); err != nil {
		return err
	}
	for began := time.Now(); ; {
		left, err := api.Get[api.List[struct{}]](ctx, client, client.Selected(s.pods.selector))
		_, claimErr := api.Get[struct{}](ctx, client, claim)
		claimGone := api.Refused(claimErr, http.StatusNotFound)
		switch {
		case err != nil || claimErr != nil && !claimGone:
			return cmp.Or(err, claimErr)
		case claimGone && len(left.Items) == 0:
			return nil
		case time.Since(began) > removalPatience:
			return clusterError("See what holds them with `kubectl describe pods,pvc -l "+s.pods.selector+"`.",
				"the cluster still has the sandbox's claim or pods %s after they were deleted", removalPatience)
		}
		if err := sleep(ctx, min(20*time.Millisecond+time.Since(began)/2, 2*time.Second)); err != nil {
			return err
		}
	}
}
