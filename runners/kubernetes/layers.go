package kubernetes

import (
	"bytes"
	"encoding/json"
	"errors"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// relayered is an image with other forms of the same layers. It has what a push needs.
type relayered struct {
	v1.Image
	layers   []v1.Layer
	manifest []byte
}

// withLayers takes the layers of an image from known where it can. An engine
// gives them uncompressed, and compressing a base takes far longer than most builds.
func withLayers(saved v1.Image, known map[v1.Hash]v1.Layer) (v1.Image, error) {
	layers, layersErr := saved.Layers()
	config, configErr := saved.RawConfigFile()
	id, idErr := saved.ConfigName()
	if err := errors.Join(layersErr, configErr, idErr); err != nil {
		return nil, err
	}
	manifest := v1.Manifest{
		SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: v1.Descriptor{MediaType: types.OCIConfigJSON, Digest: id, Size: int64(len(config))},
	}
	for i := range layers {
		if content, err := layers[i].DiffID(); err == nil && known[content] != nil {
			layers[i] = known[content]
		}
		digest, digestErr := layers[i].Digest()
		size, sizeErr := layers[i].Size()
		kind, kindErr := layers[i].MediaType()
		if err := errors.Join(digestErr, sizeErr, kindErr); err != nil {
			return nil, err
		}
		if kind == types.DockerLayer {
			kind = types.OCILayer
		}
		manifest.Layers = append(manifest.Layers, v1.Descriptor{MediaType: kind, Digest: digest, Size: size})
	}
	raw, err := json.Marshal(manifest)
	return relayered{saved, layers, raw}, err
}

func (r relayered) Layers() ([]v1.Layer, error)         { return r.layers, nil }
func (r relayered) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }
func (r relayered) RawManifest() ([]byte, error)        { return r.manifest, nil }
func (r relayered) Manifest() (*v1.Manifest, error) {
	return v1.ParseManifest(bytes.NewReader(r.manifest))
}
func (r relayered) Size() (int64, error) { return int64(len(r.manifest)), nil }

func (r relayered) Digest() (v1.Hash, error) {
	digest, _, err := v1.SHA256(bytes.NewReader(r.manifest))
	return digest, err
}
