package cli

import (
	"context"
	"os"
	"time"

	"golang.org/x/term"

	"github.com/cuebox/cuebox/runners"
)

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

func windowSize(file *os.File) (columns, rows int) {
	columns, rows, err := term.GetSize(int(file.Fd()))
	if err != nil || columns == 0 || rows == 0 {
		return 80, 24
	}
	return columns, rows
}

// takeTerminal changes the mode of standard input until [app.restoreTerminal].
func (a *app) takeTerminal(change func(fd int) error) error {
	fd := int(a.Stdin.Fd())
	before, err := term.GetState(fd)
	if err != nil {
		return err
	}
	a.restore.Store(new(func() { _ = term.Restore(fd, before) }))
	return change(fd)
}

func (a *app) restoreTerminal() {
	if restore := a.restore.Swap(nil); restore != nil {
		(*restore)()
	}
}

func makeRaw(fd int) error {
	_, err := term.MakeRaw(fd)
	return err
}

// followWindow describes the terminal until ctx ends. It polls, since Windows has no signal for a new size.
func followWindow(ctx context.Context, file *os.File) *runners.Terminal {
	size := func() runners.WindowSize {
		columns, rows := windowSize(file)
		return runners.WindowSize{Rows: uint16(rows), Columns: uint16(columns)}
	}
	resized := make(chan runners.WindowSize)
	terminal := &runners.Terminal{Size: size(), Resized: resized}
	go func(last runners.WindowSize) {
		for ctx.Err() == nil {
			time.Sleep(200 * time.Millisecond)
			if now := size(); now != last {
				select {
				case resized <- now:
					last = now
				case <-ctx.Done():
				}
			}
		}
	}(terminal.Size)
	return terminal
}
