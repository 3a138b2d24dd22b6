package api

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"time"
)

// Selected returns the path of the pods that a label selector picks.
func (c *Client) Selected(selector string) string {
	return c.Path(Pods) + "?labelSelector=" + url.QueryEscape(selector)
}

// PodWatcher hears of the pods that [Client.WatchPods] follows.
type PodWatcher interface {
	// Listed gives all that exist. The request was sent at asked.
	Listed(pods []Pod, asked time.Time)
	Changed(pod Pod, deleted bool)
}

// WatchPods follows pods until ctx ends, or an outage lasts too long. A watch that drops goes on where it was.
func (c *Client) WatchPods(ctx context.Context, selector string, watcher PodWatcher) error {
	for version := ""; ; {
		if version == "" {
			asked := time.Now()
			list, err := Get[List[Pod]](ctx, c, c.Selected(selector))
			if err != nil {
				return err
			}
			watcher.Listed(list.Items, asked)
			version = list.Meta.ResourceVersion
		}
		var err error
		if version, err = c.watchFrom(ctx, selector, version, watcher); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(200 * time.Millisecond):
		}
	}
}

// watchFrom returns the version that it got to, or none if the server has forgotten what came after it.
func (c *Client) watchFrom(ctx context.Context, selector, version string, watcher PodWatcher) (string, error) {
	body, err := c.Open(ctx, c.Selected(selector)+"&watch=true&allowWatchBookmarks=true&resourceVersion="+url.QueryEscape(version))
	if Refused(err, http.StatusGone) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	defer body.Close()
	for events := json.NewDecoder(body); ; {
		var (
			event struct {
				Type   string
				Object json.RawMessage
			}
			pod Pod
		)
		if events.Decode(&event) != nil {
			return version, nil
		}
		if event.Type == "ERROR" || json.Unmarshal(event.Object, &pod) != nil {
			return "", nil
		}
		if version = pod.Meta.ResourceVersion; event.Type != "BOOKMARK" {
			watcher.Changed(pod, event.Type == "DELETED")
		}
	}
}
