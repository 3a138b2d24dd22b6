package kubernetes

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/credentials"
	"github.com/cuebox/cuebox/runners/internal/environ"
	"github.com/cuebox/cuebox/runners/kubernetes/internal/api"
)

// cluster is one namespace of a cluster that has answered.
type cluster struct {
	place
	client  *api.Client
	version string
	// settings has the kubeconfig's defaults filled in.
	settings    runners.Cluster
	registries  registries
	helperImage string
}

// place is what leads to the same namespace again, whichever context is current by then.
type place struct {
	server string
	// kubeconfig is a list of files, as in KUBECONFIG. context is empty for a pod's own account.
	kubeconfig, context, namespace string
}

func (p place) endpoint() string {
	return p.server + "?" + url.Values{"kubeconfig": {p.kubeconfig}, "context": {p.context}, "namespace": {p.namespace}}.Encode()
}

func parseEndpoint(endpoint string) (place, error) {
	server, query, _ := strings.Cut(endpoint, "?")
	values, err := url.ParseQuery(query)
	return place{server, values.Get("kubeconfig"), values.Get("context"), values.Get("namespace")}, err
}

func (p place) String() string {
	if p.context == "" {
		return "this pod's account, namespace " + p.namespace
	}
	return fmt.Sprintf("context %s, namespace %s", p.context, p.namespace)
}

func openCluster(ctx context.Context, options Options, at runners.Locator) (*cluster, error) {
	c, err := configure(options, at)
	if err != nil {
		return nil, err
	}
	version, err := api.Get[struct{ GitVersion string }](ctx, c.client, "/version")
	if refusal, refused := errors.AsType[*api.RefusalError](err); refused {
		err = &runners.UnavailableError{Reason: fmt.Sprintf("%s refuses the login: %v", c.server, refusal), Fix: "see whether `kubectl get pods` works"}
	}
	c.version = strings.TrimPrefix(version.GitVersion, "v")
	return c, err
}

// configure asks nothing.
func configure(options Options, at runners.Locator) (*cluster, error) {
	unusable := func(err error) (*cluster, error) {
		if clientcmd.IsEmptyConfig(err) {
			err = errors.New("there is none, and cuebox does not run in a pod")
		}
		return nil, &runners.UnavailableError{Reason: "the kubeconfig cannot be used: " + err.Error(), Fix: "set KUBECONFIG, or kubernetes.context in the profile"}
	}
	wanted, err := wantedPlace(options.Environ, at)
	if err != nil {
		return unusable(err)
	}
	overrides := &clientcmd.ConfigOverrides{CurrentContext: wanted.context}
	overrides.Context.Namespace = wanted.namespace
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(&clientcmd.ClientConfigLoadingRules{Precedence: filepath.SplitList(wanted.kubeconfig)}, overrides)
	config, err := loader.ClientConfig()
	if err != nil {
		return unusable(err)
	}
	if wanted.server != "" && wanted.server != config.Host {
		return unusable(fmt.Errorf("the sandbox is at %s, and its context now leads to %s", wanted.server, config.Host))
	}
	raw, rawErr := loader.RawConfig()
	namespace, _, err := loader.Namespace()
	if err := cmp.Or(rawErr, err); err != nil {
		return unusable(err)
	}
	c := &cluster{
		place:       place{config.Host, wanted.kubeconfig, cmp.Or(wanted.context, raw.CurrentContext), namespace},
		helperImage: cmp.Or(options.HelperImage, "busybox:musl"),
	}
	if chosen := raw.Contexts[c.context]; chosen != nil {
		if extension, ok := chosen.Extensions["cuebox"].(*runtime.Unknown); ok {
			decoder := json.NewDecoder(bytes.NewReader(extension.Raw))
			decoder.DisallowUnknownFields()
			err = decoder.Decode(&c.settings)
		}
	}
	if err != nil {
		return unusable(fmt.Errorf("the extension cuebox of context %s: %w", c.context, err))
	}
	own, defaults := at.Cluster, c.settings
	c.settings = runners.Cluster{
		Registry: cmp.Or(own.Registry, defaults.Registry), Mirror: cmp.Or(own.Mirror, defaults.Mirror), Builder: cmp.Or(own.Builder, defaults.Builder),
		StorageClass: cmp.Or(own.StorageClass, defaults.StorageClass), Storage: cmp.Or(own.Storage, defaults.Storage, 10<<30),
	}
	c.registries = registries{mirror: c.settings.Mirror, logins: credentials.ForDocker(options.Environ)}
	if c.client, err = api.New(config, namespace, options.Trace); err != nil {
		return unusable(err)
	}
	return c, nil
}

func wantedPlace(env environ.Env, at runners.Locator) (place, error) {
	if at.Endpoint != "" {
		return parseEndpoint(at.Endpoint)
	}
	files := filepath.SplitList(cmp.Or(env.Get("KUBECONFIG"), env.Home(".kube", "config")))
	for i, file := range files {
		var err error
		if file == "" {
			continue
		} else if files[i], err = filepath.Abs(file); err != nil {
			return place{}, err
		}
	}
	return place{kubeconfig: strings.Join(files, string(filepath.ListSeparator)), context: at.Cluster.Context, namespace: at.Cluster.Namespace}, nil
}

func (c *cluster) info() *runners.EngineInfo {
	return &runners.EngineInfo{
		Name: "kubernetes", Version: c.version, Endpoint: c.endpoint(), Place: c.String(), PublishHost: loopback,
		Sharing: runners.Sharing{CarriesFiles: true, CarriesPorts: true}, Subpaths: true, NoGatewayPorts: true,
		Enforces: runners.Enforcement{Memory: true, CPUs: true},
	}
}
