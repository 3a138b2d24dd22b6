package mirror

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

func changeTime(stat *syscall.Stat_t) int64 { return stat.Ctimespec.Nano() }

func reflink(in *os.File, to *os.Root, name string) error {
	return unix.Fclonefileat(int(in.Fd()), unix.AT_FDCWD, filepath.Join(to.Name(), name), unix.CLONE_NOFOLLOW)
}

// Reflinks reports whether files can be cloned from one folder to another. Both must exist.
func Reflinks(from, to string) bool {
	var a, b unix.Statfs_t
	return unix.Statfs(from, &a) == nil && unix.Statfs(to, &b) == nil &&
		a.Fsid == b.Fsid && unix.ByteSliceToString(a.Fstypename[:]) == "apfs"
}

func isMount(parent *os.Root, info fs.FileInfo) bool {
	above, err := parent.Stat(".")
	return err != nil || !sameDevice(above, info)
}
