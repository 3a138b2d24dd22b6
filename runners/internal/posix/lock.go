package posix

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/hostwide"
)

const errLockHeld refusal = "held"

// lockScript holds the same lock as a cuebox on that machine would, until its input has a line
// or ends. A holder removes the file as it lets go, so the one just locked may be the wrong one.
const lockScript = `
trap '' PIPE
for try in 1 2 3 4 5 6 7 8 9 10; do
	[ ! -L "$lock" ] || fail "$lock is a symbolic link: remove it"
	[ -e "$lock" ] || (umask 333 && set -C && : >"$lock") 2>/dev/null
	[ -f "$lock" ] && command exec 9<"$lock" || continue
	flock -n 9 || fail ` + string(errLockHeld) + `
	[ /proc/$$/fd/9 -ef "$lock" ] || continue
	begin
	read -r line
	rm -f "$lock" 2>/dev/null
	exec 9<&-
	end 0
	exit 0
done
fail "cannot open $lock"
`

type lock struct {
	shell *shell
	once  sync.Once
}

func (h *Host) Lock(ctx context.Context, name string) (runners.Lock, error) {
	sh, err := h.begin(ctx, "lock="+hostwide.LockPath(name)+lockScript)
	if errors.Is(err, errLockHeld) {
		err = runners.ErrConflict
	}
	if err != nil {
		return nil, fmt.Errorf("lock %s on %s: %w", name, h.carrier, err)
	}
	return &lock{shell: sh}, nil
}

func (l *lock) File() *os.File { return l.shell.stdin }

// Close reports an error if the lock was lost along with the connection.
func (l *lock) Close() (err error) {
	l.once.Do(func() {
		defer l.shell.release()
		defer time.AfterFunc(30*time.Second, l.shell.abort).Stop()
		fmt.Fprintln(l.shell.stdin)
		_, err = l.shell.end(io.Discard, io.Discard)
	})
	return err
}
