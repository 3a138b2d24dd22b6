package enginetest

import (
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/runners"
)

// foreign is an architecture that the tests do not run on.
const foreign = "s390x"

// Behaviour checks what both engines do with registries and the client's settings, which the conformance suite leaves out.
func Behaviour(t *testing.T, engine testbed.Engine, open Opener) {
	for name, check := range map[string]func(*testing.T, testbed.Engine, Opener){
		"Logins":          checkLogins,
		"LocalBase":       checkLocalBase,
		"IndexDigest":     checkIndexDigest,
		"DefaultPlatform": checkDefaultPlatform,
		"UnpackedLayers":  checkUnpackedLayers,
		"Proxies":         checkProxies,
		"PullFaults":      checkPullFaults,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check(t, engine, open)
		})
	}
}

func checkLocalBase(t *testing.T, e testbed.Engine, open Opener) {
	engine := open(t, e)
	base := publish(t, engine, testbed.Registry(t)).ref
	Build(t, engine, runners.Build{Tag: base}, "FROM busybox\nLABEL made="+base)
	for pull, want := range []string{base, ""} {
		tag := Name()
		Build(t, engine, runners.Build{Tag: tag, Pull: pull == 1}, "FROM "+base+"\nLABEL own="+tag)
		image, err := engine.InspectImage(t.Context(), tag)
		assert.NilError(t, err)
		assert.Equal(t, image.Labels["made"], want)
	}
}

func checkIndexDigest(t *testing.T, e testbed.Engine, open Opener) {
	private := testbed.AuthRegistry(t)
	login := fmt.Sprintf(`{"auths": {%q: {"username": %q, "password": %q}}}`, private.Addr, private.User, private.Password)
	engine := open(t, e, "DOCKER_AUTH_CONFIG="+login)
	leadsTo := func(r *repository, digest string) {
		t.Helper()
		assert.NilError(t, engine.PullImage(t.Context(), r.ref, "", nil))
		image, err := engine.InspectImage(t.Context(), r.ref)
		assert.NilError(t, err)
		assert.Equal(t, image.Digests[0], r.ref+"@"+digest)
	}
	r := publish(t, engine, private)
	leadsTo(r, r.index("e", r.variant(runtime.GOARCH)))

	r = publish(t, engine, testbed.Registry(t))
	native := r.variant(runtime.GOARCH)
	leadsTo(r, r.index("e", native))
	// The engine's error for a platform that is missing may be its error for an image that is.
	err := engine.PullImage(t.Context(), r.ref, "linux/"+foreign, nil)
	assert.Check(t, is.ErrorContains(err, "platform: linux/amd64"))
	assert.Check(t, !errors.Is(err, runners.ErrNotFound))
	leadsTo(r, r.index("f", native, r.variant(foreign)))
}

func checkDefaultPlatform(t *testing.T, e testbed.Engine, open Opener) {
	plain, engine := open(t, e), open(t, e, "DOCKER_DEFAULT_PLATFORM=linux/"+foreign)
	assert.Equal(t, engine.Info().DefaultPlatform, "linux/"+foreign)
	r := publish(t, engine, testbed.Registry(t))
	r.index("", r.variant(runtime.GOARCH), r.variant(foreign))
	container := runners.Container{Image: r.ref, Command: []string{"sh", "-c", "echo $ARCH"}}

	assert.NilError(t, plain.PullImage(t.Context(), r.ref, "", nil))
	assert.Equal(t, output(t, engine, container), runtime.GOARCH+"\n", "a create never pulls")
	first, err := engine.InspectImage(t.Context(), r.ref)
	assert.NilError(t, err)
	assert.NilError(t, engine.TagImage(t.Context(), first.ID, r.ref+":native")) // Or it would be left without a name.
	removeAfter(t, engine, r.ref+":native")

	assert.NilError(t, engine.PullImage(t.Context(), r.ref, "", nil))
	assert.Equal(t, output(t, engine, container), foreign+"\n")
	tag := Name()
	Build(t, engine, runners.Build{Tag: tag}, "FROM "+r.ref+"\nLABEL own="+tag)
	for _, ref := range []string{r.ref, tag} {
		image, err := engine.InspectImage(t.Context(), ref)
		assert.NilError(t, err)
		assert.Check(t, slices.Contains(append(image.OtherPlatforms, image.Platform), "linux/"+foreign), "%+v", image)
	}
}

// The containerd store does not fetch a layer that it has unpacked from another blob, and Docker then calls the image incomplete.
func checkUnpackedLayers(t *testing.T, e testbed.Engine, open Opener) {
	engine := open(t, e)
	r := publish(t, engine, testbed.Registry(t))
	r.recompress()
	r.index("", r.variant(runtime.GOARCH))
	assert.NilError(t, engine.PullImage(t.Context(), r.ref, "", nil))
	image, err := engine.InspectImage(t.Context(), r.ref)
	assert.NilError(t, err)
	assert.Check(t, is.Equal(image.Platform, "linux/"+runtime.GOARCH))
	assert.Check(t, is.Len(image.OtherPlatforms, 0))
	assert.Check(t, is.DeepEqual(image.Exposed, []string{"80/tcp"}))
	assert.Check(t, is.DeepEqual(image.Health, &runners.Health{Test: []string{"CMD", "true"}}))
}

func checkProxies(t *testing.T, e testbed.Engine, open Opener) {
	config := fmt.Sprintf(`{"proxies": {"default": {"ftpProxy": "other"}, "unix://%s": {"httpProxy": "http://p:1", "noProxy": "db"}}}`, e.Socket)
	engine := open(t, e, "DOCKER_CONFIG="+Folder(t, map[string]string{"config.json": config}))
	const show = `echo "[$HTTP_PROXY $http_proxy $NO_PROXY $no_proxy $FTP_PROXY]"`
	printed := output(t, engine, runners.Container{Image: testbed.Busybox, Command: []string{"sh", "-c", show}, Env: []string{"NO_PROXY=own", "no_proxy"}})
	assert.Equal(t, printed, "[http://p:1 http://p:1 own  ]\n")
	log := Build(t, engine, runners.Build{Args: map[string]string{"NO_PROXY": "own"}, NoCache: true}, "FROM busybox\nRUN "+show)
	assert.Check(t, is.Contains(log, "[http://p:1 http://p:1 own own ]"))
}

func checkPullFaults(t *testing.T, e testbed.Engine, open Opener) {
	ref := publish(t, open(t, e), testbed.Registry(t)).ref
	for fault, want := range map[string]string{
		"received unexpected HTTP status: 503 Service Unavailable":                "",
		"toomanyrequests: You have reached your unauthenticated pull rate limit.": "the registry limits pulls: log in",
		"no space left on device": "no space left",
	} {
		var failed atomic.Bool
		engine := open(t, Relay(t, e, func(w http.ResponseWriter, r *http.Request, engine http.Handler) {
			if pull := r.Method == http.MethodPost && strings.Contains(r.URL.Path, "/images/"); pull && !failed.Swap(true) {
				fmt.Fprintf(w, `{"error": %q}`, fault)
			} else {
				engine.ServeHTTP(w, r)
			}
		}))
		err := engine.PullImage(t.Context(), ref, "", nil)
		assert.Check(t, failed.Load())
		if want == "" {
			assert.Check(t, err)
		} else {
			assert.Check(t, is.ErrorContains(err, want))
		}
	}
}
