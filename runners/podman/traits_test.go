package podman

import (
	"encoding/json"
	"fmt"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/runners"
)

func TestLimitsHoldOnlyWhereContainersGetACgroup(t *testing.T) {
	for _, test := range []struct {
		version, manager string
		rootless, holds  bool
	}{
		{"v1", "cgroupfs", false, true},
		{"v2", "cgroupfs", false, true},
		{"v1", "systemd", true, false},
		{"v2", "cgroupfs", true, false},
		{"v2", "systemd", true, true},
	} {
		var m machine
		assert.NilError(t, json.Unmarshal(fmt.Appendf(nil,
			`{"cgroupVersion": %q, "cgroupManager": %q, "cgroupControllers": ["memory", "pids"], "security": {"rootless": %t}}`,
			test.version, test.manager, test.rootless), &m))
		assert.Equal(t, m.enforces(), runners.Enforcement{Memory: test.holds, Pids: test.holds}, "%+v", test)
	}
}
