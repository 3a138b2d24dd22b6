package wsl2_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"gotest.tools/v3/poll"

	"github.com/cuebox/cuebox/e2e/testbed/fakewsl"
	"github.com/cuebox/cuebox/e2e/testbed/wine"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/wsl2"
)

func optionsFor(t *testing.T, wsl *fakewsl.WSL) wsl2.Options {
	return wsl2.Options{StateDir: t.TempDir(), Environ: []string{"PATH=" + wsl.Dir}}
}

func TestConformance(t *testing.T) {
	conform(t, func() wsl2.Options { return optionsFor(t, fakewsl.Install(t, "linux")) })
}

func TestUnderWine(t *testing.T) {
	prefix, wsl := wine.Open(t), fakewsl.Install(t, "windows")
	mount := filepath.Join(t.TempDir(), "changed root")
	assert.NilError(t, os.Symlink(prefix.DriveC(), mount))
	wsl.Set(t, fakewsl.Machine{Old: true, Distros: []fakewsl.Distro{{Name: "Ubuntu", Version: 2}}, Drives: map[string]string{"C": mount}})
	prefix.Test(t, []string{"CUEBOX_TEST_WSL_DIR=" + wine.Path(wsl.Dir)}, "TestConformance", "TestCopiesOnlyItsOwnWorkspaces", "TestUnknownUser")
}

func assertUnavailable(t *testing.T, err error, reason, fix string) {
	t.Helper()
	unavailable, ok := errors.AsType[*runners.UnavailableError](err)
	assert.Assert(t, ok, "got %v, want %s", err, reason)
	assert.Check(t, is.Contains(unavailable.Reason, reason))
	assert.Check(t, is.Contains(unavailable.Fix, fix))
}

func TestUnavailable(t *testing.T) {
	wsl := fakewsl.Install(t, "linux")
	installed := fakewsl.Machine{Distros: []fakewsl.Distro{{Name: "Legacy", Version: 1}, {Name: "Ubuntu-24.04", Version: 2}}}
	for _, test := range []struct {
		machine                   fakewsl.Machine
		distro, user, reason, fix string
	}{
		{fakewsl.Machine{Off: true}, "", "", "turned off", "wsl --install"},
		{fakewsl.Machine{}, "", "", "WSL has no distro", "wsl --install Ubuntu"},
		{fakewsl.Machine{Distros: installed.Distros, Faltering: true}, "", "", "wsl.exe failed", "try again"},
		{fakewsl.Machine{Distros: []fakewsl.Distro{{Name: "docker-desktop", Version: 2}}}, "", "", "Docker Desktop's own", "wsl2.distro"},
		{installed, "Debian", "", "no distro Debian", "Legacy, Ubuntu-24.04"},
		{installed, "", "", "Legacy is a WSL1 distro", "wsl --set-version Legacy 2"},
		{installed, "ubuntu-24.04", "nemo", "Ubuntu-24.04 has no user nemo", "wsl2.user"},
		{installed, "--unregister", "", "not the name of a distro", "wsl --list"},
		{installed, "a b", "", "not the name of a distro", "wsl --list"},
		{installed, "", "1000", "not a user name", "numeric"},
		{fakewsl.Machine{Distros: installed.Distros, Path: "/none"}, "Ubuntu-24.04", "", "lacks these programs", "install"},
	} {
		for _, test.machine.Old = range []bool{false, true} {
			wsl.Set(t, test.machine)
			options := optionsFor(t, wsl)
			options.Distro, options.User = test.distro, test.user
			_, err := wsl2.Open(t.Context(), options)
			assertUnavailable(t, err, test.reason, test.fix)
		}
	}

	wsl.Set(t, fakewsl.Machine{Hung: true})
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err := wsl2.Open(ctx, optionsFor(t, wsl))
	assertUnavailable(t, err, "does not answer", "wsl --shutdown")

	_, err = wsl2.Open(t.Context(), wsl2.Options{})
	assertUnavailable(t, err, "only on Windows", "local")
}

func TestNothingOfWindowsCrossesOver(t *testing.T) {
	options := optionsFor(t, fakewsl.Install(t, "linux"))
	options.User = fakewsl.User
	options.Environ = append(options.Environ, "WSLENV=TOKEN:LANG", "TOKEN=from-windows", "LANG=from-windows")
	env := output(t, open(t, options), "/", "env")
	assert.Check(t, is.Contains(env, "USER="+fakewsl.User))
	assert.Check(t, !strings.Contains(env, "from-windows") && !strings.Contains(env, "/mnt/c/"), env)
}

func TestDistroIsKeptAliveUntilClear(t *testing.T) {
	wsl := fakewsl.Install(t, "linux")
	options, dir := optionsFor(t, wsl), t.TempDir()
	awaitClients := func(want int) {
		t.Helper()
		poll.WaitOn(t, func(poll.LogT) poll.Result { return poll.Compare(is.Equal(wsl.Clients(), want)) }, poll.WithTimeout(time.Minute))
	}
	for range 2 {
		host, err := wsl2.Open(t.Context(), options)
		assert.NilError(t, err)
		_, err = host.Push(t.Context(), t.Name(), dir)
		assert.NilError(t, err)
		assert.NilError(t, host.Close())
		awaitClients(1)
	}
	host, err := wsl2.Open(t.Context(), options)
	assert.NilError(t, err)
	assert.Check(t, is.Contains(output(t, host, "/", "ps", "-A", "-ww", "-o", "args"), "flock -n "+wsl.Home))
	assert.NilError(t, host.Clear(t.Context(), t.Name()))
	assert.NilError(t, host.Close())
	awaitClients(0)
}

func TestStoppedDistroIsNoExitStatus(t *testing.T) {
	wsl := fakewsl.Install(t, "linux")
	host := open(t, optionsFor(t, wsl))
	process, err := host.Start(t.Context(), runners.Command{Sandbox: t.Name(), Args: []string{"sleep", "300"}, Env: host.Info().Env})
	assert.NilError(t, err)
	wsl.Shutdown()
	_, err = process.Wait()
	assert.ErrorContains(t, err, "lost the connection to the WSL distro Ubuntu")
}
