package confine

import (
	"errors"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/runners"
)

func TestAHostThatFindsNoProcessesSaysSoWhenWrapped(t *testing.T) {
	finder := Wrap(struct{ runners.Host }{}, nil).(runners.Finder)
	_, err := finder.Running(t.Context(), "sandbox", "")
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	assert.ErrorIs(t, finder.Kill(t.Context(), "sandbox", ""), errors.ErrUnsupported)
}
