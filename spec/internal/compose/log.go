package compose

import (
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sirupsen/logrus"
)

// standardLog is global because logrus's standard logger is, and compose-go warns in no other way.
var standardLog tap

// tap catches what is logged while projects load, so that it is not printed.
type tap struct {
	// turn is shared by loads that run side by side, and owned by one that runs alone.
	turn sync.RWMutex
	// confused is set once a warning could have come from one of several loads.
	confused atomic.Bool

	mutex   sync.Mutex
	loads   int
	crowded bool
	heard   []string
	restore func()
}

// capture runs load and returns its warnings. Nothing tells whose a warning is, so if one is
// logged among several loads, each of them runs again alone, as do all later ones.
func (t *tap) capture(load func()) []string {
	if !t.confused.Load() {
		if heard, crowded := t.listen(t.turn.RLocker(), load); !crowded || len(heard) == 0 {
			return heard
		}
		t.confused.Store(true)
	}
	heard, _ := t.listen(&t.turn, load)
	return heard
}

func (t *tap) listen(turn sync.Locker, load func()) (heard []string, crowded bool) {
	turn.Lock()
	defer turn.Unlock()
	t.enter()
	defer func() { heard, crowded = t.leave() }()
	load()
	return heard, crowded
}

func (t *tap) enter() {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.loads++
	if t.crowded = t.loads > 1; t.crowded {
		return
	}
	logger := logrus.StandardLogger()
	out, hooks := logger.Out, logger.ReplaceHooks(logrus.LevelHooks{logrus.WarnLevel: {t}})
	logger.SetOutput(io.Discard)
	t.heard, t.restore = nil, func() {
		logger.SetOutput(out)
		logger.ReplaceHooks(hooks)
	}
}

func (t *tap) leave() (heard []string, crowded bool) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.loads--; t.loads == 0 {
		t.restore()
	}
	return slices.Clone(t.heard), t.crowded
}

func (*tap) Levels() []logrus.Level { return []logrus.Level{logrus.WarnLevel} }

func (t *tap) Fire(entry *logrus.Entry) error {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if !strings.Contains(entry.Message, "`version` is obsolete") { // which changes nothing
		t.heard = append(t.heard, entry.Message)
	}
	return nil
}
