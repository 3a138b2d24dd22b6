package posix

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/cuebox/cuebox/runners/atomicfile"
	"github.com/cuebox/cuebox/runners/internal/hostwide"
)

const (
	manifestFormat = 1
	// manifestLife bounds the manifests whose far folder somebody else removed.
	manifestLife = 90 * 24 * time.Hour
)

// folder is a local folder and its copy in one sandbox.
//
// The copy is named ORIGIN.SANDBOX, both of them hashes, and keeps that name in the far cache.
// The local manifest of the same name says what both sides held when they last agreed.
type folder struct {
	local, far   string
	origin, name string
}

var folderName = regexp.MustCompile(`^[0-9a-f]+\.[0-9a-f]+$`)

func (h *Host) folder(sandbox, dir string) (folder, error) {
	local, err := filepath.EvalSymlinks(dir)
	if err == nil {
		local, err = filepath.Abs(local)
	}
	f := folder{local: local, origin: hostwide.FileName(strings.Join([]string{h.carrier.String(), h.far.root, h.manifests, local}, "\x00"))}
	f.name = f.origin + "." + hostwide.FileName(sandbox)
	f.far = path.Join(h.SandboxDir(sandbox), f.name)
	return f, err
}

// manifest is stored with gob, which unlike JSON keeps names that are not UTF-8.
type manifest struct {
	Format int
	Files  map[string]agreed
}

// agreed is a file as it was when both sides last had the same.
type agreed struct {
	Local localFile
	// Sum is the hash of a regular file's content.
	Sum [32]byte
	// FarStamp changes with any write to the far file: it holds the inode's change time.
	FarStamp string
}

// loadManifest returns nil for one that is missing or of no use. That costs only a full transfer.
func (h *Host) loadManifest(name string) map[string]agreed {
	file, err := os.Open(filepath.Join(h.manifests, name))
	if err != nil {
		return nil
	}
	defer file.Close()
	var m manifest
	if gob.NewDecoder(file).Decode(&m) != nil || m.Format != manifestFormat {
		return nil
	}
	return m.Files
}

func (h *Host) saveManifest(name string, files map[string]agreed) error {
	if err := os.MkdirAll(h.manifests, 0o700); err != nil {
		return err
	}
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(manifest{manifestFormat, files}); err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(h.manifests, name), data.Bytes(), 0o600, false)
}

func (h *Host) dropManifest(name string) {
	if folderName.MatchString(name) {
		_ = os.Remove(filepath.Join(h.manifests, name))
	}
}

func (h *Host) dropOldManifests() {
	entries, _ := os.ReadDir(h.manifests)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > manifestLife {
			_ = os.Remove(filepath.Join(h.manifests, entry.Name()))
		}
	}
}

// claimScript makes sure that the far folder exists. If it takes one from the cache,
// or makes one, it prints that folder's name.
const claimScript = `
[ ! -d "$far" ] || [ -L "$far" ] || exit 0
umask 077
rm -f "$far" && mkdir -p "${far%/*}" || exit
for cached in "$cache/$origin".*; do
	mv "$cached" "$far" 2>/dev/null && echo "${cached##*/}" && exit
done
mkdir "$far" && echo new
`

// claim returns what is known of the far folder, and whether the sandbox had it already.
func (h *Host) claim(ctx context.Context, f folder) (files map[string]agreed, had bool, err error) {
	source, err := h.output(ctx, fmt.Sprintf("far=%s cache=%s origin=%s%s", Quote(f.far), h.cacheDir(), f.origin, claimScript))
	switch source = strings.TrimSpace(source); {
	case source == "":
		files = h.loadManifest(f.name)
		had = files != nil
	case folderName.MatchString(source):
		files = h.loadManifest(source)
		h.dropManifest(source)
	}
	if files == nil {
		files = map[string]agreed{}
	}
	return files, had, err
}

func (h *Host) cacheDir() string { return Quote(h.far.root + "/cache") }

// removeFunction removes trees, also those that are read-only or that a rootless container wrote.
const removeFunction = `
remove() {
	rm -rf "$@" 2>/dev/null && return
	find "$@" -type d ! -perm -700 -exec chmod u+rwx {} \; 2>/dev/null
	rm -rf "$@" 2>/dev/null || podman unshare rm -rf "$@" 2>/dev/null || rm -rf "$@"
}
`

// clearScript moves a sandbox's folders to the cache and prints the names of those that are no more.
// The cache holds the 4 newest, for a week, each of 1 MiB to 2 GiB and wholly the user's own. A
// folder leaves it by a rename, so that it cannot be claimed while it is being removed. The others
// are renamed too, so that no pull takes a removal that broke off for the sandbox's own changes.
const clearScript = `
[ -d "$sandbox" ] || exit 0
umask 077
for folder in "$sandbox"/*.*; do
	[ -d "$folder" ] && [ ! -L "$folder" ] || continue
	name=${folder##*/}
	set -- $(du -sk "$folder" 2>/dev/null) 0
	[ "$1" -ge 1024 ] && [ "$1" -le 2097152 ] && [ ! -e "$cache/$name" ] &&
		[ -z "$(find "$folder" ! -user "$uid" -o -type d ! -perm -500 2>&1 | head -n 1)" ] &&
		mkdir -p "$cache" && touch "$folder" && mv "$folder" "$cache/$name" && continue
	mv "$folder" "$sandbox/dropped-$$-${name%.*}" || exit
	echo "$name"
done
if cd "$cache" 2>/dev/null; then
	for name in $(ls -t | tail -n +5) $(find . -mindepth 1 -maxdepth 1 -mtime +6); do
		mv "$name" "$sandbox/evicted-${name##*.}" 2>/dev/null && echo "${name#./}"
	done
fi
remove "$sandbox"
`

func (h *Host) removeSandbox(ctx context.Context, sandbox string) error {
	gone, err := h.output(ctx, fmt.Sprintf("sandbox=%s cache=%s uid=%d%s%s",
		Quote(h.SandboxDir(sandbox)), h.cacheDir(), h.far.info.UID, removeFunction, clearScript))
	for name := range strings.FieldsSeq(gone) {
		h.dropManifest(name)
	}
	h.dropOldManifests()
	return h.blameForeign(ctx, h.SandboxDir(sandbox), err)
}

// absent reports whether err means that there is no such file, also where a parent is no folder.
func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}
