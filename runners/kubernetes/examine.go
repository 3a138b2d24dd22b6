package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/kubernetes/internal/api"
)

// oldestMinor is the first release of Kubernetes 1 that runs commands over WebSockets by default.
const oldestMinor = 30

// neededRights is the Role of the manual.
func neededRights() []api.Rule {
	rule := func(group, resource string, verbs ...string) api.Rule {
		return api.Rule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
	}
	return []api.Rule{
		rule("", "pods", "create", "get", "list", "watch", "delete", "deletecollection"),
		rule("", "pods/exec", "create", "get"),
		rule("", "pods/log", "get"),
		rule("", "persistentvolumeclaims", "create", "get", "delete"),
		rule("", "secrets", "create"),
		rule("", "events", "list"),
		rule("batch", "jobs", "create", "get", "patch", "delete"),
	}
}

// examine finds out, and changes nothing, whether a sandbox could be made. If thorough, it also asks what else admission would refuse.
func (c *cluster) examine(ctx context.Context, thorough bool) (runners.Refuser, error) {
	var minor int
	if _, err := fmt.Sscanf(c.version, "1.%d", &minor); err == nil && minor < oldestMinor {
		return nil, &runners.UnavailableError{Reason: "the cluster runs Kubernetes " + c.version, Fix: fmt.Sprintf("use 1.%d or later", oldestMinor)}
	}
	var (
		asking            sync.WaitGroup
		rightsErr, podErr error
		found             = refuser{registry: c.settings.Registry}
	)
	asking.Go(func() { rightsErr = c.checkRights(ctx) })
	asking.Go(func() { podErr = c.tryPod(ctx, runners.Isolation{}) })
	try := func(answer *error, isolation runners.Isolation) {
		if thorough {
			asking.Go(func() { *answer = c.tryPod(ctx, isolation) })
		}
	}
	try(&found.privileged, runners.Isolation{Privileged: true})
	try(&found.capabilities, runners.Isolation{CapAdd: []string{"NET_ADMIN"}})
	try(&found.unconfined, runners.Isolation{SecurityOptions: []string{unconfined}})
	asking.Wait()
	if refusal, refused := errors.AsType[*api.RefusalError](podErr); refused {
		podErr = &runners.UnavailableError{
			Reason: fmt.Sprintf("a pod would be refused in %s: %s", c.place, withoutSubject(refusal)),
			Fix:    "use a namespace that exists, has room, and admits the baseline Pod Security Standard",
		}
	}
	return found, cmp.Or(rightsErr, podErr)
}

// tryPod has the API server go through all but the creation of a pod.
func (c *cluster) tryPod(ctx context.Context, isolation runners.Isolation) error {
	pod := api.Pod{Meta: api.Meta{Name: "cuebox-trial"}, Spec: servicePod{
		container: runners.Container{Isolation: isolation}, image: image{ref: c.helperImage}, helperImage: c.helperImage,
	}.spec()}
	_, err := api.Post(ctx, c.client, c.client.Path(api.Pods)+"?dryRun=All", pod)
	return err
}

func (c *cluster) checkRights(ctx context.Context) error {
	var review api.RulesReview
	review.Spec.Namespace = c.namespace
	review, err := api.Post(ctx, c.client, "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", review)
	if _, refused := errors.AsType[*api.RefusalError](err); refused || err == nil && review.Status.Incomplete {
		return nil // Not every authorizer can list its rules. A request that is refused then names the right.
	} else if err != nil {
		return err
	}
	if missing := missingRights(review.Status.ResourceRules); len(missing) > 0 {
		return &runners.UnavailableError{
			Reason: fmt.Sprintf("rights are missing in %s: %s", c.place, strings.Join(missing, "; ")),
			Fix:    "bind the Role that docs/kubernetes.md gives",
		}
	}
	return nil
}

func missingRights(granted []api.Rule) (missing []string) {
	covers := func(list []string, wanted string) bool {
		return slices.Contains(list, wanted) || slices.Contains(list, "*")
	}
	for _, needed := range neededRights() {
		verbs := slices.DeleteFunc(needed.Verbs, func(verb string) bool {
			return slices.ContainsFunc(granted, func(rule api.Rule) bool {
				return len(rule.ResourceNames) == 0 && covers(rule.APIGroups, needed.APIGroups[0]) && covers(rule.Resources, needed.Resources[0]) && covers(rule.Verbs, verb)
			})
		})
		if len(verbs) > 0 {
			missing = append(missing, strings.Join(verbs, ", ")+" on "+needed.Resources[0])
		}
	}
	return missing
}
