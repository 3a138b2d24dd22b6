package daemon

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/cuebox/cuebox/runners"
)

const (
	trialPullLimit = 2 * time.Minute
	trialLimit     = time.Minute
	trialLabel     = "cuebox.sharing-test"
	trialMount     = "/cuebox-test"
	trialPort      = 8080
	bootIDFile     = "/proc/sys/kernel/random/boot_id"
	// A virtual machine may forward a port seconds after it is published. On our own kernel nothing comes that late.
	forwardPatience = 4 * time.Second
	kernelPatience  = 200 * time.Millisecond
)

var errTrialTooSlow = errors.New("the engine took too long")

// trial tests what an engine shares. It gives a container a folder and a published
// port, and looks whether a random word gets through each.
type trial struct {
	place    place
	carrying *Carrying
	word     string
}

// runTrial returns once nothing of it is left. If the engine is too slow, it first calls gaveUp, which may be nil.
func runTrial(ctx context.Context, p place, carrying *Carrying, gaveUp func(error)) (found shared, err error) {
	t := trial{p, carrying, strings.ToLower(rand.Text()[:12])}
	pulling, cancel := context.WithTimeoutCause(ctx, trialPullLimit, errTrialTooSlow)
	defer cancel()
	if err := requireHelperImage(pulling, p, carrying.Image); err != nil {
		return found, cmp.Or(context.Cause(pulling), err)
	}
	if gaveUp != nil {
		defer time.AfterFunc(trialLimit, func() { gaveUp(errTrialTooSlow) }).Stop()
	}
	ctx, cancel = context.WithTimeoutCause(ctx, trialLimit, errTrialTooSlow)
	defer cancel()
	// The folder is where workspaces are. The engine may be another user's.
	dir := filepath.Join(carrying.StateDir, "sharing", t.name())
	defer os.RemoveAll(dir)
	err = errors.Join(os.MkdirAll(filepath.Dir(dir), 0o700), os.Mkdir(dir, 0o755), os.WriteFile(filepath.Join(dir, "word"), []byte(t.word), 0o644))
	if err != nil {
		return found, err
	}
	defer func() { err = cmp.Or(err, t.cleanUp(ctx)) }()
	// Most engines refuse a folder that they cannot see.
	if t.start(ctx, runners.Mount{Type: runners.MountBind, Source: dir, Target: trialMount, ReadOnly: true, Relabel: p.engine.Info().SELinux}) != nil {
		if err := cmp.Or(t.remove(ctx, t.name()), t.start(ctx)); err != nil {
			return found, err
		}
	}
	return t.observe(ctx)
}

func (t trial) name() string { return "cuebox-sharing-test-" + t.word }

func (t trial) start(ctx context.Context, mounts ...runners.Mount) error {
	_, err := t.place.engine.CreateContainer(ctx, runners.Container{
		Name: t.name(), Image: t.carrying.Image, Mounts: mounts, User: "0", Labels: map[string]string{trialLabel: t.word},
		Entrypoint: []string{"sh", "-c", `while nc -l -p "$0" -e echo "$1"; do :; done`, strconv.Itoa(trialPort), t.word},
		Networking: runners.Networking{Mode: "bridge", Ports: []runners.Port{{Container: trialPort, Protocol: "tcp", HostIP: loopback}}},
	})
	if err != nil {
		return err
	}
	return t.place.engine.Start(ctx, t.name())
}

func (t trial) remove(ctx context.Context, name string) error {
	return t.place.engine.Remove(ctx, named(runners.KindContainer, name))
}

// cleanUp also removes the containers of trials that ended with their machine.
func (t trial) cleanUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), trialPullLimit)
	defer cancel()
	if err := t.remove(ctx, t.name()); err != nil {
		return err
	}
	// What fails here is left to the next trial.
	others, _ := t.place.engine.List(ctx, runners.KindContainer, trialLabel)
	for _, other := range others {
		if time.Since(other.Created) > time.Hour {
			_ = t.remove(ctx, other.Name)
		}
	}
	return nil
}

func (t trial) observe(ctx context.Context) (found shared, err error) {
	var read strings.Builder
	_, err = t.place.engine.Exec(ctx, t.name(), runners.Exec{Args: []string{"cat", bootIDFile, trialMount + "/word"}, Streams: runners.Streams{Stdout: &read}})
	if err != nil {
		return found, fmt.Errorf("the image %s does not work as BusyBox: %w", t.carrying.Image, err)
	}
	found.Files = strings.HasSuffix(read.String(), t.word)
	patience := forwardPatience
	if boot, err := t.place.host.ReadFile(ctx, bootIDFile); err == nil && strings.HasPrefix(read.String(), string(boot)) {
		patience = kernelPatience
	}
	state, err := t.place.engine.Inspect(ctx, t.name())
	if err != nil || len(state.Ports) == 0 {
		return found, err
	}
	address := net.JoinHostPort(loopback, strconv.Itoa(state.Ports[0].Host))
	for began := time.Now(); ; {
		heard, reached := t.listenTo(ctx, address)
		if reached {
			patience = forwardPatience // The engine's proxy may answer before the container does.
		}
		found.Ports = heard == t.word
		if found.Ports || time.Since(began) > patience || sleep(ctx, 25*time.Millisecond) != nil {
			return found, context.Cause(ctx)
		}
	}
}

func (t trial) listenTo(ctx context.Context, address string) (heard string, reached bool) {
	conn, err := t.place.host.Dial(ctx, "tcp", address)
	if err != nil {
		return "", false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(forwardPatience))
	text, _ := io.ReadAll(io.LimitReader(conn, int64(len(t.word))))
	return string(text), true
}
