package kubernetes

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/buildkit"
)

// builder has images built, and puts them into the registry. Each is tagged with a digest of what it is or is made from.
type builder struct {
	options  Options
	settings runners.Cluster
	identity runners.Identity
	images   *images
	notes    *notes
}

func (b *builder) build(ctx context.Context, build runners.Build, source runners.BuildSource, log io.Writer) error {
	repository, err := name.NewRepository(b.settings.Registry + "/cuebox")
	if err != nil {
		return fmt.Errorf("kubernetes.registry: %w", err)
	}
	push := b.withEngine
	if b.settings.Builder != "" {
		push = b.withBuildKit
	}
	digest, err := push(ctx, repository, build, source, log)
	if err != nil {
		return err
	}
	return b.notes.change(func(noted *notesContent) {
		if noted.Built == nil {
			noted.Built = map[string]string{}
		}
		noted.Built[build.Tag] = repository.Digest(digest).Name()
	})
}

// pushed returns the digest under a tag, or nothing if the registry lacks it.
func (b *builder) pushed(ctx context.Context, tag name.Tag, log io.Writer) (string, error) {
	found, err := remote.Head(tag, b.images.registries.options(ctx, tag.Context())...)
	// Some registries refuse to speak of a repository that is yet to be made. A push tells more.
	if hasStatus(err, http.StatusNotFound, http.StatusUnauthorized, http.StatusForbidden) {
		return "", nil
	} else if err != nil {
		return "", pushError(ctx, tag, err)
	}
	fmt.Fprintln(log, "unchanged since it was last pushed")
	return found.Digest.String(), nil
}

func pushError(ctx context.Context, tag name.Tag, err error) error {
	return cmp.Or(context.Cause(ctx), clusterError("Check kubernetes.registry, and log in with `docker login "+tag.RegistryStr()+"`.", "cannot push to %s: %v", tag.Context(), err))
}

// engine opens the sandbox's part in a local engine: the named one, or else the first that answers.
func (b *builder) engine(ctx context.Context, named string) (engine runners.Sandbox, found string, err error) {
	identity := b.identity
	identity.Scratch = filepath.Join(identity.Scratch, "builder")
	var reasons []string
	for _, runner := range b.options.Builders {
		if found = runner.Traits().Name; named != "" && named != found {
			continue
		}
		if engine, err = runner.Open(ctx, runners.Connection{Containers: true}, identity); err == nil {
			return engine, found, nil
		}
		reasons = append(reasons, err.Error())
	}
	return nil, "", clusterError("Start Docker or Podman, or name a BuildKit in kubernetes.builder.", "no engine is here to build with: %s", strings.Join(reasons, "; "))
}

func (b *builder) withEngine(ctx context.Context, repository name.Repository, build runners.Build, source runners.BuildSource, log io.Writer) (string, error) {
	earlier, err := b.notes.read()
	if err != nil {
		return "", err
	}
	engine, found, err := b.engine(ctx, earlier.Builder)
	if err != nil {
		return "", err
	}
	if err := b.notes.change(func(noted *notesContent) { noted.Builder = found }); err != nil {
		return "", err
	}
	if err := engine.Build(ctx, build, source, log); err != nil {
		return "", err
	}
	built, err := engine.Image(ctx, runners.ImageRequest{Ref: build.Tag, Policy: "never"})
	if err != nil {
		return "", err
	}
	tag := repository.Tag(strings.TrimPrefix(built.ID, "sha256:")[:32])
	if digest, err := b.pushed(ctx, tag, log); err != nil || digest != "" {
		return digest, err
	}
	fmt.Fprintln(log, "pushing to", repository)
	return b.pushFrom(ctx, engine.Capabilities().Archiver, build.Tag, tag, b.baseLayers(ctx, build, source))
}

// baseLayers returns those of a build's bases, by the digests of their content. Any that cannot be read are compressed anew.
func (b *builder) baseLayers(ctx context.Context, build runners.Build, source runners.BuildSource) map[v1.Hash]v1.Layer {
	known := map[v1.Hash]v1.Layer{}
	if source == nil {
		return known
	}
	// Each is read anew, since a layer is fetched under the context that it was read with.
	for _, ref := range source.Bases() {
		base, err := b.images.resolve(ctx, runners.ImageRequest{Ref: ref, Platform: build.Platform, Policy: "always"})
		if err != nil {
			continue
		}
		layers, _ := base.layers()
		for _, layer := range layers {
			if content, err := layer.DiffID(); err == nil {
				known[content] = layer
			}
		}
	}
	return known
}

