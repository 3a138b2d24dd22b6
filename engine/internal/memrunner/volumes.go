package memrunner

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/cuebox/cuebox/runners"
)

// volumes saves no folders.
type volumes struct{ sandbox *sandbox }

type base struct {
	runners.Base
	places  []files
	damaged bool
}

// DamageBases spoils all the data that is saved so far.
func (p *Place) DamageBases() {
	p.change(func() {
		for _, saved := range p.bases {
			saved.damaged = true
		}
	})
}

// Frozen refuses commands, and holds scripts between two of theirs.
func (v volumes) Frozen(ctx context.Context, do func() error) error {
	p, id := v.sandbox.place, v.sandbox.id
	return p.call(ctx, "Frozen", id, func() error {
		p.change(func() { p.frozen[id] = true })
		defer p.change(func() { delete(p.frozen, id) })
		return do()
	})
}

func (v volumes) Save(ctx context.Context, wanted runners.Base, places runners.Places, around func(func() error) error) (runners.Base, error) {
	var contents []files
	err := around(func() error {
		return v.sandbox.quick(ctx, "Save", wanted.Entry, func() error {
			for _, place := range places.List {
				found := v.sandbox.place.shared[sharedKey{runners.KindVolume, place.Volume.Name}]
				if found == nil {
					return fmt.Errorf("volume %q: %w", place.Volume.Name, runners.ErrNotFound)
				}
				contents = append(contents, maps.Clone(found.files))
			}
			return nil
		})
	})
	if err != nil {
		return runners.Base{}, err
	}
	return v.add(wanted, contents), nil
}

func (v volumes) add(made runners.Base, contents []files) runners.Base {
	p := v.sandbox.place
	p.change(func() {
		made.Name, made.Places, made.Created, made.Method = fmt.Sprintf("base-%09d", len(p.calls)), len(contents), time.Now(), runners.CloneByOverlay
		p.bases[made.Name] = &base{Base: made, places: contents}
	})
	return made
}

func (v volumes) Clone(ctx context.Context, from runners.Base, places runners.Places) error {
	p := v.sandbox.place
	return v.sandbox.quick(ctx, "Clone", from.Entry, func() error {
		saved := p.bases[from.Name]
		if from.Name != "" && (saved == nil || saved.damaged) {
			return runners.ErrDamaged
		}
		for i, place := range places.List {
			if place.Folder != "" {
				return errors.ErrUnsupported
			}
			for name, c := range p.containers {
				if slices.ContainsFunc(c.definition.Mounts, func(m runners.Mount) bool { return m.Source == place.Volume.Name }) {
					return fmt.Errorf("%s mounts %s: %w", name, place.Volume.Name, runners.ErrConflict)
				}
			}
			resource := runners.Resource{Kind: runners.KindVolume, Name: place.Volume.Name, Labels: place.Volume.Labels}
			clone := &shared{owner: v.sandbox.id, resource: resource, files: files{}, base: from.Name}
			if saved != nil {
				clone.files = maps.Clone(saved.places[i])
			}
			p.shared[sharedKey{runners.KindVolume, resource.Name}] = clone
		}
		return nil
	})
}

func (v volumes) Export(ctx context.Context, from runners.Base, _ runners.Helper, each func(int, func(io.Writer) error) error) error {
	var contents []files
	err := v.sandbox.quick(ctx, "Export", from.Entry, func() error {
		contents = v.sandbox.place.bases[from.Name].places
		return nil
	})
	for i := 0; i < len(contents) && err == nil; i++ {
		err = each(i, contents[i].pack)
	}
	return err
}

func (v volumes) Import(ctx context.Context, wanted runners.Base, _ runners.Helper, each func(int, func(io.Reader) error) error) (runners.Base, error) {
	contents := make([]files, wanted.Places)
	err := v.sandbox.quick(ctx, "Import", wanted.Entry, nothing)
	for i := 0; i < len(contents) && err == nil; i++ {
		contents[i] = files{}
		err = each(i, func(archive io.Reader) error {
			packed, err := io.ReadAll(archive)
			return errors.Join(err, (&system{mounts: []mount{{files: contents[i]}}}).unpack(bytes.NewReader(packed)))
		})
	}
	if err != nil {
		return runners.Base{}, err
	}
	return v.add(wanted, contents), nil
}

func (v volumes) inUse(name string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(v.sandbox.place.shared)), func(volume *shared) bool { return volume.base == name })
}

func (v volumes) Bases(ctx context.Context) (bases []runners.Base, err error) {
	err = v.sandbox.quick(ctx, "Bases", "", func() error {
		for _, name := range slices.Backward(slices.Sorted(maps.Keys(v.sandbox.place.bases))) {
			listed := v.sandbox.place.bases[name].Base
			listed.InUse = v.inUse(name)
			bases = append(bases, listed)
		}
		return nil
	})
	return bases, err
}

func (v volumes) RemoveBase(ctx context.Context, gone runners.Base) error {
	return v.sandbox.quick(ctx, "RemoveBase", gone.Entry, func() error {
		if v.inUse(gone.Name) {
			return runners.ErrConflict
		}
		delete(v.sandbox.place.bases, gone.Name)
		return nil
	})
}
