package wsl2

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"
)

var errNotMounted = errors.New("the drive is not mounted in the distro")

var (
	drivePath  = regexp.MustCompile(`(?s)^([A-Za-z]):\\(.*)$`)
	distroPath = regexp.MustCompile(`(?is)^\\\\(?:wsl\$|wsl\.localhost)\\([^\\]+)(.*)$`)
)

// NTFS forbids these in a name, so WSL shows each to Windows as a character of a private range.
const (
	forbidden    = `"*:<>?\|`
	privateRange = 0xF000
)

// paths translates absolute paths between Windows and one distro.
type paths struct {
	distro string
	// drives maps an upper-case letter to its mount point.
	drives map[string]string
}

// plain returns a Windows path with backslashes, and without the prefix for long paths.
func plain(windows string) string {
	windows = strings.ReplaceAll(windows, "/", `\`)
	if share, ok := strings.CutPrefix(windows, `\\?\UNC\`); ok {
		return `\\` + share
	}
	return strings.TrimPrefix(windows, `\\?\`)
}

func isWindowsPath(name string) bool { return driveOf(name) != "" || strings.HasPrefix(name, `\\`) }

// driveOf returns the upper-case letter of the path's drive, or "".
func driveOf(windows string) string {
	if match := drivePath.FindStringSubmatch(plain(windows)); match != nil {
		return strings.ToUpper(match[1])
	}
	return ""
}

func (p paths) toLinux(windows string) (string, error) {
	if match := drivePath.FindStringSubmatch(plain(windows)); match != nil {
		mount, ok := p.drives[strings.ToUpper(match[1])]
		if !ok {
			return "", errNotMounted
		}
		return path.Join(mount, linuxNames(match[2])), nil
	}
	match := distroPath.FindStringSubmatch(plain(windows))
	if match == nil {
		return "", fmt.Errorf("%s is on a network share, which WSL cannot see: move it to a local drive, or use a workspace strategy that copies", windows)
	}
	if !strings.EqualFold(match[1], p.distro) {
		return "", fmt.Errorf("%s is in the distro %s, which %s cannot see: set wsl2.distro to %[2]s", windows, match[1], p.distro)
	}
	return linuxNames(match[2]), nil
}

func (p paths) toWindows(linux string) string {
	linux = path.Clean(linux)
	prefix, longest := `\\wsl.localhost\`+p.distro+`\`, ""
	for drive, mount := range p.drives {
		mount = strings.TrimSuffix(mount, "/") + "/"
		if strings.HasPrefix(linux+"/", mount) && len(mount) > len(longest) {
			prefix, longest = drive+`:\`, mount
		}
	}
	return prefix + windowsNames(strings.Trim((linux + "/")[len(longest):], "/"))
}

func linuxNames(names string) string {
	return path.Clean("/" + strings.Map(func(r rune) rune {
		switch {
		case r == '\\':
			return '/'
		case r > privateRange && isForbidden(r-privateRange):
			return r - privateRange
		}
		return r
	}, names))
}

func windowsNames(names string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '/':
			return '\\'
		case isForbidden(r):
			return r + privateRange
		}
		return r
	}, names)
}

func isForbidden(r rune) bool { return r < ' ' || strings.ContainsRune(forbidden, r) }