// pushFrom goes through a file, since an engine in a VM may not reach the registry that this machine does.
func (b *builder) pushFrom(ctx context.Context, engine runners.ImageArchiver, ref string, tag name.Tag, known map[v1.Hash]v1.Layer) (string, error) {
	archive, err := os.CreateTemp(b.identity.Scratch, "image-*.tar")
	if err != nil {
		return "", err
	}
	defer os.Remove(archive.Name())
	if err := errors.Join(engine.SaveImage(ctx, ref, archive), archive.Close()); err != nil {
		return "", err
	}
	saved, err := tarball.ImageFromPath(archive.Name(), nil)
	if err == nil {
		saved, err = withLayers(saved, known)
	}
	if err != nil {
		return "", err
	}
	if err := remote.Write(tag, saved, b.images.registries.options(ctx, tag.Context())...); err != nil {
		return "", pushError(ctx, tag, err)
	}
	digest, err := saved.Digest()
	return digest.String(), err
}

func (b *builder) withBuildKit(ctx context.Context, repository name.Repository, build runners.Build, source runners.BuildSource, log io.Writer) (string, error) {
	kit := buildkit.Standalone{Address: b.settings.Builder, Environ: b.options.Environ, Images: map[string]string{}}
	key := b.key(ctx, build, source, kit.Images)
	if key != "" {
		if digest, err := b.pushed(ctx, repository.Tag(key), log); err != nil || digest != "" {
			return digest, err
		}
	}
	var files io.Reader
	if source != nil {
		archive, packer := io.Pipe()
		defer archive.Close()
		go func() { packer.CloseWithError(source.Pack(packer)) }()
		files = archive
	}
	pushed := build
	pushed.Tag = repository.Tag("build-" + strings.ToLower(rand.Text())).Name()
	digest, err := kit.Push(ctx, pushed, files, log)
	// A file that changed meanwhile may be in the image, which the key then does not describe.
	if err != nil || key == "" || b.key(ctx, build, source, kit.Images) != key {
		return digest, err
	}
	options := b.images.registries.options(ctx, repository)
	if described, err := remote.Get(repository.Digest(digest), options...); err == nil {
		_ = remote.Tag(repository.Tag(key), described, options...) // or the next run builds again
	}
	return digest, nil
}

// key covers all that decides an image, and is empty if that cannot be known. It pins the bases that it could read.
func (b *builder) key(ctx context.Context, build runners.Build, source runners.BuildSource, pins map[string]string) string {
	if source == nil {
		return ""
	}
	known := !build.NoCache && len(build.CacheTo) == 0
	var bases []string
	for _, ref := range source.Bases() {
		base, err := b.images.resolve(ctx, runners.ImageRequest{Ref: ref, Platform: build.Platform, Policy: "missing"})
		if base.HasTriggers {
			source.ReadEverything()
		}
		if known = known && err == nil; err == nil {
			bases, pins[ref] = append(bases, base.ref), base.ref
		}
	}
	content, err := source.Digest()
	// As in the builders' own caches, a secret or an SSH key is no input.
	build.Tag, build.Secrets, build.SSH = "", nil, nil
	inputs, _ := json.Marshal(struct { // It has only plain values.
		Build            runners.Build
		Bases            []string
		Content, Builder string
	}{build, bases, content, b.settings.Builder})
	if !known || err != nil || source.Fetches() {
		return ""
	}
	return fmt.Sprintf("%.16x", sha256.Sum256(inputs))
}

// clear takes the sandbox's tags out of the local engine, if it has any there.
func (b *builder) clear(ctx context.Context) error {
	noted, err := b.notes.read()
	if err != nil || noted.Builder == "" {
		return err
	}
	engine, _, err := b.engine(ctx, noted.Builder)
	if err != nil {
		return err
	}
	return engine.Destroy(ctx, runners.Cleanup{Built: true})
}
