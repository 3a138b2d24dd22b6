package kubernetes

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/carry"
	"github.com/cuebox/cuebox/runners/internal/engineapi"
	"github.com/cuebox/cuebox/runners/internal/posix"
)

// topFolder holds a place's files in its archive, as on every runner.
const topFolder = "cuebox-volume"

// savedData is a [runners.VolumeStore]. Nothing may outlast a sandbox in the cluster,
// so each base is a folder on this machine: an archive for each place, and a seal that is written last.
type savedData struct {
	sandbox *sandbox
	dir     string
}

type seal struct {
	Base runners.Base `json:"base"`
	// Digests holds the SHA-256 of each archive.
	Digests []string `json:"digests"`
}

func newSavedData(s *sandbox, stateDir string) savedData {
	return savedData{s, filepath.Join(stateDir, "kubernetes-data")}
}

func (d savedData) seal(base string) carry.File[seal] {
	return carry.File[seal](filepath.Join(d.dir, base, "seal.json"))
}

func (d savedData) archive(base string, place int) string {
	return filepath.Join(d.dir, base, fmt.Sprint(place, ".tar"))
}

// Frozen leaves the thaw to each pod's shell if this program dies meanwhile.
func (d savedData) Frozen(ctx context.Context, do func() error) (err error) {
	running, err := d.sandbox.pods.running(ctx)
	if err != nil {
		return err
	}
	tellAll := func(ctx context.Context, commands string) error {
		var telling errgroup.Group
		for _, p := range running {
			telling.Go(func() error { return errorOf(p.shell.tell(ctx, commands)) })
		}
		return telling.Wait()
	}
	d.sandbox.frozen.Store(true)
	defer func() {
		err = errors.Join(err, tellAll(context.WithoutCancel(ctx), "signal_all CONT; trap - EXIT"))
		d.sandbox.frozen.Store(false)
	}()
	// The second round catches what was forked during the first.
	if err := tellAll(ctx, "trap 'signal_all CONT' EXIT; signal_all STOP; signal_all STOP; :"); err != nil {
		return err
	}
	return do()
}

// folder returns where a place is in the pod of the sandbox's files.
func (d savedData) folder(ctx context.Context, place runners.Place) (string, error) {
	if place.Folder == "" {
		return path.Join(claimDir, volumePath(place.Volume.Name)), nil
	}
	sent, err := d.sandbox.store.send(ctx, runners.Mount{Source: place.Folder, CreateSource: true})
	return path.Join(claimDir, sent), err
}

func (d savedData) filesPod(ctx context.Context) (*pod, error) {
	if err := d.sandbox.store.create(ctx); err != nil {
		return nil, err
	}
	return d.sandbox.store.pod(ctx)
}

