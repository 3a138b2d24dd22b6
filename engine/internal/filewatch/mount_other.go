//go:build !linux && !darwin && !windows

package filewatch

// silentMount knows of no silent mounts on this system.
func silentMount(string) string { return "" }
