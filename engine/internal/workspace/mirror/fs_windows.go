package mirror

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/Microsoft/go-winio"
	"golang.org/x/sys/windows"
)

const nonBlocking = 0

// StampOf returns the stamp of an entry of the folder dir, or no stamp if Windows withholds it.
func StampOf(dir string, info fs.FileInfo) Stamp {
	const share = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
	f, err := winio.OpenForBackup(filepath.Join(dir, info.Name()), windows.FILE_READ_ATTRIBUTES, share, windows.OPEN_EXISTING)
	if err != nil {
		return Stamp{}
	}
	defer f.Close()
	var id windows.ByHandleFileInformation
	times, err := winio.GetFileBasicInfo(f)
	if err != nil || windows.GetFileInformationByHandle(windows.Handle(f.Fd()), &id) != nil {
		return Stamp{}
	}
	return Stamp{
		Inode: uint64(id.FileIndexHigh)<<32 | uint64(id.FileIndexLow), Size: info.Size(),
		Modified: times.LastWriteTime.Nanoseconds(), Changed: times.ChangeTime.Nanoseconds(),
	}
}

// A listing does not tell of hard links here.
func linkCount(fs.FileInfo) int { return 1 }

// Owned is always true: containers write to a Windows folder as the user who shares it.
func Owned(fs.FileInfo) bool { return true }

// Readable is always true, as Owned is.
func Readable(*os.Root, fs.FileInfo) bool { return true }

// Writable is always true, as Owned is.
func Writable(*os.Root, fs.FileInfo) bool { return true }

// CanWrite reports whether what a path leads to exists and is not marked read-only.
func CanWrite(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode()&0o200 != 0
}

// SetLinkTime does nothing: links keep the time of their making.
func SetLinkTime(string, time.Time) error { return nil }

// InheritOwner does nothing: access is inherited from the folder.
func InheritOwner(*os.Root, string, fs.FileInfo) {}

func reflink(*os.File, *os.Root, string) error { return errors.ErrUnsupported }

// Reflinks is always false.
func Reflinks(_, _ string) bool { return false }

// Go does not count a mount point or junction as a folder, so none is ever entered.
func isMount(*os.Root, fs.FileInfo) bool { return false }
