package docker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/moby/moby/client"

	"github.com/cuebox/cuebox/runners"
)

// networkData is read by hand, because the client refuses the whole answer for one gateway
// with a prefix length, which Docker 27.0 to 28.0.0 report for a network with IPv6.
type networkData struct {
	ID, Name string
	Driver   string
	Internal bool
	Created  time.Time
	Labels   map[string]string
	IPAM     struct {
		Config []struct{ Subnet, Gateway string }
	}
	Containers map[string]struct{ Name string }
}

func (e *engine) listNetworks(ctx context.Context, filters client.Filters) (found []runners.Resource, err error) {
	encoded, _ := json.Marshal(filters) // Strings and bools always encode.
	list, err := get[[]networkData](ctx, e, "/networks?filters="+url.QueryEscape(string(encoded)))
	for _, n := range list {
		resource := runners.Resource{Kind: runners.KindNetwork, ID: n.ID, Name: n.Name, Labels: n.Labels, Created: n.Created}
		for _, config := range n.IPAM.Config {
			if config.Subnet != "" {
				resource.Subnets = append(resource.Subnets, config.Subnet)
			}
		}
		found = append(found, resource)
	}
	return found, err
}

func get[T any](ctx context.Context, e *engine, path string) (answer T, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+client.DummyHost+"/v"+e.api.ClientVersion()+path, nil)
	if err != nil {
		return answer, err
	}
	response, err := e.link.Transport.RoundTrip(request)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		var problem struct{ Message string }
		_ = json.NewDecoder(response.Body).Decode(&problem) // Without a message, the status has to do.
		return answer, errors.New(cmp.Or(problem.Message, response.Status))
	}
	err = json.NewDecoder(response.Body).Decode(&answer)
	return answer, err
}
