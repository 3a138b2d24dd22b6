package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// staging is where the view is put together. Any folder would do, once every source is open.
const staging = "/dev"

// kernelSettings are the parts of /proc that root may write to without any capability.
var kernelSettings = []string{"/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/proc/fs", "/proc/acpi", "/proc/scsi"}

// enter makes the view the root of the mount namespace, and lets go of the host's.
func (v *view) enter() error {
	mounts := make([]*os.File, len(v.layers))
	for i, l := range v.layers {
		mount, err := l.open()
		if err != nil {
			return fmt.Errorf("mount %s: %w", l.path, explain(err))
		}
		defer mount.Close()
		mounts[i] = mount
	}
	for i, l := range v.layers {
		if err := v.place(l, mounts[i]); err != nil {
			return fmt.Errorf("mount %s: %w", l.path, err)
		}
	}
	if err := pivot(); err != nil {
		return fmt.Errorf("change the root folder: %w", err)
	}
	for path, target := range v.links {
		if v.top(path).source == "" && os.MkdirAll(filepath.Dir(path), 0o755) == nil {
			_ = os.Symlink(target, path) // Another link may lead there already.
		}
	}
	for i, l := range v.layers {
		if l.source == "" && !l.writable {
			if err := makeReadOnly(mounts[i], 0); err != nil {
				return fmt.Errorf("make %s read-only: %w", l.path, err)
			}
		}
	}
	return guardKernelSettings()
}

func explain(err error) error {
	if errors.Is(err, unix.ENOSYS) {
		return errors.New("it takes Linux 5.12 or later")
	}
	return err
}

func (v *view) place(l layer, mount *os.File) error {
	target := filepath.Join(staging, l.path)
	// A mount point is made only in a new file system, never among the host's files.
	if v.top(filepath.Dir(l.path)).source == "" {
		if err := makeMountPoint(mount, target); err != nil {
			return err
		}
	}
	err := attach(mount, target)
	if l.source == os.DevNull && errors.Is(err, fs.ErrNotExist) {
		return nil // What was to be hidden has gone by itself.
	}
	return err
}

// open returns the layer as a mount that is not attached yet.
func (l layer) open() (*os.File, error) {
	if l.source == "" {
		return l.newFileSystem()
	}
	// The source was resolved, so a link in it has been put there since.
	source, err := unix.Openat2(unix.AT_FDCWD, l.source, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return nil, err
	}
	defer unix.Close(source)
	fd, err := unix.OpenTree(source, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE|unix.AT_EMPTY_PATH)
	if err != nil {
		return nil, err
	}
	mount := os.NewFile(uintptr(fd), l.path)
	if !l.writable {
		err = makeReadOnly(mount, unix.AT_RECURSIVE)
	}
	return mount, err
}

func (l layer) newFileSystem() (*os.File, error) {
	config, err := unix.Fsopen(l.fsType, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, err
	}
	defer unix.Close(config)
	attributes := unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	switch l.fsType {
	case "devpts":
		attributes, err = unix.MOUNT_ATTR_NOSUID, unix.FsconfigSetString(config, "ptmxmode", "666")
	case "tmpfs":
		if !l.writable { // In a sticky folder, as by default, another user's file cannot be opened to write.
			err = unix.FsconfigSetString(config, "mode", "755")
		}
	case "proc":
		attributes |= unix.MOUNT_ATTR_NOEXEC
	}
	if err := errors.Join(err, unix.FsconfigCreate(config)); err != nil {
		return nil, err
	}
	fd, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, attributes)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), l.path), nil
}

func makeReadOnly(mount *os.File, flags uint) error {
	return unix.MountSetattr(int(mount.Fd()), "", unix.AT_EMPTY_PATH|flags, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
}

func attach(mount *os.File, target string) error {
	return unix.MoveMount(int(mount.Fd()), "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

// makeMountPoint makes a file or a folder, whichever the mount is, unless there is one.
func makeMountPoint(mount *os.File, target string) error {
	if _, err := os.Lstat(target); err == nil {
		return nil
	}
	info, err := mount.Stat()
	if err != nil {
		return err
	}
	if info.IsDir() {
		return os.MkdirAll(target, 0o755)
	}
	return errors.Join(os.MkdirAll(filepath.Dir(target), 0o755), os.WriteFile(target, nil, 0o644))
}

func pivot() error {
	if err := os.Chdir(staging); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return err
	}
	return unix.Unmount(".", unix.MNT_DETACH)
}

func guardKernelSettings() error {
	for _, path := range kernelSettings {
		mount, err := layer{path: path, source: path}.open()
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			err = errors.Join(attach(mount, path), mount.Close())
		}
		if err != nil {
			return fmt.Errorf("make %s read-only: %w", path, err)
		}
	}
	return nil
}
