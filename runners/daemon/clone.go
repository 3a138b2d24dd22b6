package daemon

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/runners"
)

// layersMount holds what a sandbox has written over a base: an upper and a work folder for each overlay.
const layersMount = "/cuebox-layers"

// cloning is how an engine clones.
type cloning struct {
	Method runners.CloneMethod `json:"method"`
	// TakesRoot is set if the first container to mount an overlay becomes the owner of its root.
	TakesRoot bool `json:"takes_root,omitempty"`
	// Engine is the version that was tried. It is empty if overlays were not.
	Engine string `json:"engine,omitempty"`
}

// overlay returns a volume that the engine mounts as one. Without the two options,
// a folder of the lower layer could not be renamed, and a write would break a hard link.
func overlay(volume runners.Volume, lower, layers string) runners.Volume {
	volume.Driver, volume.Options = "local", map[string]string{
		"type": "overlay", "device": "overlay",
		"o": fmt.Sprintf("lowerdir=%s,upperdir=%[2]s/upper,workdir=%[2]s/work,redirect_dir=on,index=on", lower, layers),
	}
	return volume
}

// cloning finds out by trying, unless another base tells.
func (v volumes) cloning(ctx context.Context, tools runners.Helper, others []savedBase) cloning {
	version := v.sandbox.engine.Info().Version
	for _, other := range others {
		// That overlays failed is not passed on, as it may have been by chance.
		if !tools.NoOverlay && other.Cloning.Engine == version && other.Cloning.Method == runners.CloneByOverlay {
			return other.Cloning
		}
	}
	ground, over := v.ownVolume("trial"), v.ownVolume("trial_overlay")
	prober := v.sandbox.toolbox("trial", tools, volumeAt(ground.Name, "/cuebox-trial"))
	defer func() {
		prober.remove(ctx)
		_, _ = v.sandbox.Remove(ctx, runners.KindVolume, over.Name), v.sandbox.Remove(ctx, runners.KindVolume, ground.Name) // or else they go with the sandbox
	}()
	found := cloning{Method: runners.CloneByCopy}
	if v.create(ctx, ground) != nil {
		return found
	}
	said, err := prober.start(ctx, `cd /cuebox-trial; mkdir -p lower/folder lower/old upper work
echo a >lower/folder/file; ln lower/folder/file lower/link; : >lower/old/file; : >lower/folder/other
cp --reflink=always lower/link reflink 2>/dev/null && echo reflink
chown 12:34 upper`)
	if said == "reflink" {
		found.Method = runners.CloneByReflink
	}
	path := v.pathOf(ctx, ground.Name)
	if err != nil || tools.NoOverlay || v.create(ctx, overlay(over, path+"/lower", path)) != nil {
		return found
	}
	prober.mounts = []runners.Mount{volumeAt(over.Name, "/cuebox-trial")}
	owner, err := prober.start(ctx, `cd /cuebox-trial; echo b >>link; test "$(stat -c %s folder/file)" = 4
rm -r old; mkdir old; test ! -e old/file
before=$(stat -c %i folder/other); mv folder moved; test "$(stat -c %i moved/other)" = "$before"
stat -c %u:%g .`)
	if err != nil {
		return found
	}
	return cloning{Method: runners.CloneByOverlay, TakesRoot: owner != "12:34", Engine: version}
}

func (v volumes) ownVolume(role string) runners.Volume {
	return runners.Volume{Name: ownName(v.sandbox.id, role), Labels: map[string]string{runners.Label: v.sandbox.id}}
}

func (v volumes) pathOf(ctx context.Context, name string) string {
	own, _ := v.sandbox.engine.List(ctx, runners.KindVolume, runners.Label+"="+v.sandbox.id) // a mount of no path fails
	if i := slices.IndexFunc(own, func(volume runners.Resource) bool { return volume.Name == name }); i >= 0 {
		return own[i].Path
	}
	return ""
}

// cloner gives a sandbox's places the data of one base.
type cloner struct {
	volumes volumes
	base    savedBase
	places  runners.Places
	layers  runners.Volume
	// holder refers to the base for as long as the sandbox has clones of it, which keeps anyone from removing it.
	holder toolbox
}

