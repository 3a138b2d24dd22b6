package spec

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"

	"github.com/cuebox/cuebox/spec/internal/source"
)

// LockFile is the name of the lock file, in the repository's root.
const LockFile = "cuebox.lock"

const lockFormat = 1

// Lock pins what a repository takes from outside. Images go by their full names,
// as in "docker.io/library/redis:7".
type Lock struct {
	// Images maps each image to its registry digest.
	Images map[string]string `json:"images"`
	// Unpinned holds the images that no registry has.
	Unpinned []string `json:"unpinned,omitempty"`
}

type lockDocument struct {
	Format int `json:"format"`
	Lock
}

// Encode returns the lock file's content, which depends on the pins alone.
func (l Lock) Encode() []byte {
	l.Unpinned = slices.Compact(slices.Sorted(slices.Values(l.Unpinned)))
	if l.Images == nil {
		l.Images = map[string]string{}
	}
	data, _ := json.MarshalIndent(lockDocument{lockFormat, l}, "", "  ") // strings always encode
	return append(data, '\n')
}

// Lock returns what the repository's lock file held when the spec was loaded; it is empty if there is none.
func (s *Spec) Lock() Lock {
	if s.lock == nil {
		return Lock{}
	}
	return *s.lock
}

var digestPattern = regexp.MustCompile(`^[a-z0-9]+:[0-9a-f]{64,}$`)

// readLock returns nil if the repository has no lock file.
func readLock(root source.Root) (*Lock, error) {
	path := root.Abs(LockFile)
	if _, err := os.Lstat(path); err != nil {
		return nil, nil
	}
	data, err := root.Read(path)
	if err != nil {
		return nil, err
	}
	refuse := func(message, fix string) (*Lock, error) {
		return nil, Problems{{Pos: Position{File: LockFile}, Message: message, Fix: fix}}
	}
	const rewrite = "restore it from version control, or delete it and run `cuebox lock`"
	var document lockDocument
	switch err := json.Unmarshal(data, &document); {
	case document.Format > lockFormat:
		return refuse(fmt.Sprintf("it has format %d, and this cuebox reads up to %d", document.Format, lockFormat), "use a newer cuebox")
	case err != nil:
		return refuse("it is damaged: "+err.Error(), rewrite)
	case document.Format < 1:
		return refuse("it names no format", rewrite)
	}
	for image, digest := range document.Images {
		if !digestPattern.MatchString(digest) {
			return refuse(fmt.Sprintf("the pin of %s is not a digest", image), rewrite)
		}
	}
	return &document.Lock, nil
}
