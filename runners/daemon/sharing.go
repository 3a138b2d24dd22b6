package daemon

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/carry"
)

// sharingLifetime bounds how long a change to an engine's settings goes unnoticed.
const sharingLifetime = 24 * time.Hour

// Carrying is what a runner needs to carry files and ports, and to give networks their gateways to allowed hosts.
type Carrying struct {
	// StateDir is the local folder that holds the workspaces, and Environ is the caller's environment.
	StateDir string
	Environ  []string
	// Image is BusyBox.
	Image string
	// Command calls [Carry] with its last argument. Without it there are no gateways,
	// and this program forwards the ports, so those of a kept sandbox close when it ends.
	Command []string
	// Given, if set, stands in for the test.
	Given *runners.Sharing
	// Retest ignores Given, and the answers that are remembered.
	Retest bool
}

// shared is the outcome of a test.
type shared struct {
	Files  bool      `json:"files"`
	Ports  bool      `json:"ports"`
	Learnt time.Time `json:"learnt,omitzero"`
}

func (s shared) sharing() runners.Sharing {
	return runners.Sharing{CarriesFiles: !s.Files, CarriesPorts: !s.Ports, Tested: true}
}

// sharingFinder finds out what engines share with this machine, once for each.
type sharingFinder struct {
	config Config

	mu    sync.Mutex
	known map[string]runners.Sharing
}

func (f *sharingFinder) find(ctx context.Context, p place, passive bool) runners.Sharing {
	f.mu.Lock()
	defer f.mu.Unlock()
	endpoint := p.engine.Info().Endpoint
	if sharing, known := f.known[endpoint]; known {
		return sharing
	}
	sharing := f.findOut(ctx, p, passive)
	if f.known == nil {
		f.known = map[string]runners.Sharing{}
	}
	if !sharing.Pending && ctx.Err() == nil {
		f.known[endpoint] = sharing
	}
	return sharing
}

// findOut takes the cheapest way that is sure: a look at the engine's process, the last test, or a new one.
func (f *sharingFinder) findOut(ctx context.Context, p place, passive bool) runners.Sharing {
	info, carrying := p.engine.Info(), f.config.Carrying
	if carrying.Given != nil && !carrying.Retest {
		return *carrying.Given
	}
	if seen, sure := lookAtEngine(ctx, info, carrying.StateDir); sure {
		return seen.sharing()
	}
	file := rememberedSharing(carrying.StateDir, info)
	// A file that cannot be read or written only means another test.
	if last, _, _ := file.Read(); time.Since(last.Learnt).Abs() < sharingLifetime && !carrying.Retest {
		return last.sharing()
	}
	guess := runners.Sharing{CarriesFiles: info.Distant, CarriesPorts: info.Distant, Pending: passive}
	if passive {
		return guess
	}
	tested, err := testSharing(ctx, f.config, p)
	if err != nil {
		guess.Failure = err.Error()
		return guess
	}
	tested.Learnt = time.Now()
	_ = file.Write(tested)
	return tested.sharing()
}

// rememberedSharing has the machine's name in its key, since a container may have its host's state folder.
func rememberedSharing(stateDir string, info runners.EngineInfo) carry.File[shared] {
	machine, _ := os.Hostname()
	key := sha256.Sum256(fmt.Appendf(nil, "%q", []string{machine, stateDir, info.Endpoint, info.Version}))
	return carry.File[shared](filepath.Join(stateDir, "sharing", fmt.Sprintf("engine-%.8x.json", key)))
}

// sandboxSharing is written only for a sandbox to which something is carried.
func sandboxSharing(scratch string) carry.File[shared] {
	return carry.File[shared](filepath.Join(scratch, "sharing.json"))
}

// ofSandbox keeps to the answer with which a sandbox was made.
func (f *sharingFinder) ofSandbox(ctx context.Context, p place, scratch string) (runners.Sharing, error) {
	if noted, exists, err := sandboxSharing(scratch).Read(); exists || err != nil {
		return noted.sharing(), err
	}
	if pendingIn(scratch).everUsed() {
		return runners.Sharing{}, nil
	}
	return f.find(ctx, p, false), context.Cause(ctx)
}

// describedEngine is an engine of which more is known than it says itself.
type describedEngine struct {
	runners.Containers
	info runners.EngineInfo
}

func (e describedEngine) Info() runners.EngineInfo { return e.info }

func withSharing(engine runners.Containers, sharing runners.Sharing) runners.Containers {
	info := engine.Info()
	info.Sharing, info.Distant, info.PublishHost = sharing, false, loopback
	if sharing.CarriesPorts {
		info.NoIPv6Proxy = false
	}
	return describedEngine{engine, info}
}
