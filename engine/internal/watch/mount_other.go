//go:build !linux && !darwin && !windows

package watch

// silentMount knows of no silent mounts on this system.
func silentMount(string) string { return "" }
