package mirror

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

func changeTime(stat *syscall.Stat_t) int64 { return stat.Ctim.Nano() }

func reflink(in *os.File, to *os.Root, name string) error {
	out, err := to.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL|nonBlocking, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(unix.IoctlFileClone(int(out.Fd()), int(in.Fd())), out.Close()); err != nil {
		return errors.Join(err, to.Remove(name))
	}
	return nil
}

// Reflinks reports whether files can be cloned from one folder to another. Both must exist.
func Reflinks(from, to string) bool {
	source, err := os.Stat(from)
	target, err2 := os.Stat(to)
	if err != nil || err2 != nil || !sameDevice(source, target) && !bothBtrfs(from, to) {
		return false
	}
	// Files with no name leave nothing behind.
	var files [2]int
	for i := range files {
		if files[i], err = unix.Open(to, unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600); err != nil {
			return false
		}
		defer unix.Close(files[i])
	}
	return unix.IoctlFileClone(files[0], files[1]) == nil
}

// bothBtrfs looks past the device number, which differs for each subvolume.
func bothBtrfs(from, to string) bool {
	var a, b unix.Statfs_t
	return unix.Statfs(from, &a) == nil && unix.Statfs(to, &b) == nil &&
		uint32(a.Type) == unix.BTRFS_SUPER_MAGIC && a.Type == b.Type && a.Blocks == b.Blocks
}

func isMount(parent *os.Root, info fs.FileInfo) bool {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, filepath.Join(parent.Name(), info.Name()), unix.AT_SYMLINK_NOFOLLOW, 0, &stat)
	if err == nil && stat.Attributes_mask&unix.STATX_ATTR_MOUNT_ROOT != 0 {
		return stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
	}
	above, err := parent.Stat(".")
	return err != nil || !sameDevice(above, info)
}
