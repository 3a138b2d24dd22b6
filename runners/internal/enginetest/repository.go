package enginetest

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	dockerspec "github.com/moby/docker-image-spec/specs-go/v1"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/runners"
)

const (
	manifestType = "application/vnd.docker.distribution.manifest.v2+json"
	indexType    = "application/vnd.docker.distribution.manifest.list.v2+json"
)

// repository is one in a registry of the testbed that no engine knows yet. It starts with busybox as latest.
type repository struct {
	t         *testing.T
	registry  testbed.ImageRegistry
	name, ref string
	busybox   ocispec.Manifest
}

func publish(t *testing.T, engine runners.Containers, registry testbed.ImageRegistry) *repository {
	r := &repository{t: t, registry: registry, name: Name()}
	r.ref = registry.Addr + "/" + r.name
	manifest, _ := r.call(http.MethodGet, "busybox/manifests/latest", "", nil)
	assert.NilError(t, json.Unmarshal(manifest, &r.busybox))
	for _, blob := range append([]ocispec.Descriptor{r.busybox.Config}, r.busybox.Layers...) {
		r.call(http.MethodPost, r.name+"/blobs/uploads/?from=busybox&mount="+blob.Digest.String(), "", nil)
	}
	r.call(http.MethodPut, r.name+"/manifests/latest", manifestType, manifest)
	removeAfter(t, engine, r.ref)
	return r
}

func (r *repository) call(method, path, kind string, body []byte) (answer []byte, location string) {
	request, err := http.NewRequestWithContext(r.t.Context(), method, "http://"+r.registry.Addr+"/v2/"+path, bytes.NewReader(body))
	assert.NilError(r.t, err)
	request.Header = http.Header{"Accept": {manifestType}, "Content-Type": {kind}}
	request.SetBasicAuth(r.registry.User, r.registry.Password)
	response, err := http.DefaultClient.Do(request)
	assert.NilError(r.t, err)
	defer response.Body.Close()
	answer, err = io.ReadAll(response.Body)
	assert.Assert(r.t, err == nil && response.StatusCode < 300, "%s %s: %s", method, path, answer)
	_, location, _ = strings.Cut(response.Header.Get("Location"), "/v2/")
	return answer, location
}

func (r *repository) upload(blob []byte) {
	_, location := r.call(http.MethodPost, r.name+"/blobs/uploads/", "", nil)
	r.call(http.MethodPut, location+"&digest="+digest.FromBytes(blob).String(), "application/octet-stream", blob)
}

// recompress gives later variants a first layer with the same files, in a blob that no engine has.
func (r *repository) recompress() {
	layer := &r.busybox.Layers[0]
	blob, _ := r.call(http.MethodGet, r.name+"/blobs/"+layer.Digest.String(), "", nil)
	_, _ = rand.Read(blob[4:8]) // This is the time in gzip's header.
	r.upload(blob)
	layer.Digest = digest.FromBytes(blob)
}

// variant adds a copy of busybox that claims an architecture, and has it in the variable ARCH. Its digest sorts first.
func (r *repository) variant(architecture string) ocispec.Descriptor {
	var image dockerspec.DockerOCIImage
	config, _ := r.call(http.MethodGet, r.name+"/blobs/"+r.busybox.Config.Digest.String(), "", nil)
	assert.NilError(r.t, json.Unmarshal(config, &image))
	image.Architecture, image.Config.Env = architecture, append(image.Config.Env, "ARCH="+architecture, "REPOSITORY="+r.name)
	image.Config.ExposedPorts, image.Config.Healthcheck = map[string]struct{}{"80/tcp": {}}, &dockerspec.HealthcheckConfig{Test: []string{"CMD", "true"}}
	manifest := r.busybox
	config, manifest.Config = encode(r.t, image, manifest.Config.MediaType, "")
	r.upload(config)
	body, descriptor := encode(r.t, manifest, manifestType, "0")
	r.call(http.MethodPut, r.name+"/manifests/"+descriptor.Digest.String(), manifestType, body)
	descriptor.Platform = &image.Platform
	return descriptor
}

// index moves latest to an index whose digest begins with digit, and returns that digest.
func (r *repository) index(digit string, manifests ...ocispec.Descriptor) string {
	body, descriptor := encode(r.t, ocispec.Index{Versioned: r.busybox.Versioned, MediaType: indexType, Manifests: manifests}, indexType, digit)
	r.call(http.MethodPut, r.name+"/manifests/latest", indexType, body)
	return descriptor.Digest.String()
}

// encode pads the JSON with spaces until its digest begins with digit.
func encode[T any](t *testing.T, value T, kind, digit string) ([]byte, ocispec.Descriptor) {
	body, err := json.Marshal(value)
	assert.NilError(t, err)
	for !strings.HasPrefix(fmt.Sprintf("%x", sha256.Sum256(body)), digit) {
		body = append(body, ' ')
	}
	return body, ocispec.Descriptor{MediaType: kind, Digest: digest.FromBytes(body), Size: int64(len(body))}
}