func (v volumes) Clone(ctx context.Context, base runners.Base, places runners.Places) error {
	all, err := v.list(ctx)
	if err != nil {
		return err
	}
	c := cloner{volumes: v, places: places, layers: v.ownVolume("layers")}
	c.layers.Labels[cloneLabel] = base.Name
	c.holder = v.sandbox.toolbox("base", places.Helper, readOnlyBase(base.Name), volumeAt(c.layers.Name, layersMount))
	// heldBase is the one that the sandbox has clones of so far.
	heldBase := ""
	if i := slices.IndexFunc(all, func(volume runners.Resource) bool { return volume.Name == c.layers.Name }); i >= 0 {
		heldBase = all[i].Labels[cloneLabel]
	}
	if heldBase != "" && heldBase != base.Name {
		if err := c.release(ctx); err != nil {
			return err
		}
	}
	if base.Name == "" {
		return c.fill(ctx)
	}
	bases := basesAmong(all)
	i := slices.IndexFunc(bases, func(b savedBase) bool { return b.name == base.Name && b.path != "" && b.Places >= len(places.List) })
	if i < 0 {
		return runners.ErrDamaged
	}
	c.base = bases[i]
	if err = c.hold(ctx, heldBase == base.Name); err == nil {
		err = c.fill(ctx)
	}
	if errors.Is(err, runners.ErrDamaged) && heldBase != base.Name {
		return errors.Join(err, c.release(ctx))
	}
	return err
}

func (c cloner) release(ctx context.Context) error {
	c.holder.remove(ctx)
	return c.volumes.sandbox.Remove(ctx, runners.KindVolume, c.layers.Name)
}

func (c cloner) overlays(place runners.Place) bool {
	plain := place.Folder == "" && len(place.Volume.Options) == 0 && (place.Volume.Driver == "" || place.Volume.Driver == "local")
	return plain && c.base.Cloning.Method == runners.CloneByOverlay && !c.places.Helper.NoOverlay
}

// hold makes sure of the holder, and has it check the base.
func (c cloner) hold(ctx context.Context, held bool) (err error) {
	var listing string
	if held {
		listing, err = c.holder.run(ctx, "listing")
	} else if err := c.volumes.create(ctx, c.layers); err != nil {
		return err
	}
	if !held || err != nil {
		listing, err = c.holder.start(ctx, "listing")
	}
	if err == nil && !strings.HasPrefix(listing, c.base.Listing+" ") {
		return runners.ErrDamaged
	}
	return err
}

func layerOf(volume runners.Volume) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(volume.Name)))[:12]
}

// fill makes the volumes anew, and copies what cannot be an overlay.
func (c cloner) fill(ctx context.Context) error {
	sandbox := c.volumes.sandbox
	copier := sandbox.toolbox("copy", c.places.Helper)
	copier.workspace = c.places.Workspace
	var (
		copying, layering strings.Builder
		layers            string
		inMemory          bool
	)
	if slices.ContainsFunc(c.places.List, c.overlays) {
		layers = c.volumes.pathOf(ctx, c.layers.Name)
	}
	for i, place := range c.places.List {
		volume, from, to := place.Volume, placeInBase(i), placeMount(i)
		before := copying.Len()
		if c.overlays(place) {
			volume = overlay(volume, c.base.path+strings.TrimPrefix(from, baseMount), layers+"/"+layerOf(volume))
			fmt.Fprintf(&layering, "rm -rf %[2]s; mkdir -p %[2]s/upper %[2]s/work; like %[1]s %[2]s/upper\n", from, layersMount+"/"+layerOf(volume))
		}
		switch {
		case c.overlays(place) && c.base.Cloning.TakesRoot:
			fmt.Fprintf(&copying, "like %s %s\n", from, to)
		case c.overlays(place):
		case c.base.name != "":
			fmt.Fprintf(&copying, "empty %[2]s; copy %[1]s %[2]s\n", from, to)
		case place.Folder != "":
			fmt.Fprintf(&copying, "empty %s\n", to)
		}
		if copying.Len() > before {
			copier.mounts, inMemory = append(copier.mounts, mountOf(place, i)), inMemory || volume.Options["type"] == "tmpfs"
		}
		if place.Folder != "" {
			continue
		}
		if volume.Options["type"] == "tmpfs" {
			copier.remove(ctx)
		}
		if err := sandbox.Remove(ctx, runners.KindVolume, volume.Name); err != nil {
			return err
		}
		if err := c.volumes.create(ctx, volume); err != nil {
			return err
		}
	}
	if layering.Len() > 0 {
		if _, err := c.holder.run(ctx, layering.String()); err != nil {
			return err
		}
	}
	if copying.Len() == 0 {
		return nil
	}
	if c.base.name != "" {
		copier.mounts = append(copier.mounts, readOnlyBase(c.base.name))
	}
	if !inMemory { // A tmpfs is emptied when its last container stops.
		defer copier.remove(ctx)
	}
	_, err := copier.start(ctx, copying.String())
	return err
}
