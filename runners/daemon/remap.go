package daemon

import (
	"archive/tar"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cuebox/cuebox/runners"
)

// runChown is for Docker's userns-remap, which shifts the owners in an archive, so that none of them is the host's user.
func (r reclaimer) runChown(ctx context.Context, foreign *runners.ForeignError, owner tar.Header) error {
	errNoChown := fmt.Errorf("under userns-remap that takes an image with sleep, sh, chown and chmod, such as busybox: %w", runners.ErrNoProgram)
	if err := r.engine.Start(ctx, r.name); lacksProgram(err) {
		return errNoChown
	} else if err != nil {
		return err
	}
	const script = `owner=$1 deep=$2; shift 2; chown -h $deep "$owner" "$@" && chmod $deep u+rwX "$@"`
	var deep string
	if foreign.Deep {
		deep = "-R"
	}
	for batch := range slices.Chunk(slices.Concat(foreign.Folders, foreign.Files), 1000) {
		args := []string{"sh", "-c", script, "sh", strconv.Itoa(owner.Uid) + ":" + strconv.Itoa(owner.Gid), deep}
		for _, name := range batch {
			args = append(args, "./"+name)
		}
		var said strings.Builder
		switch exit, err := r.engine.Exec(ctx, r.name, runners.Exec{Args: args, Dir: reclaimMount, Streams: runners.Streams{Stderr: &said}}); {
		case err != nil:
			return err
		case exit == 126 || exit == 127:
			return errNoChown
		case exit != 0:
			return fmt.Errorf("exit status %d: %s", exit, strings.TrimSpace(said.String()))
		}
	}
	return nil
}
