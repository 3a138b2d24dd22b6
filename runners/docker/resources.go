package docker

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/engineapi"
)

func (e *engine) CreateVolume(ctx context.Context, v runners.Volume) error {
	err := e.gate.Finish(ctx, func(ctx context.Context) error {
		// Creating a volume that exists would succeed, and hand over someone else's data.
		switch _, err := e.api.VolumeInspect(ctx, v.Name, client.VolumeInspectOptions{}); {
		case err == nil:
			return runners.ErrConflict
		case !cerrdefs.IsNotFound(err):
			return err
		}
		_, err := e.api.VolumeCreate(ctx, client.VolumeCreateOptions{Name: v.Name, Driver: v.Driver, DriverOpts: v.Options, Labels: v.Labels})
		return err
	})
	return failed(err, "create volume", v.Name)
}

func (e *engine) List(ctx context.Context, kind runners.Kind, label string) (found []runners.Resource, err error) {
	filters := client.Filters{}
	if label != "" {
		filters.Add("label", label)
	}
	switch kind {
	case runners.KindContainer:
		found, err = listContainers(ctx, e.api, filters)
	case runners.KindNetwork:
		found, err = e.listNetworks(ctx, filters)
	case runners.KindVolume:
		found, err = listVolumes(ctx, e.api, filters)
	case runners.KindImage:
		found, err = listImages(ctx, e.api, filters)
	default:
		err = fmt.Errorf("unknown kind %q", kind)
	}
	return found, failed(err, "list", string(kind)+"s")
}

func listContainers(ctx context.Context, api *client.Client, filters client.Filters) (found []runners.Resource, err error) {
	list, err := api.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: filters})
	for _, c := range list.Items {
		resource := runners.Resource{Kind: runners.KindContainer, ID: c.ID, Labels: c.Labels, Created: time.Unix(c.Created, 0)}
		for _, name := range c.Names {
			// The others are the names that linked containers know it by.
			if name = strings.TrimPrefix(name, "/"); !strings.Contains(name, "/") {
				resource.Name = name
			}
		}
		for _, p := range c.Ports {
			if p.PublicPort != 0 {
				resource.Ports = append(resource.Ports, runners.Port{
					Container: int(p.PrivatePort), Protocol: p.Type, HostIP: spell(p.IP), Host: int(p.PublicPort),
				})
			}
		}
		resource.Ports = engineapi.SortPorts(resource.Ports)
		found = append(found, resource)
	}
	return found, err
}

func listVolumes(ctx context.Context, api *client.Client, filters client.Filters) (found []runners.Resource, err error) {
	list, err := api.VolumeList(ctx, client.VolumeListOptions{Filters: filters})
	for _, v := range list.Items {
		created, _ := time.Parse(time.RFC3339, v.CreatedAt) // Not every driver tells.
		found = append(found, runners.Resource{Kind: runners.KindVolume, ID: v.Name, Name: v.Name, Labels: v.Labels, Created: created, Path: v.Mountpoint})
	}
	return found, err
}

func listImages(ctx context.Context, api *client.Client, filters client.Filters) (found []runners.Resource, err error) {
	list, err := api.ImageList(ctx, client.ImageListOptions{Filters: filters})
	for _, i := range list.Items {
		image := runners.Resource{ID: i.ID, Labels: i.Labels, Created: time.Unix(i.Created, 0), Size: i.Size}
		found = append(found, engineapi.PerTag(image, i.RepoTags)...)
	}
	return found, err
}

func (e *engine) Remove(ctx context.Context, r runners.Resource) error {
	id := cmp.Or(r.ID, r.Name)
	err := e.gate.Do(ctx, func(ctx context.Context) (err error) {
		switch r.Kind {
		case runners.KindContainer:
			err = e.removeContainer(ctx, id)
		case runners.KindNetwork:
			err = e.removeNetwork(ctx, id)
		case runners.KindVolume:
			_, err = e.api.VolumeRemove(ctx, id, client.VolumeRemoveOptions{})
		case runners.KindImage:
			_, err = e.api.ImageRemove(ctx, r.Name, client.ImageRemoveOptions{Force: true})
		default:
			err = fmt.Errorf("unknown kind %q", r.Kind)
		}
		return err
	})
	if cerrdefs.IsNotFound(err) || r.Kind == runners.KindNetwork && engineapi.Says(err, "unknown network", "no such network") {
		return nil
	}
	return failed(err, "remove "+string(r.Kind), cmp.Or(r.Name, id))
}

// removeContainer waits out a removal that someone else has begun.
func (e *engine) removeContainer(ctx context.Context, id string) error {
	for {
		err := engineapi.Retry(ctx, cerrdefs.IsConflict, func() error {
			_, err := e.api.ContainerRemove(ctx, id, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
			return err
		})
		if !engineapi.Says(err, "already in progress") || ctx.Err() != nil {
			return err
		}
	}
}
