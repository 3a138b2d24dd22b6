package confine

import (
	"context"
	"errors"
	"time"

	"github.com/cuebox/cuebox/runners"
)

func (h *host) StopProcess(ctx context.Context, sandbox, name string, grace time.Duration) error {
	stopper, ok := h.Host.(runners.Stopper)
	if !ok {
		return errors.ErrUnsupported
	}
	return stopper.StopProcess(ctx, sandbox, name, grace)
}
