package stack

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/cuebox/cuebox/engine/internal/dockerfile"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

const (
	// builtRepository holds each built image under the digest of all that went into it.
	builtRepository = "localhost/cuebox-built-v1"
	// builtLimit is how many of those an engine keeps.
	builtLimit = 24
)

// Build gives the engine an image under build's tag, from files, which is nil for a
// remote context. If the same inputs were built before, not even the context is sent.
func (s *Stack) Build(ctx context.Context, build runners.Build, files *dockerfile.Context, log io.Writer) error {
	s.forgetImage(build.Tag)
	if files == nil {
		_, err := s.Engine.BuildImage(ctx, build, nil, log)
		return err
	}
	build.Dockerfile, build.Hidden = files.Name, files.Hidden()
	bases, fetched := s.bases(ctx, build, files)
	// The builder would pull them again, and look in a registry for those that were built here.
	build.Pull = build.Pull && !fetched
	key, err := buildKey(build, files, bases, fetched)
	if err != nil {
		return err
	} else if key == "" {
		_, err := s.buildFrom(ctx, build, files, log)
		return err
	}
	built := builtRepository + ":" + key
	// Runs that need the same image wait for the one that builds it.
	lock, err := AwaitLock(ctx, s.Host, LockName("build", key), func() { fmt.Fprintln(log, "another run is building this image") })
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := s.Engine.TagImage(ctx, built, build.Tag); !errors.Is(err, runners.ErrNotFound) {
		if err == nil {
			fmt.Fprintln(log, "unchanged since it was last built")
		}
		return err
	}
	id, err := s.buildFrom(ctx, build, files, log)
	if err != nil {
		return err
	}
	// A file that changed meanwhile may be in the image, which the key then does not describe.
	if now, _ := buildKey(build, files, bases, fetched); now != key {
		return nil
	}
	// Failing to keep the image costs the next run a build, and this one nothing.
	_, _ = PruneBuilt(ctx, s.Engine, builtLimit-1, time.Time{}, false)
	_ = s.Engine.TagImage(ctx, id, built)
	return nil
}

// bases returns the ids of the images that a build starts from, and whether the engine now has them all.
func (s *Stack) bases(ctx context.Context, build runners.Build, files *dockerfile.Context) (ids []string, fetched bool) {
	fetched = true
	for _, ref := range files.Bases() {
		base, err := s.base(ctx, build, ref)
		if base.HasTriggers {
			files.ReadEverything()
		}
		ids, fetched = append(ids, base.ID), fetched && err == nil
	}
	return ids, fetched
}

// buildKey covers all that decides the image. It is empty if that cannot be known.
func buildKey(build runners.Build, files *dockerfile.Context, bases []string, fetched bool) (string, error) {
	content, err := files.Digest()
	if err != nil || !fetched || build.NoCache || files.Fetches() {
		return "", err
	}
	// As in the builders' own caches, a secret is no input.
	build.Tag, build.Secrets = "", nil
	inputs, err := json.Marshal(struct {
		Build   runners.Build
		Bases   []string
		Content string
	}{build, bases, content})
	return fmt.Sprintf("%x", sha256.Sum256(inputs))[:32], err
}

// base fetches an image that a build starts from. Any error is left for the build to report.
func (s *Stack) base(ctx context.Context, build runners.Build, ref string) (runners.Image, error) {
	pull := plan.Pull{Image: ref, Policy: "missing"}
	switch {
	case strings.HasPrefix(ref, "localhost/"+ProjectName(s.Sandbox)):
		pull.Policy = "never"
	case build.Platform != "" && build.Pull:
		return runners.Image{}, errors.ErrUnsupported
	case build.Platform != "":
		pull.Policy = "never" // a pull would put another platform's image under the user's tag
	case build.Pull:
		pull.Policy = "always"
	}
	return s.Provide(ctx, pull, func(runners.Progress) {})
}

func (s *Stack) buildFrom(ctx context.Context, build runners.Build, files *dockerfile.Context, log io.Writer) (string, error) {
	archive, packer := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		err := files.Pack(packer)
		packer.CloseWithError(err)
		packed <- err
	}()
	id, err := s.Engine.BuildImage(ctx, build, archive, log)
	archive.Close()
	if packErr := <-packed; packErr != nil && !errors.Is(packErr, io.ErrClosedPipe) {
		return "", packErr
	}
	return id, err
}

// PruneBuilt forgets the built images that are older than cutoff or not among
// the newest keep, and returns how many. One that a sandbox uses stays under that sandbox's tag.
func PruneBuilt(ctx context.Context, engine runners.Containers, keep int, cutoff time.Time, dryRun bool) (int, error) {
	images, err := engine.List(ctx, runners.KindImage, "")
	images = slices.DeleteFunc(images, func(image runners.Resource) bool { return !strings.HasPrefix(image.Name, builtRepository+":") })
	slices.SortFunc(images, func(a, b runners.Resource) int { return b.Created.Compare(a.Created) })
	pruned := 0
	for i, image := range images {
		if i < keep && image.Created.After(cutoff) {
			continue
		}
		if pruned++; !dryRun {
			err = errors.Join(err, engine.Remove(ctx, image))
		}
	}
	return pruned, err
}

// AwaitLock takes a host-wide lock, and calls waiting once if somebody has it.
func AwaitLock(ctx context.Context, host runners.Host, name string, waiting func()) (runners.Lock, error) {
	for first := true; ; first = false {
		lock, err := host.Lock(ctx, name)
		if !errors.Is(err, runners.ErrConflict) {
			return lock, err
		} else if first {
			waiting()
		}
		if err := sleep(ctx, 50*time.Millisecond); err != nil {
			return nil, err
		}
	}
}
