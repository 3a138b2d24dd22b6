package filewatch

import (
	"path/filepath"

	"golang.org/x/sys/windows"
)

// silentMount names the kind of mount that folder is on, if changes made from its other side send no events.
// Windows counts \\wsl$ and \\wsl.localhost among the network shares.
func silentMount(folder string) string {
	volume, err := windows.UTF16PtrFromString(filepath.VolumeName(folder) + `\`)
	if err != nil {
		return ""
	}
	if kind := windows.GetDriveType(volume); kind == windows.DRIVE_REMOTE || kind == windows.DRIVE_NO_ROOT_DIR {
		return "a network or WSL share"
	}
	return ""
}
