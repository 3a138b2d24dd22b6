package filewatch

import (
	"errors"
	"flag"
	"testing"
)

// TestMain makes the property tests repeatable, and runs many tests at once, as they mostly wait. Flags can still say otherwise.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("test.parallel", "16")); err != nil {
		panic(err)
	}
	m.Run()
}
