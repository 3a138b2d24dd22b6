//go:build unix

package ssh

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"github.com/cuebox/cuebox/runners"
)

// newSocketPath returns a path for a control socket, which ssh removes as it ends.
// It is not under the state folder, because such a path has room for only about 80 bytes.
func newSocketPath() (string, error) {
	dir := fmt.Sprintf("/tmp/cuebox-ssh-%d", os.Getuid())
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return "", err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); !ok || int(stat.Uid) != os.Getuid() || !info.IsDir() || info.Mode().Perm() != 0o700 {
		return "", &runners.UnavailableError{Reason: dir + " is not a folder that only you can use", Fix: "remove " + dir}
	}
	return dir + "/" + rand.Text(), nil
}
