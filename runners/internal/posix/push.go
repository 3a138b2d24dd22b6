package posix

import (
	"archive/tar"
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// errUnreadable marks a local failure, which explains whatever the far tar then says.
var errUnreadable = errors.New("cannot read")

func (h *Host) Push(ctx context.Context, sandbox, dir string, paths ...string) (string, error) {
	h.transfer.Lock()
	defer h.transfer.Unlock()
	f, err := h.folder(sandbox, dir)
	if err == nil {
		err = h.push(ctx, f, paths)
	}
	if err != nil {
		return "", fmt.Errorf("send %s to %s: %w", dir, h.carrier, err)
	}
	return f.far, nil
}

func (h *Host) push(ctx context.Context, f folder, paths []string) error {
	s, err := scopeOf(f.local, paths)
	if err != nil {
		return err
	}
	known, had, err := h.claim(ctx, f)
	if err != nil {
		return err
	}
	if !had || len(paths) == 0 {
		s = wholeFolder()
	}
	p := push{folder: f, known: known, uid: h.far.info.UID}
	if p.local, err = listLocal(f.local, s); err != nil {
		return err
	}
	if p.far, err = h.listFar(ctx, f, s); err != nil {
		return err
	}
	maps.DeleteFunc(known, func(name string, _ agreed) bool {
		_, exists := p.local[name]
		return !exists && s.holds(name)
	})
	p.compare()
	if len(p.send)+len(p.remove) > 0 {
		// After a push that broke off, Pull must not take half a file for a change.
		h.dropManifest(f.name)
		if err := p.carryOut(ctx, h); err != nil {
			return h.blameForeign(ctx, f.far, err)
		}
	}
	return h.saveManifest(f.name, known)
}

// push is the work of one Push.
type push struct {
	folder folder
	uid    int
	// owner, if set, is who gets the files that are sent. Only root can give them away.
	owner *Owner
	known map[string]agreed
	local map[string]localFile
	far   map[string]farFile

	// overwrite is the part of send that is written in place, so that a file mounted
	// into a container by itself shows the change there.
	remove, send, overwrite []string
}

func (p *push) carryOut(ctx context.Context, h *Host) error {
	var listing strings.Builder
	if err := h.call(ctx, p.script(), p.writeTar, &listing); err != nil {
		return err
	}
	p.noteStamps(parseListing(listing.String()))
	return nil
}

func (p *push) compare() {
	gone := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(p.far)) {
		local, wanted := p.local[name]
		if gone[path.Dir(name)] {
			gone[name] = true
		} else if !wanted || local.Mode.Type() != p.far[name].mode.Type() {
			gone[name] = true
			p.remove = append(p.remove, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.local)) {
		local := p.local[name]
		far, exists := p.far[name]
		switch {
		case !exists || gone[name]:
		case local.Mode.IsDir():
			p.known[name] = agreed{Local: local}
			if far.mode == local.Mode || far.owner != p.uid {
				continue
			}
		case p.unchanged(name):
			continue
		case local.Mode.IsRegular() && far.links == 1 && far.owner == p.uid:
			p.overwrite = append(p.overwrite, name)
		default:
			p.remove = append(p.remove, name)
		}
		p.send = append(p.send, name)
	}
}

// unchanged reads the local file, since an edit can keep both its size and its time.
func (p *push) unchanged(name string) bool {
	known, local := p.known[name], p.local[name]
	if known.Local != local || known.FarStamp != p.far[name].stamp {
		return false
	}
	return !local.Mode.IsRegular() || known.describes(filepath.Join(p.folder.local, name))
}

// describes reports whether a regular file has the content that was agreed on.
func (a agreed) describes(name string) bool {
	file, err := os.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.CopyN(hash, file, a.Local.Size)
	return err == nil && [32]byte(hash.Sum(nil)) == a.Sum
}

// prepareFunction makes files writable, and removes those that stay shut, as a running program does.
const prepareFunction = `
prepare() {
	for file; do
		[ -w "$file" ] || chmod u+w "$file"
		{ true >>"$file"; } 2>/dev/null || rm -f "$file" || return
	done
}
`

// script keeps read-only folders writable while it works. It ends with a listing of what was sent.
func (p *push) script() string {
	var open, modes []string
	for _, name := range slices.Sorted(maps.Keys(p.local)) {
		local, far := p.local[name], p.far[name]
		if !local.Mode.IsDir() || far.mode.IsDir() && far.owner != p.uid {
			continue
		}
		if far.mode.IsDir() && far.mode&0o700 != 0o700 {
			open = append(open, name)
		}
		if local.Mode&0o700 != 0o700 {
			modes = append(modes, name)
		}
	}
	for _, name := range p.overwrite {
		// BusyBox's tar leaves the mode of a file that it overwrites.
		if mode := p.local[name].Mode; mode != p.far[name].mode|0o200 {
			modes = append(modes, name)
		}
	}
	var chmods strings.Builder
	for _, name := range modes {
		chmods.WriteString(forEach(fmt.Sprintf("chmod %o", p.local[name].Mode.Perm()), []string{name}, "|| exit"))
	}
	sent := scope{parents: p.send}
	if len(p.send) > batchSize {
		sent = wholeFolder()
	}
	flags := "-xpof"
	if p.owner != nil {
		flags = "-xpf"
	}
	return removeFunction + prepareFunction +
		"cd " + Quote(p.folder.far) + " || exit\n" +
		forEach("chmod u+rwx", open, "|| exit") +
		forEach("remove", p.remove, "</dev/null || exit") +
		forEach("prepare", p.overwrite, "|| exit") +
		"LC_ALL=C TAR_OPTIONS= tar " + flags + " - --overwrite && cat >/dev/null || exit\n" +
		chmods.String() + listScript(sent)
}

func (p *push) writeTar(w io.Writer) error {
	buffered := bufio.NewWriterSize(w, 64<<10)
	archive := tar.NewWriter(buffered)
	for _, name := range p.send {
		if err := p.writeEntry(archive, name); err != nil {
			return err
		}
	}
	if len(p.send) == 0 {
		// BusyBox takes an archive without entries for a broken one.
		if err := p.writeEntry(archive, "."); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), buffered.Flush())
}

