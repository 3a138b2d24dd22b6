package compose

import (
	"sync"
	"testing"

	"github.com/sirupsen/logrus"
	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"
)

// TestLoadsOverlapAndKeepTheirOwnWarnings has two loads wait for each other, so it cannot pass one at a time.
func TestLoadsOverlapAndKeepTheirOwnWarnings(t *testing.T) {
	var log tap
	var arrived, ended sync.WaitGroup
	arrived.Add(2)
	out := logrus.StandardLogger().Out
	for _, want := range [][]string{{"odd"}, nil} {
		arrive := sync.OnceFunc(arrived.Done)
		ended.Go(func() {
			heard := log.capture(func() {
				for _, warning := range want {
					logrus.Warn(warning)
				}
				arrive()
				arrived.Wait()
			})
			assert.Check(t, cmp.DeepEqual(heard, want))
		})
	}
	ended.Wait()
	assert.Equal(t, logrus.StandardLogger().Out, out)
}
