package compose

import (
	"io"
	"sync"

	"github.com/sirupsen/logrus"
)

// logMutex guards logrus's one standard logger, the only way that compose-go warns.
var logMutex sync.Mutex

// captureLog runs f and returns the warnings that it logged, which are not printed.
func captureLog(f func()) []string {
	logMutex.Lock()
	defer logMutex.Unlock()
	logger, hook := logrus.StandardLogger(), &logHook{}
	defer logger.SetOutput(logger.Out)
	logger.SetOutput(io.Discard)
	defer logger.ReplaceHooks(logger.ReplaceHooks(logrus.LevelHooks{logrus.WarnLevel: {hook}}))
	f()
	hook.mutex.Lock()
	defer hook.mutex.Unlock()
	return hook.messages
}

type logHook struct {
	mutex    sync.Mutex
	messages []string
}

func (*logHook) Levels() []logrus.Level { return []logrus.Level{logrus.WarnLevel} }

func (h *logHook) Fire(entry *logrus.Entry) error {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.messages = append(h.messages, entry.Message)
	return nil
}
