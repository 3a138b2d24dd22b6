package wsl2_test

import (
	"testing"

	"github.com/cuebox/cuebox/e2e/testbed/fakewsl"
	"github.com/cuebox/cuebox/runners/wsl2"
)

func optionsFor(t *testing.T, wsl *fakewsl.WSL) wsl2.Options {
	return wsl2.Options{StateDir: t.TempDir(), Environ: []string{"PATH=" + wsl.Dir}}
}

func TestConformance(t *testing.T) {
	conform(t, func() wsl2.Options { return optionsFor(t, fakewsl.Install(t, "linux")) })
}
