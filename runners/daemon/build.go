package daemon

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/cuebox/cuebox/runners"
)

const (
	// builtRepository holds each built image under the digest of all that went into it.
	builtRepository = "localhost/cuebox-built-v1"
	// builtLimit is how many of those an engine keeps.
	builtLimit = 24
)

// rewordedError is err in other words.
type rewordedError struct {
	text string
	err  error
}

func (e rewordedError) Error() string { return e.text }
func (e rewordedError) Unwrap() error { return e.err }

// builder builds a sandbox's images, and keeps them for later sandboxes.
type builder struct {
	images   *images
	archiver runners.ImageArchiver
	machine  runners.Machine
	project  string
}

// build does not even send the context if the same inputs were built before.
func (b builder) build(ctx context.Context, build runners.Build, files runners.BuildSource, log io.Writer) error {
	b.images.forget(build.Tag)
	build.Platform = cmp.Or(build.Platform, b.images.engine.Info().DefaultPlatform)
	if files == nil {
		_, err := b.images.engine.BuildImage(ctx, build, nil, log)
		return err
	}
	bases, fetched := b.bases(ctx, build, files)
	// The builder would pull them again, and look in a registry for those that were built here.
	build.Pull = build.Pull && !fetched
	key, err := buildKey(build, files, bases, fetched)
	if err != nil {
		return err
	} else if key == "" {
		_, err := b.buildFrom(ctx, build, files, log)
		return err
	}
	built := builtRepository + ":" + key
	// Runs that need the same image wait for the one that builds it.
	lock, err := runners.AwaitLock(ctx, b.machine, "build-"+key, func() { fmt.Fprintln(log, "another run is building this image") })
	if err != nil {
		return err
	}
	defer lock.Close()
	cache := imageCache{build.CacheDir, b.archiver, log}
	err = b.images.engine.TagImage(ctx, built, build.Tag)
	if errors.Is(err, runners.ErrNotFound) && cache.load(ctx, key) {
		err = b.images.engine.TagImage(ctx, built, build.Tag)
	}
	if !errors.Is(err, runners.ErrNotFound) {
		if err == nil {
			fmt.Fprintln(log, "unchanged since it was last built")
			cache.store(ctx, key)
		}
		return err
	}
	id, err := b.buildFrom(ctx, build, files, log)
	if err != nil {
		return err
	}
	// A file that changed meanwhile may be in the image, which the key then does not describe.
	if now, _ := buildKey(build, files, bases, fetched); now != key {
		return nil
	}
	// Failing to keep the image costs the next run a build, and this one nothing.
	_, _ = b.images.prune(ctx, builtLimit-1, time.Time{}, false)
	if b.images.engine.TagImage(ctx, id, built) == nil {
		cache.store(ctx, key)
	}
	return nil
}

// bases returns the ids of the images that a build starts from, and whether the engine now has them all.
func (b builder) bases(ctx context.Context, build runners.Build, files runners.BuildSource) (ids []string, fetched bool) {
	fetched = true
	for _, ref := range files.Bases() {
		base, err := b.base(ctx, build, ref)
		if base.HasTriggers {
			files.ReadEverything()
		}
		ids, fetched = append(ids, base.ID), fetched && err == nil
	}
	return ids, fetched
}

// buildKey covers all that decides the image. It is empty if that cannot be known, or if the build must run to export its cache.
func buildKey(build runners.Build, files runners.BuildSource, bases []string, fetched bool) (string, error) {
	content, err := files.Digest()
	if err != nil || !fetched || build.NoCache || len(build.CacheTo) > 0 || files.Fetches() {
		return "", err
	}
	// As in the builders' own caches, a secret or an SSH key is no input.
	build.Tag, build.Secrets, build.SSH = "", nil, nil
	inputs, err := json.Marshal(struct {
		Build   runners.Build
		Bases   []string
		Content string
	}{build, bases, content})
	return fmt.Sprintf("%x", sha256.Sum256(inputs))[:32], err
}

// base fetches an image that a build starts from. Any error is left for the build to report.
func (b builder) base(ctx context.Context, build runners.Build, ref string) (runners.Image, error) {
	pull := runners.ImageRequest{Ref: ref, Policy: "missing"}
	switch other := build.Platform != b.images.engine.Info().DefaultPlatform; {
	case strings.HasPrefix(ref, "localhost/"+b.project):
		pull.Policy = "never"
	case other && build.Pull:
		return runners.Image{}, errors.ErrUnsupported
	case other:
		pull.Policy = "never" // a pull would put another platform's image under the user's tag
	case build.Pull:
		pull.Policy = "always"
	}
	return b.images.Image(ctx, pull)
}

func (b builder) buildFrom(ctx context.Context, build runners.Build, files runners.BuildSource, log io.Writer) (string, error) {
	archive, packer := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		err := files.Pack(packer)
		packer.CloseWithError(err)
		packed <- err
	}()
	id, err := b.images.engine.BuildImage(ctx, build, archive, log)
	archive.Close()
	if packErr := <-packed; packErr != nil && !errors.Is(packErr, io.ErrClosedPipe) {
		return "", packErr
	}
	return id, err
}
