package buildkit

import (
	"context"
	"encoding/json"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/content/proxy"
	"github.com/moby/buildkit/client"
	dockerspec "github.com/moby/docker-image-spec/specs-go/v1"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// StoredConfig reads an image's configuration from the containerd store, which BuildKit's API serves.
// Docker's own inspect leaves it out if the store has a layer only in its unpacked form.
func (k Builder) StoredConfig(ctx context.Context, variant ocispec.Descriptor) (config dockerspec.DockerOCIImage, err error) {
	builder, err := client.New(ctx, "", client.WithContextDialer(k.Dial))
	if err != nil {
		return config, err
	}
	defer builder.Close()
	store := proxy.NewContentStore(builder.ContentClient())
	manifest, err := readStored[ocispec.Manifest](ctx, store, variant)
	if err != nil {
		return config, err
	}
	return readStored[dockerspec.DockerOCIImage](ctx, store, manifest.Config)
}

func readStored[T any](ctx context.Context, store content.Provider, blob ocispec.Descriptor) (value T, err error) {
	data, err := content.ReadBlob(ctx, store, blob)
	if err == nil {
		err = json.Unmarshal(data, &value)
	}
	return value, err
}
