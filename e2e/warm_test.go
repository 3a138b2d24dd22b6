package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cuebox/cuebox/e2e/testbed"
)

// BenchmarkImageSteps runs ten steps of one image, one after the other: in the container that they
// share, and in a container each, as in a parallel stage.
func BenchmarkImageSteps(b *testing.B) {
	steps := []string{`s0: {image: "busybox", run: "true"}`}
	for i := 1; i < 10; i++ {
		steps = append(steps, fmt.Sprintf(`s%d: {image: "busybox", run: "true", needs: ["s%d"]}`, i, i-1))
	}
	for _, engine := range testbed.Engines(b) {
		for _, way := range []string{"Shared", "Each"} {
			b.Run(engine.Name+"/"+way, func(b *testing.B) {
				f := newFixture(b, engine, fmt.Sprintf("-- cuebox.cue --\nprofiles: e2e: validate: {parallel: %t, steps: {\n%s}}", way == "Each", strings.Join(steps, "\n")))
				for b.Loop() {
					f.run(0, "run")
				}
			})
		}
	}
}
