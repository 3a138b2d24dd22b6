package kubernetes

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/kubernetes/internal/api"
)

// identityAnnotation holds a pod's [identity].
const identityAnnotation = "cuebox.container"

// identity is what other programs, and other pods, must know of a container.
type identity struct {
	Format int `json:"format"`
	// Name is the container's, and Title is what messages call it.
	Name  string `json:"name"`
	Title string `json:"title"`
	// Names maps each of its networks to what it is called there.
	Names map[string][]string `json:"names,omitempty"`
	// Hosts holds its own lines of /etc/hosts, and OwnNames what only it calls itself.
	Hosts    []string      `json:"hosts,omitempty"`
	OwnNames []string      `json:"own_names,omitempty"`
	Stored   []storedMount `json:"stored,omitempty"`
	// Private holds the image's volumes that lie in the container, where no other can mount them.
	Private []string `json:"private,omitempty"`
}

// pods is a sandbox's pods as one watch has last shown them. It is safe for concurrent use.
type pods struct {
	client   *api.Client
	sandbox  string
	selector string
	life     context.Context

	mu     sync.Mutex
	byName map[string]*pod
	// watch is nil while none runs.
	watch *watch
	// changed is closed, and replaced, whenever anything above changes.
	changed chan struct{}
}

type watch struct {
	listed bool
	// err is why it has ended.
	err error
	end context.CancelFunc
}

func newPods(life context.Context, client *api.Client, sandbox string) *pods {
	return &pods{client: client, sandbox: sandbox, selector: runners.Label + "=" + sandbox, life: life, byName: map[string]*pod{}, changed: make(chan struct{})}
}

func (ps *pods) announce() {
	close(ps.changed)
	ps.changed = make(chan struct{})
}

// await returns once holds does, which is called with the lock held.
func (ps *pods) await(ctx context.Context, holds func() bool) error {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.watch == nil {
		ps.startWatch()
	}
	for w := ps.watch; !w.listed || !holds(); {
		if w.err != nil {
			return w.err
		}
		changed := ps.changed
		ps.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		if ps.mu.Lock(); ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	return nil
}

func (ps *pods) startWatch() {
	ctx, end := context.WithCancel(ps.life)
	w := &watch{end: end}
	ps.watch = w
	go func() {
		defer end()
		err := ps.client.WatchPods(ctx, ps.selector, watcher{ps, w})
		ps.mu.Lock()
		defer ps.mu.Unlock()
		if w.err = err; ps.watch == w {
			ps.reset(err)
		}
		ps.announce()
	}()
}

// reset gives up on the pods that are known. The next question lists them anew.
func (ps *pods) reset(why error) {
	if ps.watch != nil {
		ps.watch.end()
	}
	for _, p := range ps.byName {
		p.lose(why)
	}
	ps.watch, ps.byName = nil, map[string]*pod{}
}

func (ps *pods) close() {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.reset(fmt.Errorf("the sandbox was removed: %w", runners.ErrNotFound))
}

// watcher takes in what one watch hears, unless that has been replaced.
type watcher struct {
	*pods
	own *watch
}

func (w watcher) Listed(list []api.Pod, asked time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.watch != w.own {
		return
	}
	for name, p := range w.byName {
		if !p.known.IsZero() && p.known.Before(asked) && !slices.ContainsFunc(list, func(found api.Pod) bool { return found.Meta.Name == name }) {
			p.lose(p.gone())
		}
	}
	for _, found := range list {
		w.update(found)
	}
	w.own.listed = true
	w.announce()
}

func (w watcher) Changed(found api.Pod, deleted bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.watch != w.own {
		return
	}
	if p := w.update(found); deleted {
		if p.lose(p.gone()); p.removed {
			delete(w.byName, p.name)
		}
	}
	w.announce()
}

func (ps *pods) update(found api.Pod) *pod {
	p := ps.byName[found.Meta.Name]
	if p == nil {
		var id identity
		_ = json.Unmarshal([]byte(found.Meta.Annotations[identityAnnotation]), &id) // without it, it is no container's
		p = ps.add(found.Meta.Name, id)
	}
	p.observe(found)
	return p
}

func (ps *pods) add(name string, id identity) *pod {
	p := &pod{identity: id, pods: ps, name: name}
	p.alive, p.lose = context.WithCancelCause(ps.life)
	p.shell = newShell(p)
	ps.byName[name] = p
	return p
}

// create returns as soon as the API server has the pod.
func (ps *pods) create(ctx context.Context, wanted api.Pod, id identity) (*pod, error) {
	id.Format = 1
	described, err := json.Marshal(id)
	if err != nil {
		return nil, err
	}
	wanted.Meta.Annotations = map[string]string{identityAnnotation: string(described), "cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
	ps.mu.Lock()
	p := ps.add(wanted.Meta.Name, id)
	ps.mu.Unlock()
	_, err = api.Create(ctx, ps.client, api.Pods, p.name, wanted)
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if p.known = time.Now(); err != nil {
		err = createError("the pod of "+id.Title, err)
		p.removed = true
		p.lose(err)
		ps.announce()
	}
	return p, err
}

// find returns the pod of a container: one that is not lost, if there is one.
func (ps *pods) find(ctx context.Context, container string) (found *pod, err error) {
	err = ps.await(ctx, func() bool {
		for _, p := range ps.byName {
			if p.Name == container && !p.removed && (found == nil || found.alive.Err() != nil) {
				found = p
			}
		}
		return true
	})
	if err == nil && found == nil {
		err = fmt.Errorf("container %s: %w", container, runners.ErrNotFound)
	}
	return found, err
}

// services returns the containers' pods that are not lost, by name. The caller holds the lock.
func (ps *pods) services() (found []*pod) {
	for _, p := range ps.byName {
		if p.alive.Err() == nil && p.Name != filesContainer && p.Name != "" {
			found = append(found, p)
		}
	}
	slices.SortFunc(found, func(a, b *pod) int { return strings.Compare(a.Name, b.Name) })
	return found
}

// running returns those of them whose containers have started.
func (ps *pods) running(ctx context.Context) (found []*pod, err error) {
	err = ps.await(ctx, func() bool {
		found = slices.DeleteFunc(ps.services(), func(p *pod) bool { return !p.up })
		return true
	})
	return found, err
}

func (ps *pods) remove(ctx context.Context, p *pod) error {
	ps.mu.Lock()
	p.lose(fmt.Errorf("container %s was removed: %w", p.Name, runners.ErrNotFound))
	ps.mu.Unlock()
	err := ps.client.Delete(ctx, ps.client.Path(api.Pods, p.name))
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p.removed = err == nil
	ps.announce()
	return err
}

// forgetServices is for those that are about to be deleted all at once.
func (ps *pods) forgetServices() {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for _, p := range ps.byName {
		if p.Name != filesContainer {
			p.removed = true
			p.lose(fmt.Errorf("container %s was removed: %w", p.Name, runners.ErrNotFound))
		}
	}
	ps.announce()
}

// verify asks the API server itself whether a pod is sound, since the watch may be behind.
func (ps *pods) verify(ctx context.Context, p *pod) error {
	found, err := api.Get[api.Pod](ctx, ps.client, ps.client.Path(api.Pods, p.name))
	failure := p.failure(found)
	if api.Refused(err, http.StatusNotFound) {
		failure = p.gone()
	} else if err != nil {
		return err
	}
	if failure != nil {
		p.lose(failure)
	}
	return context.Cause(p.alive)
}
