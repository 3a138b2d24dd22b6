package filewatch

import "golang.org/x/sys/unix"

// Magic numbers that x/sys lacks.
const (
	wslMagic        = 0x53464846
	virtualBoxMagic = 0x786f4256
)

// silentMount names the kind of mount that folder is on, if changes made from its other side send no events.
func silentMount(folder string) string {
	var stat unix.Statfs_t
	if unix.Statfs(folder, &stat) != nil {
		return ""
	}
	return silentKind(uint32(stat.Type))
}

func silentKind(magic uint32) string {
	switch magic {
	case unix.V9FS_MAGIC, wslMagic, virtualBoxMagic:
		return "a drive shared with the host system"
	case unix.NFS_SUPER_MAGIC, unix.SMB_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.CEPH_SUPER_MAGIC, unix.AFS_SUPER_MAGIC:
		return "a network mount"
	case unix.FUSE_SUPER_MAGIC:
		return "a FUSE mount"
	default:
		return ""
	}
}
