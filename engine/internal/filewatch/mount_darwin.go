package filewatch

import (
	"strings"

	"golang.org/x/sys/unix"
)

// silentMount names the kind of mount that folder is on, if changes made from its other side send no events.
func silentMount(folder string) string {
	var stat unix.Statfs_t
	switch {
	case unix.Statfs(folder, &stat) != nil:
		return ""
	case strings.Contains(unix.ByteSliceToString(stat.Fstypename[:]), "fuse"):
		return "a FUSE mount"
	case stat.Flags&unix.MNT_LOCAL == 0:
		return "a network mount"
	default:
		return ""
	}
}
