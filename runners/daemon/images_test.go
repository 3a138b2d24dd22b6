package daemon

import (
	"context"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/runners"
)

// oneImage is an engine that has one image, and notes the platforms that it is asked to pull.
type oneImage struct {
	runners.Containers
	image  runners.Image
	usual  string
	pulled []string
}

func (e *oneImage) Info() runners.EngineInfo { return runners.EngineInfo{DefaultPlatform: e.usual} }

func (e *oneImage) InspectImage(context.Context, string) (runners.Image, error) { return e.image, nil }

func (e *oneImage) PullImage(_ context.Context, _, platform string, _ func(runners.Progress)) error {
	e.pulled = append(e.pulled, platform)
	return nil
}

func TestAnImageIsPulledUnlessItIsThereForThePlatform(t *testing.T) {
	for _, c := range []struct {
		usual, asked string
		pulled       []string
	}{
		{},
		{usual: "linux/amd64"},
		{usual: "linux/arm64"},
		{asked: "linux/arm64/v8"},
		{usual: "linux/s390x", asked: "linux/amd64"},
		{usual: "linux/s390x", pulled: []string{"linux/s390x"}},
		{asked: "linux/arm", pulled: []string{"linux/arm"}},
	} {
		engine := &oneImage{image: runners.Image{Platform: "linux/amd64", OtherPlatforms: []string{"linux/arm64/v8"}}, usual: c.usual}
		_, err := newImages(place{engine: engine}).Image(t.Context(), runners.ImageRequest{Ref: "app", Platform: c.asked, Policy: "missing"})
		assert.NilError(t, err)
		assert.Check(t, is.DeepEqual(engine.pulled, c.pulled), "%+v", c)
	}
}
