//go:build !linux

package daemon

import (
	"context"

	"github.com/cuebox/cuebox/runners"
)

// lookAtEngine is never sure: here every engine is in another machine.
func lookAtEngine(context.Context, runners.EngineInfo, string) (seen shared, sure bool) {
	return shared{}, false
}
