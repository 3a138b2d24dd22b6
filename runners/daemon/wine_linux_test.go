package daemon_test

import (
	"testing"

	"github.com/cuebox/cuebox/e2e/testbed/wine"
)

func TestUnderWine(t *testing.T) {
	wine.Open(t).Test(t, nil, "TestALinuxSourceKeepsItsSlashes")
}
