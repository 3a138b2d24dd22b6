package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The ABI versions that brought what is used here.
const (
	landlockRefer     = 2 // before it, Landlock forbids moving any file between folders, so it goes unused
	landlockTruncate  = 3
	landlockScopes    = 6
	landlockUnixPaths = 9
)

const (
	accessResolveUnix = unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	accessRead        = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR
	accessContents    = unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
	// accessFile is all that can be granted on something other than a folder.
	accessFile = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | accessContents | accessResolveUnix
)

func landlockABI() int {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return int(abi)
}

// grant allows some access to all that lies beneath the paths.
type grant struct {
	access uint64
	paths  []string
}

// applyLandlock restricts the calling thread.
func (r request) applyLandlock() error {
	if r.Landlock < landlockRefer {
		return nil
	}
	attr := unix.LandlockRulesetAttr{Handled_access_fs: unix.LANDLOCK_ACCESS_FS_REFER<<1 - 1}
	if r.Landlock >= landlockTruncate {
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	if r.Landlock >= landlockScopes {
		attr.Scoped = unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET | unix.LANDLOCK_SCOPE_SIGNAL
	}
	if r.Landlock >= landlockUnixPaths {
		attr.Handled_access_fs |= accessResolveUnix
	}
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return errno
	}
	for _, g := range r.grants(attr.Handled_access_fs) {
		for _, path := range g.paths {
			if err := allow(ruleset, path, g.access&attr.Handled_access_fs); err != nil {
				return fmt.Errorf("allow %s: %w", path, err)
			}
		}
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

func (r request) grants(all uint64) []grant {
	grants := []grant{
		{all, append([]string{"/dev/shm"}, r.Limits.Write...)},
		{accessRead | accessContents, []string{"/dev", "/proc"}},
		// /dev/stdout opens the stream's file again, wherever that lies.
		{accessRead, []string{"/proc/self/fd/0"}},
		{accessContents, []string{"/proc/self/fd/1", "/proc/self/fd/2"}},
	}
	switch {
	case r.Limits.ListedOnly:
		return append(grants, grant{all, []string{"/tmp"}}, grant{accessRead, slices.Concat(systemPaths, r.Limits.Read)},
			grant{unix.LANDLOCK_ACCESS_FS_READ_DIR, []string{"/"}})
	case r.Limits.ReadOnlyRoot:
		return append(grants, grant{all, []string{"/tmp"}}, grant{accessRead, []string{"/"}})
	}
	return append(grants, grant{all &^ accessResolveUnix, []string{"/"}})
}

func allow(ruleset uintptr, path string, access uint64) error {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil
	}
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		access &= accessFile
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: access, Parent_fd: int32(fd)}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	if errno != 0 && errno != unix.EBADFD { // A pipe takes no rule, and needs none.
		return errno
	}
	return nil
}
