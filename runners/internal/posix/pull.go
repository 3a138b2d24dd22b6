package posix

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"

	"github.com/cuebox/cuebox/runners"
)

// Pull touches only what changed at the far end since the two sides last agreed,
// and of that nothing that was edited here meanwhile.
func (h *Host) Pull(ctx context.Context, sandbox, dir string) error {
	h.transfer.Lock()
	defer h.transfer.Unlock()
	f, err := h.folder(sandbox, dir)
	if err == nil {
		err = h.pull(ctx, f)
	}
	if err != nil {
		return fmt.Errorf("bring %s back from %s: %w", dir, h.carrier, err)
	}
	return nil
}

func (h *Host) pull(ctx context.Context, f folder) error {
	known := h.loadManifest(f.name)
	if known == nil {
		return fmt.Errorf("it was never sent there in full: %w", runners.ErrNotFound)
	}
	far, err := h.listFar(ctx, f, wholeFolder())
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(f.local)
	if err != nil {
		return err
	}
	defer root.Close()
	in := inbox{root: root, known: known, far: far}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(known))) {
		if h.wasRemoved(name, known[name], far) && !in.editedHere(name) {
			in.remove(name)
		}
	}
	var changed []string
	for _, name := range slices.Sorted(maps.Keys(far)) {
		switch file := far[name]; {
		case file.mode.IsDir():
			in.makeFolder(name)
		case file.mode != fs.ModeIrregular && file.stamp != known[name].FarStamp && !in.editedHere(name):
			changed = append(changed, name)
		}
	}
	for batch := range slices.Chunk(changed, batchSize) {
		if err = h.fetch(ctx, f, batch, &in); err != nil {
			break
		}
	}
	if err := errors.Join(err, in.err(), h.saveManifest(f.name, known)); err != nil {
		return err
	}
	missed := slices.DeleteFunc(changed, func(name string) bool { return known[name].FarStamp == far[name].stamp })
	return h.unreadable(f.far, far, missed)
}

// wasRemoved does not take a file for removed when its folder could not be read.
func (h *Host) wasRemoved(name string, was agreed, far map[string]farFile) bool {
	if now, listed := far[name]; listed {
		return now.mode.Type() != was.Local.Mode.Type()
	}
	for {
		name = path.Dir(name)
		if parent, listed := far[name]; listed {
			needed := fs.FileMode(0o005)
			if parent.owner == h.far.info.UID {
				needed = 0o500
			}
			return !parent.mode.IsDir() || h.far.info.UID == 0 || parent.mode&needed == needed
		}
	}
}

// fetchScript skips files that are gone by now, and those of others that cannot be read.
// GNU tar exits with 1 if a file was still growing.
const fetchScript = `
for file; do
	shift
	[ -L "$file" ] || [ -f "$file" ] || continue
	[ -L "$file" ] || [ -r "$file" ] || chmod u+r "$file" 2>/dev/null || continue
	set -- "$@" "$file"
done
[ $# != 0 ] || exit 0
export LC_ALL=C TAR_OPTIONS='--no-unquote --hard-dereference --no-recursion --format=posix'
tar -cf - "$@" || { [ $? = 1 ] && tar --version | grep -q GNU; }
`

// fetch goes on after files that tar cannot read, and returns only the errors that end the pull.
func (h *Host) fetch(ctx context.Context, f folder, names []string, in *inbox) error {
	archive, sink := io.Pipe()
	unpacked := make(chan error, 1)
	go func() {
		unpacked <- in.unpack(archive, names)
		archive.Close()
	}()
	err := h.call(ctx, "cd "+Quote(f.far)+" || exit\nset -- "+relative(names)+fetchScript, nil, sink)
	sink.Close()
	unpackErr := <-unpacked
	if _, ran := errors.AsType[*scriptError](err); ran {
		in.failures = append(in.failures, err)
	} else if err != nil {
		return err
	}
	return unpackErr
}
