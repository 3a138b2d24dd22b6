package kubernetes

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"golang.org/x/sync/singleflight"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/kubernetes/internal/api"
)

// images is a [runners.ImageStore]. It reads each image once, and leaves the pulling to the nodes.
type images struct {
	registries registries
	notes      *notes
	reading    singleflight.Group

	mu sync.Mutex
	// known is keyed by the name, a space and the platform, and by the name alone for the one that was read last.
	known map[string]image

	creating sync.Mutex
	// secrets maps each login that the cluster has been given to its Secret.
	secrets map[string]string
}

// newImages knows of no built image if n is nil.
func newImages(from registries, n *notes) *images {
	if n == nil {
		n = &notes{}
	}
	return &images{registries: from, notes: n, known: map[string]image{}, secrets: map[string]string{}}
}

func (m *images) Image(ctx context.Context, request runners.ImageRequest) (runners.Image, error) {
	found, err := m.resolve(ctx, request)
	return found.Image, err
}

// Prune finds nothing: what was pushed is the registry's to expire.
func (*images) Prune(context.Context, time.Time, bool) (int, error) { return 0, nil }

func (m *images) resolve(ctx context.Context, request runners.ImageRequest) (image, error) {
	noted, err := m.notes.read()
	if err != nil {
		return image{}, err
	}
	ref := request.Ref
	if pushed, built := noted.Built[ref]; built {
		ref = pushed
	} else if strings.HasPrefix(ref, "localhost/") {
		return image{}, &runners.Failure{Message: "no registry has the image " + ref, Fix: "Push it to one, or give the service a build.", Err: runners.ErrNotFound}
	}
	key := ref + " " + request.Platform
	m.mu.Lock()
	found, known := m.known[key]
	if !known && request.Policy == "never" && request.Platform == "" { // it asks about one that runs, for whichever platform
		found, known = m.known[ref]
	}
	m.mu.Unlock()
	if known && request.Policy != "always" {
		return found, nil
	}
	shared, err, _ := m.reading.Do(key, func() (any, error) { return m.registries.read(ctx, ref, request.Platform) })
	if err != nil {
		return image{}, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	found, _ = shared.(image)
	m.known[key], m.known[ref] = found, found
	return found, nil
}

func (m *images) forget() {
	m.creating.Lock()
	defer m.creating.Unlock()
	clear(m.secrets)
}

// pullSecret returns the Secret with which nodes pull an image, or nothing if they need none.
func (m *images) pullSecret(ctx context.Context, owner *anchor, of image) (string, error) {
	if of.login == nil {
		return "", nil
	}
	config, err := json.Marshal(struct {
		Auths map[string]*authn.AuthConfig `json:"auths"`
	}{map[string]*authn.AuthConfig{of.registry: of.login}})
	m.creating.Lock()
	defer m.creating.Unlock()
	if name := m.secrets[string(config)]; name != "" || err != nil {
		return name, err
	}
	meta, err := owner.own(ctx, fmt.Sprintf("%s-pull-%s", owner.name(), strings.ToLower(rand.Text()[:5])), "pull")
	if err != nil {
		return "", err
	}
	client := owner.cluster.client
	secret := api.Secret{Meta: meta, Type: "kubernetes.io/dockerconfigjson", Data: map[string][]byte{".dockerconfigjson": config}}
	if _, err := api.Post(ctx, client, client.Path(api.Secrets), secret); err != nil && !api.Refused(err, http.StatusConflict) {
		return "", createError("the login for "+of.registry, err)
	}
	m.secrets[string(config)] = meta.Name
	return meta.Name, nil
}
