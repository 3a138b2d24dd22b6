package podman

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/engineapi"
)

func (e *engine) CreateVolume(ctx context.Context, v runners.Volume) error {
	body := struct {
		Name, Driver   string
		Label, Options map[string]string
	}{v.Name, v.Driver, v.Labels, v.Options}
	err := e.gate.Finish(ctx, func(ctx context.Context) error {
		return e.api.call(ctx, post("/volumes/create", "").carrying(body), nil)
	})
	return engineapi.During(engineapi.Mark(err, runners.ErrConflict, "already exists"), "create volume", v.Name)
}

func (e *engine) List(ctx context.Context, kind runners.Kind, label string) (found []runners.Resource, err error) {
	query := url.Values{}
	if label != "" {
		query.Set("filters", encode(map[string][]string{"label": {label}}))
	}
	// A listing fails if something in it is removed meanwhile.
	vanished := func(err error) bool {
		return engineapi.Says(err, "no such", "not known", "does not exist", "not exist", "has already been removed")
	}
	err = engineapi.Retry(ctx, func(err error) bool { return vanished(err) && !engineapi.Says(err, "no answer") }, func() (err error) {
		switch kind {
		case runners.KindContainer:
			found, err = e.api.listContainers(ctx, query)
		case runners.KindNetwork:
			found, err = e.api.listNetworks(ctx, query)
		case runners.KindVolume:
			found, err = e.api.listVolumes(ctx, query)
		case runners.KindImage:
			found, err = e.api.listImages(ctx, query)
		default:
			err = fmt.Errorf("unknown kind %q", kind)
		}
		return err
	})
	return found, engineapi.During(err, "list", string(kind)+"s")
}

func (a *api) listContainers(ctx context.Context, query url.Values) (found []runners.Resource, err error) {
	var list []struct {
		ID, State string
		Names     []string
		Labels    map[string]string
		Created   time.Time
		Ports     []portMapping
	}
	query.Set("all", "true")
	err = a.call(ctx, get("/containers/json", "").with(query), &list)
	for _, c := range list {
		resource := runners.Resource{Kind: runners.KindContainer, ID: c.ID, Name: strings.Join(c.Names, ","), Labels: c.Labels, Created: c.Created}
		if c.State == "running" {
			for _, mapping := range c.Ports {
				resource.Ports = append(resource.Ports, mapping.ports()...)
			}
		}
		resource.Ports = engineapi.SortPorts(resource.Ports)
		found = append(found, resource)
	}
	return found, err
}

func (a *api) listNetworks(ctx context.Context, query url.Values) (found []runners.Resource, err error) {
	var list []network
	err = a.call(ctx, get("/networks/json", "").with(query), &list)
	for _, n := range list {
		resource := runners.Resource{Kind: runners.KindNetwork, ID: n.ID, Name: n.Name, Labels: n.Labels, Created: n.Created}
		for _, s := range n.Subnets {
			resource.Subnets = append(resource.Subnets, s.Subnet)
		}
		found = append(found, resource)
	}
	return found, err
}

func (a *api) listVolumes(ctx context.Context, query url.Values) (found []runners.Resource, err error) {
	var list []struct {
		Name, Mountpoint string
		Labels           map[string]string
		CreatedAt        time.Time
	}
	err = a.call(ctx, get("/volumes/json", "").with(query), &list)
	for _, v := range list {
		found = append(found, runners.Resource{Kind: runners.KindVolume, ID: v.Name, Name: v.Name, Labels: v.Labels, Created: v.CreatedAt, Path: v.Mountpoint})
	}
	return found, err
}

func (a *api) listImages(ctx context.Context, query url.Values) (found []runners.Resource, err error) {
	var list []struct {
		ID            string
		RepoTags      []string
		Labels        map[string]string
		Created, Size int64
	}
	err = a.call(ctx, get("/images/json", "").with(query), &list)
	for _, i := range list {
		image := runners.Resource{ID: i.ID, Labels: i.Labels, Created: time.Unix(i.Created, 0), Size: i.Size}
		found = append(found, engineapi.PerTag(image, i.RepoTags)...)
	}
	return found, err
}

func (e *engine) Remove(ctx context.Context, r runners.Resource) error {
	id := cmp.Or(r.ID, r.Name)
	err := e.gate.Do(ctx, func(ctx context.Context) error {
		// Forcing anything but a container would remove the containers that use it, whoever's they are.
		switch r.Kind {
		case runners.KindContainer:
			return e.removeContainer(ctx, id)
		case runners.KindNetwork:
			return e.removeNetwork(ctx, cmp.Or(r.Name, id))
		case runners.KindVolume:
			return e.api.call(ctx, remove("/volumes/%s", id), nil)
		case runners.KindImage:
			return e.removeImage(ctx, r.Name)
		}
		return fmt.Errorf("unknown kind %q", r.Kind)
	})
	if errors.Is(err, runners.ErrNotFound) {
		return nil
	}
	return engineapi.During(err, "remove "+string(r.Kind), cmp.Or(r.Name, id))
}

// removeContainer takes along the containers that share its namespaces, as Podman demands.
func (e *engine) removeContainer(ctx context.Context, id string) error {
	// Podman 4 and 5 name the option for anonymous volumes differently.
	query := url.Values{"force": {"true"}, "timeout": {"0"}, "depend": {"true"}, "v": {"true"}, "volumes": {"true"}}
	// A removal trips over a container that is exiting, restarting or being removed just then.
	passing := func(err error) bool { return !errors.Is(err, runners.ErrNotFound) && !engineapi.Says(err, "no answer") }
	return engineapi.Retry(ctx, passing, func() error {
		err := e.api.call(ctx, remove("/containers/%s", id).with(query), nil)
		// It may have been a dependant that was not found.
		if errors.Is(err, runners.ErrNotFound) && e.api.call(ctx, get("/containers/%s/exists", id), nil) == nil {
			return engineapi.Fail(nil, "%v", err)
		}
		return err
	})
}

// removeNetwork goes on if a container vanishes while Podman checks whether any uses the network.
func (e *engine) removeNetwork(ctx context.Context, name string) error {
	passing := func(err error) bool { return engineapi.Says(err, "no such container", "has already been removed") }
	return engineapi.Retry(ctx, passing, func() error { return e.api.call(ctx, remove("/networks/%s", name), nil) })
}

// encode returns the JSON that some query parameters hold.
func encode[T []string | map[string]string | map[string][]string](value T) string {
	encoded, _ := json.Marshal(value) // Strings always encode.
	return string(encoded)
}
