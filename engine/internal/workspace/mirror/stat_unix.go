//go:build unix

package mirror

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const nonBlocking = unix.O_NONBLOCK

func stat(info fs.FileInfo) *syscall.Stat_t { return info.Sys().(*syscall.Stat_t) }

// StampOf returns the stamp of an entry of the folder dir.
func StampOf(_ string, info fs.FileInfo) Stamp {
	return Stamp{Inode: stat(info).Ino, Size: info.Size(), Modified: info.ModTime().UnixNano(), Changed: changeTime(stat(info))}
}

func linkCount(info fs.FileInfo) int { return int(stat(info).Nlink) }

// Owned reports whether an entry belongs to this user.
func Owned(info fs.FileInfo) bool { return int(stat(info).Uid) == os.Geteuid() }

// Readable reports whether this user can read a file, or list a folder and reach its entries.
func Readable(parent *os.Root, info fs.FileInfo) bool {
	if info.IsDir() {
		return permits(parent, info, unix.R_OK|unix.X_OK)
	}
	return !info.Mode().IsRegular() || permits(parent, info, unix.R_OK)
}

// Writable reports whether this user can add and remove any entry of a folder.
func Writable(parent *os.Root, info fs.FileInfo) bool {
	guarded := info.Mode()&fs.ModeSticky != 0 && !Owned(info) && os.Geteuid() != 0
	return !guarded && permits(parent, info, unix.W_OK|unix.X_OK)
}

func permits(parent *os.Root, info fs.FileInfo, access uint32) bool {
	if everyone := fs.FileMode(access * 0o111); info.Mode()&everyone == everyone {
		return true
	}
	return unix.Access(filepath.Join(parent.Name(), info.Name()), access) == nil
}

// CanWrite reports whether this user may write to what a path leads to.
func CanWrite(path string) bool { return unix.Access(path, unix.W_OK) == nil }

// SetLinkTime sets the modification time of a link itself.
func SetLinkTime(path string, modified time.Time) error {
	when := unix.NsecToTimespec(modified.UnixNano())
	return unix.UtimesNanoAt(unix.AT_FDCWD, path, []unix.Timespec{when, when}, unix.AT_SYMLINK_NOFOLLOW)
}

// InheritOwner gives a file that root made the owner of the one described, as only root can.
func InheritOwner(root *os.Root, name string, like fs.FileInfo) {
	if os.Geteuid() == 0 {
		_ = root.Lchown(name, int(stat(like).Uid), int(stat(like).Gid)) // Some filesystems have no owners.
	}
}

func sameDevice(a, b fs.FileInfo) bool { return stat(a).Dev == stat(b).Dev }