func (d savedData) Save(ctx context.Context, base runners.Base, places runners.Places, around func(func() error) error) (runners.Base, error) {
	files, err := d.filesPod(ctx)
	if err != nil {
		return runners.Base{}, err
	}
	base.Places = len(places.List)
	return d.write(base, func(fill func(int, func(io.Writer) error) error) error {
		return around(func() error {
			for i, place := range places.List {
				folder, err := d.folder(ctx, place)
				if err != nil {
					return err
				}
				pack := func(w io.Writer) error {
					return files.mustRun(ctx, helperContainer, nil, w, `mkdir -p "$1" && tar -c -C "$1" .`, folder)
				}
				if err := fill(i, func(w io.Writer) error {
					return rename(w, pack, func(name string) string { return path.Join(topFolder, name) })
				}); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// rename copies the archive that pack writes, with other names. Owners go by their numbers alone.
func rename(to io.Writer, pack func(io.Writer) error, name func(string) string) error {
	archive := tar.NewWriter(to)
	err := posix.ReadArchive(pack, name, func(header *tar.Header, content io.Reader) error {
		header.Uname, header.Gname, header.Format, header.PAXRecords = "", "", tar.FormatGNU, nil
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		return errorOf(io.Copy(archive, content))
	})
	return cmp.Or(err, archive.Close())
}

// write makes a base of the archives that produce gives to its argument.
func (d savedData) write(base runners.Base, produce func(fill func(place int, pack func(io.Writer) error) error) error) (_ runners.Base, err error) {
	base.Name, base.Method, base.Bytes = strings.ToLower(rand.Text()), runners.CloneByCopy, 0
	dir := filepath.Join(d.dir, base.Name)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return runners.Base{}, err
	}
	defer func() {
		if err != nil {
			os.RemoveAll(dir)
		}
	}()
	digests := make([]string, base.Places)
	err = produce(func(place int, pack func(io.Writer) error) error {
		file, err := os.Create(d.archive(base.Name, place))
		if err != nil {
			return err
		}
		hash := sha256.New()
		err = pack(io.MultiWriter(file, hash))
		size, _ := file.Seek(0, io.SeekCurrent)
		base.Bytes, digests[place] = base.Bytes+size, fmt.Sprintf("%x", hash.Sum(nil))
		return errors.Join(err, file.Close())
	})
	if err != nil {
		return runners.Base{}, err
	}
	base.Created = time.Now().UTC()
	return base, d.seal(base.Name).Write(seal{base, digests})
}

func (d savedData) Import(_ context.Context, base runners.Base, _ runners.Helper, each func(int, func(io.Reader) error) error) (runners.Base, error) {
	return d.write(base, func(fill func(int, func(io.Writer) error) error) error {
		for i := range base.Places {
			err := fill(i, func(w io.Writer) error {
				return each(i, func(r io.Reader) error { return engineapi.CopyArchive(w, r) })
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (d savedData) read(base string, place int, to io.Writer) error {
	file, err := os.Open(d.archive(base, place))
	if err != nil {
		return err
	}
	defer file.Close()
	return errorOf(io.Copy(to, file))
}

func (d savedData) Export(_ context.Context, base runners.Base, _ runners.Helper, each func(int, func(io.Writer) error) error) error {
	for i := range base.Places {
		if err := each(i, func(w io.Writer) error { return d.read(base.Name, i, w) }); err != nil {
			return err
		}
	}
	return nil
}

func (d savedData) verify(base string) error {
	sealed, exists, err := d.seal(base).Read()
	for i, digest := range sealed.Digests {
		hash := sha256.New()
		exists = exists && d.read(base, i, hash) == nil && fmt.Sprintf("%x", hash.Sum(nil)) == digest
	}
	if err != nil || !exists {
		return runners.ErrDamaged
	}
	return nil
}

func (d savedData) Clone(ctx context.Context, base runners.Base, places runners.Places) error {
	s := d.sandbox
	if base.Name != "" {
		if err := d.verify(base.Name); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(d.dir, base.Name, "user-"+s.id), []byte(s.notes.file), 0o600); err != nil {
			return err
		}
	}
	if err := s.notes.change(func(noted *notesContent) { noted.Clone = base.Name }); err != nil || len(places.List) == 0 {
		return err
	}
	files, err := d.filesPod(ctx)
	if err != nil {
		return err
	}
	for i, place := range places.List {
		folder, err := d.folder(ctx, place)
		if err == nil {
			err = d.fill(ctx, files, folder, base.Name, i, place.Folder == "")
		}
		if err != nil {
			return err
		}
	}
	if slices.ContainsFunc(places.List, func(place runners.Place) bool { return place.Folder != "" }) {
		return s.store.workspace.Pull(ctx)
	}
	return nil
}

// fill makes a folder equal to a place of a base or, without a base, empties it.
func (d savedData) fill(ctx context.Context, files *pod, folder, base string, place int, isVolume bool) error {
	script := `mkdir -p "$1" && find "$1" -mindepth 1 -maxdepth 1 -exec rm -rf {} +`
	if base == "" {
		if isVolume {
			script = `rm -rf "$1" "$1.known"`
		}
		return files.mustRun(ctx, helperContainer, nil, nil, script, folder)
	}
	if isVolume {
		script += ` && mkdir -p "$1.known/filled"`
	}
	archive, packer := io.Pipe()
	defer archive.Close()
	go func() {
		packer.CloseWithError(rename(packer, func(w io.Writer) error { return d.read(base, place, w) }, func(name string) string {
			return path.Join(path.Base(folder), strings.TrimPrefix(path.Clean(name), topFolder))
		}))
	}()
	return files.mustRun(ctx, helperContainer, archive, nil, script+` && tar -x --numeric-owner -C "${1%/*}"`, folder)
}

// inUse asks the notes of each sandbox that has cloned the base. They go with the sandbox.
func (d savedData) inUse(base string) bool {
	users, _ := filepath.Glob(filepath.Join(d.dir, base, "user-*"))
	return slices.ContainsFunc(users, func(user string) bool {
		file, _ := os.ReadFile(user)
		content, _, _ := carry.File[notesContent](file).Read()
		if content.Clone != base {
			os.Remove(user)
		}
		return content.Clone == base
	})
}

// Bases also removes what killed programs began a day ago.
func (d savedData) Bases(context.Context) (bases []runners.Base, err error) {
	entries, err := os.ReadDir(d.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if sealed, exists, _ := d.seal(entry.Name()).Read(); exists {
			sealed.Base.InUse = d.inUse(entry.Name())
			bases = append(bases, sealed.Base)
		} else if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > 24*time.Hour {
			os.RemoveAll(filepath.Join(d.dir, entry.Name()))
		}
	}
	slices.SortFunc(bases, func(a, b runners.Base) int { return b.Created.Compare(a.Created) })
	return bases, err
}

func (d savedData) RemoveBase(_ context.Context, base runners.Base) error {
	if base.Name == "" {
		return nil
	} else if d.inUse(base.Name) {
		return fmt.Errorf("%s: %w", base.Name, runners.ErrConflict)
	}
	return os.RemoveAll(filepath.Join(d.dir, base.Name))
}
