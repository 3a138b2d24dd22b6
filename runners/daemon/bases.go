package daemon

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cuebox/cuebox/runners"
)

// A base is two volumes. The first holds a folder for each place. The second is empty and is made last:
// its label describes the first, which counts only from then on.
const (
	basePrefix = "cuebox-saved-v1-"
	sealSuffix = "-whole"
	sealLabel  = "cuebox.saved"
	// makerLabel names the sandbox that removes the first volume if the second never came.
	makerLabel = "cuebox.saved-by"
	// cloneLabel marks a sandbox's volume of layers with the base that they lie on.
	cloneLabel = "cuebox.clone-of"

	baseMount = "/cuebox-base"
	// topFolder holds a place's files, in a base and in its archive.
	topFolder = "cuebox-volume"
)

// seal is the value of sealLabel.
type seal struct {
	Entry   string    `json:"entry"`
	Owner   string    `json:"owner"`
	Places  int       `json:"places"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires"`
	Bytes   int64     `json:"bytes"`
	// Listing is a digest of the names, sizes, owners, modes and times of the files.
	Listing string  `json:"listing"`
	Cloning cloning `json:"cloning"`
}

// savedBase is a whole base as the engine has it.
type savedBase struct {
	seal
	name, path string
	inUse      bool
}

func (b savedBase) public() runners.Base {
	return runners.Base{
		Entry: b.Entry, Owner: b.Owner, Places: b.Places, Expires: b.Expires,
		Name: b.name, Created: b.Created, Bytes: b.Bytes, Method: b.Cloning.Method, InUse: b.inUse,
	}
}

func placeInBase(place int) string { return fmt.Sprintf("%s/%d/%s", baseMount, place, topFolder) }

// basesAmong returns the sealed ones, newest first. One whose data was removed has no path.
func basesAmong(volumes []runners.Resource) (bases []savedBase) {
	paths, cloned := map[string]string{}, map[string]bool{}
	for _, volume := range volumes {
		paths[volume.Name], cloned[volume.Labels[cloneLabel]] = volume.Path, true
	}
	for _, volume := range volumes {
		name, isSeal := strings.CutSuffix(volume.Name, sealSuffix)
		base := savedBase{name: name, path: paths[name], inUse: cloned[name]}
		if isSeal && strings.HasPrefix(name, basePrefix) && json.Unmarshal([]byte(volume.Labels[sealLabel]), &base.seal) == nil {
			bases = append(bases, base)
		}
	}
	slices.SortFunc(bases, func(a, b savedBase) int { return b.Created.Compare(a.Created) })
	return bases
}

// unfinishedBases returns the volumes into which a sandbox began to save, and that were never sealed.
func unfinishedBases(volumes []runners.Resource, sandbox string) (found []runners.Resource) {
	for _, volume := range volumes {
		isSeal := func(other runners.Resource) bool { return other.Name == volume.Name+sealSuffix }
		if volume.Labels[makerLabel] == sandbox && !slices.ContainsFunc(volumes, isSeal) {
			found = append(found, volume)
		}
	}
	return found
}

func (v volumes) list(ctx context.Context) ([]runners.Resource, error) {
	return v.sandbox.engine.List(ctx, runners.KindVolume, "")
}

func (v volumes) Bases(ctx context.Context) (bases []runners.Base, err error) {
	all, err := v.list(ctx)
	for _, base := range basesAmong(all) {
		bases = append(bases, base.public())
	}
	return bases, err
}

// RemoveBase relies on the engine, which keeps a volume that a container refers to: each clone has such a container.
func (v volumes) RemoveBase(ctx context.Context, base runners.Base) error {
	err := v.sandbox.Remove(ctx, runners.KindVolume, base.Name)
	if said := fmt.Sprint(err); strings.Contains(said, "in use") || strings.Contains(said, "being used") {
		return fmt.Errorf("%s: %w", base.Name, runners.ErrConflict)
	} else if err != nil {
		return err
	}
	return v.sandbox.Remove(ctx, runners.KindVolume, base.Name+sealSuffix)
}
