package daemon

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/engineapi"
)

// savingRole names the toolbox that fills or reads a base.
const savingRole = "saving"

// volumes is a sandbox's [runners.VolumeStore].
type volumes struct{ sandbox *sandbox }

func (v volumes) Frozen(ctx context.Context, do func() error) error {
	return v.sandbox.freezer().during(ctx, do)
}

func placeMount(place int) string { return fmt.Sprintf("/cuebox-place/%d", place) }

func mountOf(place runners.Place, index int) runners.Mount {
	if place.Folder == "" {
		return volumeAt(place.Volume.Name, placeMount(index))
	}
	return runners.Mount{Type: runners.MountBind, Source: place.Folder, Target: placeMount(index), CreateSource: true}
}

func (v volumes) Save(ctx context.Context, base runners.Base, places runners.Places, around func(func() error) error) (runners.Base, error) {
	saver := v.sandbox.toolbox(savingRole, places.Helper)
	saver.workspace, base.Places = places.Workspace, len(places.List)
	var script strings.Builder
	for i, place := range places.List {
		saver.mounts = append(saver.mounts, mountOf(place, i))
		fmt.Fprintf(&script, "mkdir -p %[2]s; copy %[1]s %[2]s\n", placeMount(i), placeInBase(i))
	}
	return v.newBase(ctx, base, saver, func() error {
		return around(func() error {
			_, err := saver.run(ctx, script.String())
			return err
		})
	})
}

func (v volumes) Import(ctx context.Context, base runners.Base, tools runners.Helper, each func(int, func(io.Reader) error) error) (runners.Base, error) {
	saver := v.sandbox.toolbox(savingRole, tools)
	return v.newBase(ctx, base, saver, func() error {
		for i := range base.Places {
			script := fmt.Sprintf("mkdir %s/%d; tar --numeric-owner -C %[1]s/%[2]d -xpf -; test -d %s", baseMount, i, placeInBase(i))
			if err := each(i, func(archive io.Reader) error { return saver.feed(ctx, script, archive) }); err != nil {
				return err
			}
		}
		return nil
	})
}

// newBase calls fill while saver runs with an empty base, and seals that if all went well.
func (v volumes) newBase(ctx context.Context, base runners.Base, saver toolbox, fill func() error) (_ runners.Base, err error) {
	saver.remove(ctx) // A killed program's would hold on to its unfinished base.
	existing, err := v.list(ctx)
	if err != nil {
		return runners.Base{}, err
	}
	for _, stale := range unfinishedBases(existing, v.sandbox.id) {
		_ = v.sandbox.engine.Remove(ctx, stale) // or else it goes with the sandbox
	}
	made := savedBase{
		name: basePrefix + base.Entry + "-" + strings.ToLower(rand.Text()[:6]),
		seal: seal{Entry: base.Entry, Owner: base.Owner, Places: base.Places, Expires: base.Expires},
	}
	if err := v.create(ctx, runners.Volume{Name: made.name, Labels: map[string]string{makerLabel: v.sandbox.id}}); err != nil {
		return runners.Base{}, err
	}
	defer func() {
		saver.remove(ctx)
		if err != nil {
			_ = v.sandbox.Remove(ctx, runners.KindVolume, made.name) // or else it goes with the sandbox
		}
	}()
	var trial sync.WaitGroup
	defer trial.Wait()
	tools := saver.Helper
	trial.Go(func() { made.Cloning = v.cloning(ctx, tools, basesAmong(existing)) })

	saver.mounts = append(saver.mounts, volumeAt(made.name, baseMount))
	if _, err := saver.start(ctx, ""); err != nil {
		return runners.Base{}, err
	}
	if err := fill(); err != nil {
		return runners.Base{}, err
	}
	measured, err := saver.run(ctx, "listing; du -sk "+baseMount)
	if err != nil {
		return runners.Base{}, err
	}
	var kilobytes int64
	if _, err := fmt.Sscanf(measured, "%s -\n%d", &made.Listing, &kilobytes); err != nil {
		return runners.Base{}, fmt.Errorf("measure the saved data: %q: %w", measured, err)
	}
	trial.Wait()
	made.Bytes, made.Created = kilobytes<<10, time.Now().UTC()
	described, err := json.Marshal(made.seal)
	if err != nil {
		return runners.Base{}, err
	}
	return made.public(), v.create(ctx, runners.Volume{Name: made.name + sealSuffix, Labels: map[string]string{sealLabel: string(described)}})
}

func (v volumes) create(ctx context.Context, volume runners.Volume) error {
	return v.sandbox.Ensure(ctx, runners.Shared{Volume: &volume})
}

func (v volumes) Export(ctx context.Context, base runners.Base, tools runners.Helper, each func(int, func(io.Writer) error) error) error {
	reader := v.sandbox.toolbox(savingRole, tools, readOnlyBase(base.Name))
	defer reader.remove(ctx)
	if _, err := reader.start(ctx, ""); err != nil {
		return err
	}
	for i := range base.Places {
		script := fmt.Sprintf("tar --numeric-owner -C %s/%d -cf - %s", baseMount, i, topFolder)
		if err := each(i, func(archive io.Writer) error { return reader.drain(ctx, script, archive) }); err != nil {
			return err
		}
	}
	return nil
}

func readOnlyBase(name string) runners.Mount {
	mount := volumeAt(name, baseMount)
	mount.ReadOnly = true
	return mount
}

// drain copies the whole archive that a script writes. The script waits until
// all has arrived, since Podman drops what is under way when a command exits.
func (t toolbox) drain(ctx context.Context, script string, archive io.Writer) error {
	hold, release := io.Pipe()
	defer hold.Close()
	received, sent := io.Pipe()
	copied := make(chan error, 1)
	go func() {
		err := engineapi.CopyArchive(archive, received)
		release.Close()
		if err == nil {
			_, _ = io.Copy(io.Discard, received) // tar pads its last block
		}
		received.CloseWithError(err)
		copied <- err
	}()
	err := t.stream(ctx, script+"; read -r _ || true", hold, sent)
	sent.Close()
	return cmp.Or(err, <-copied)
}

// feed gives a script a whole archive. tar alone takes one that ends between two files for whole.
func (t toolbox) feed(ctx context.Context, script string, archive io.Reader) error {
	received, sent := io.Pipe()
	copied := make(chan error, 1)
	go func() {
		err := engineapi.CopyArchive(sent, archive)
		sent.Close()
		copied <- err
	}()
	// The script reads to the end, or the engine could break the connection that still has its status to bring.
	err := t.stream(ctx, script+"; sha256sum >/dev/null", received, nil)
	received.Close()
	copyErr := <-copied
	if errors.Is(copyErr, io.ErrClosedPipe) {
		return cmp.Or(err, copyErr)
	}
	return cmp.Or(copyErr, err)
}