func (p *push) writeEntry(archive *tar.Writer, name string) error {
	local := p.local[name]
	header := &tar.Header{Name: "./" + name, Mode: int64(local.Mode.Perm()), ModTime: time.Now().Truncate(time.Second), Format: tar.FormatPAX}
	if p.owner != nil {
		header.Uid, header.Gid = p.owner.UID, p.owner.GID
	}
	switch local.Mode.Type() {
	case fs.ModeDir:
		header.Typeflag, header.Mode = tar.TypeDir, header.Mode|0o700
	case fs.ModeSymlink:
		header.Typeflag, header.Linkname = tar.TypeSymlink, local.Link
	default:
		return p.writeFile(archive, header, name)
	}
	p.known[name] = agreed{Local: local}
	return archive.WriteHeader(header)
}

// writeFile copes with a file that is being edited: the next Push sees that it has changed.
func (p *push) writeFile(archive *tar.Writer, header *tar.Header, name string) error {
	file, err := os.Open(filepath.Join(p.folder.local, name))
	if absent(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("%w %s: %w", errUnreadable, name, err)
	}
	defer file.Close()
	local := p.local[name]
	if info, err := file.Stat(); err == nil {
		local = describe(info)
	}
	header.Size, header.ModTime = local.Size, time.Unix(0, local.ModTime)
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	hash := sha256.New()
	if _, err := io.CopyN(io.MultiWriter(archive, hash), io.MultiReader(file, zeros{}), local.Size); err != nil {
		return err
	}
	p.known[name] = agreed{Local: local, Sum: [32]byte(hash.Sum(nil))}
	return nil
}

func (p *push) noteStamps(far map[string]farFile) {
	for _, name := range p.send {
		if entry, sent := p.known[name]; sent {
			entry.FarStamp = far[name].stamp
			p.known[name] = entry
		}
	}
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}
