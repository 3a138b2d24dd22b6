package posix

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/runners"
)

// unreadable names the folders of other users that a listing could not enter,
// and the files of theirs among those that a fetch has missed. It is nil if there are none.
func (h *Host) unreadable(dir string, far map[string]farFile, missed []string) error {
	uid, entered := h.far.info.UID, map[string]bool{}
	for name := range far {
		entered[path.Dir(name)] = true
	}
	foreign := &runners.ForeignError{Dir: dir}
	for _, name := range slices.Sorted(maps.Keys(far)) {
		if file := far[name]; file.owner != uid && file.mode.IsDir() && file.mode&0o005 != 0o005 && !entered[name] {
			foreign.Folders = append(foreign.Folders, name)
		}
	}
	foreign.Files = slices.DeleteFunc(missed, func(name string) bool { return far[name].owner == uid || far[name].mode&0o004 != 0 })
	if uid == 0 || len(foreign.Folders)+len(foreign.Files) == 0 {
		return nil
	}
	return foreign
}

// blameForeign adds the folders of other users under dir, if any, to the failure of a script that changes dir.
func (h *Host) blameForeign(ctx context.Context, dir string, failure error) error {
	if _, ran := errors.AsType[*scriptError](failure); !ran {
		return failure
	}
	// find fails on each folder that it cannot enter, and still names it.
	names, _ := h.output(ctx, fmt.Sprintf("cd %s && find . -type d ! -user %d -print0", Quote(dir), h.far.info.UID))
	foreign := &runners.ForeignError{Dir: dir}
	for name := range strings.SplitSeq(names, "\x00") {
		if name != "" {
			foreign.Folders = append(foreign.Folders, path.Clean(name))
		}
	}
	if len(foreign.Folders) == 0 {
		return failure
	}
	return errors.Join(failure, foreign)
}
