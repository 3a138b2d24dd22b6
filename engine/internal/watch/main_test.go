package watch

import (
	"flag"
	"testing"
)

// TestMain makes the property tests repeatable. Another seed can still be given with -rapid.seed.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}
