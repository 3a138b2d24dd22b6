//go:build unix

package environ

import (
	"io/fs"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"
)

const (
	baseVariables = "PATH HOME USER LANG TERM TMPDIR TMP TEMP"
	defaultPath   = "/usr/local/bin:/usr/bin:/bin"
)

func sameVariable(a, b string) bool { return a == b }

func (Env) executable(path string) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", exec.ErrNotFound
	}
	if info.IsDir() || unix.Access(path, unix.X_OK) != nil {
		return "", fs.ErrPermission
	}
	return path, nil
}
