package enginetest

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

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

// variant adds a copy of busybox that claims an architecture, and has it in the variable ARCH. Its digest sorts first.
func (r *repository) variant(architecture string) ocispec.Descriptor {
	var image ocispec.Image
	config, _ := r.call(http.MethodGet, r.name+"/blobs/"+r.busybox.Config.Digest.String(), "", nil)
	assert.NilError(r.t, json.Unmarshal(config, &image))
	image.Architecture, image.Config.Env = architecture, append(image.Config.Env, "ARCH="+architecture, "REPOSITORY="+r.name)
	manifest := r.busybox
	config, manifest.Config = encode(r.t, image, manifest.Config.MediaType, "")
	_, upload := r.call(http.MethodPost, r.name+"/blobs/uploads/", "", nil)
	r.call(http.MethodPut, upload+"&digest="+manifest.Config.Digest.String(), "application/octet-stream", config)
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
