package kubernetes

import (
	"encoding/json"
	"errors"
	"os"
	"regexp"
	"testing"

	"go.yaml.in/yaml/v4"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/kubernetes/internal/api"
)

// These are the states that a shared cluster with cgroup v1 cannot be brought into.
func TestWhyAPodFails(t *testing.T) {
	for _, c := range []struct {
		status, want string
		theClusters  bool
	}{
		{`{"phase": "Pending", "conditions": [{"type": "Ready", "status": "False"}, {"type": "ContainersReady", "status": "False"}]}`, "", false},
		{`{"containerStatuses": [{"state": {"waiting": {"reason": "ErrImagePull", "message": "pull QPS exceeded"}}}]}`, "", false},
		{`{"containerStatuses": [{"state": {"waiting": {"reason": "CreateContainerConfigError", "message": "failed to create subPath directory for"}}}]}`, "", false},
		{`{"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}, {"type": "ContainersReady", "status": "True"}]}`, "the node of db no longer answers: NodeNotReady", true},
		{`{"phase": "Failed", "reason": "Evicted", "message": "The node was low on resource: memory."}`, "Evicted: The node was low on resource: memory.", true},
		{`{"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}]}`, "took the pod of db away: PreemptionByScheduler", true},
		{`{"containerStatuses": [{"name": "service", "state": {"terminated": {"reason": "OOMKilled", "exitCode": 137}}}]}`, "db was killed for lack of memory", false},
		{`{"containerStatuses": [{"name": "cuebox", "state": {"terminated": {"reason": "OOMKilled", "exitCode": 137}}}]}`, "container cuebox in the pod of db ended with status 137: OOMKilled", true},
	} {
		var found api.Pod
		assert.NilError(t, json.Unmarshal([]byte(c.status), &found.Status))
		err := (&pod{identity: identity{Title: "db"}}).failure(found)
		if c.want == "" {
			assert.Check(t, err, c.status)
			continue
		}
		assert.Check(t, is.ErrorContains(err, c.want))
		_, unavailable := errors.AsType[*runners.UnavailableError](err)
		assert.Check(t, is.Equal(unavailable, c.theClusters), c.status)
	}
}

// A pod that counted as not up would have a service that had ended with 0.
func TestAPodStaysUpWhileItsKubeletRestarts(t *testing.T) {
	ps := newPods(t.Context(), nil, "a")
	for _, status := range []string{
		`{"podIP": "10.0.0.1", "containerStatuses": [{"state": {"running": {}}}]}`,
		`{"containerStatuses": [{"state": {"waiting": {"reason": "ContainerCreating"}}}]}`,
	} {
		var found api.Pod
		assert.NilError(t, json.Unmarshal([]byte(status), &found.Status))
		ip, up := ps.update(found).address()
		assert.Check(t, up && ip == "10.0.0.1", status)
	}
}

func TestTheManualsRoleIsWhatIsNeeded(t *testing.T) {
	page, err := os.ReadFile("../../docs/kubernetes.md")
	assert.NilError(t, err)
	var role struct {
		Rules []struct {
			APIGroups        []string `yaml:"apiGroups"`
			Resources, Verbs []string
		}
	}
	assert.NilError(t, yaml.Unmarshal(regexp.MustCompile("(?s)apiVersion: rbac[^`]*").Find(page), &role))
	var rules []api.Rule
	for _, rule := range role.Rules {
		rules = append(rules, api.Rule{APIGroups: rule.APIGroups, Resources: rule.Resources, Verbs: rule.Verbs})
	}
	assert.DeepEqual(t, rules, neededRights())
	everything := api.Rule{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"*"}}
	assert.Check(t, is.Len(missingRights([]api.Rule{everything}), 0))
	everything.ResourceNames = []string{"one"}
	assert.Check(t, is.Len(missingRights([]api.Rule{everything}), len(rules)))
}

func TestACommandIsMergedWithItsImagesAsOnDocker(t *testing.T) {
	var from image
	from.config.Entrypoint, from.config.Cmd = []string{"entry"}, []string{"cmd"}
	for _, c := range []struct{ entrypoint, command, want []string }{
		{nil, nil, []string{"entry", "cmd"}},
		{nil, []string{"own"}, []string{"entry", "own"}},
		{nil, []string{}, []string{"entry"}},
		{[]string{"own"}, nil, []string{"own"}},
		{[]string{}, []string{"own"}, []string{"own"}},
		{[]string{""}, []string{"own"}, []string{"own"}},
	} {
		assert.Check(t, is.DeepEqual(commandOf(runners.Container{Entrypoint: c.entrypoint, Command: c.command}, from), c.want))
	}
}

func TestFormat1IsRead(t *testing.T) {
	const dir = "testdata/format1"
	content, err := newNotes(dir).read()
	assert.NilError(t, err)
	assert.DeepEqual(t, content, notesContent{Shared: []string{"cuebox-a_data"}, Built: map[string]string{"localhost/a": "example.com/cuebox@sha256:0"}, Builder: "docker", Clone: "base"})
	saved := newSavedData(nil, dir)
	bases, err := saved.Bases(t.Context())
	assert.NilError(t, err)
	assert.Assert(t, len(bases) == 1 && bases[0].Entry == "entry" && bases[0].Places == 1, "%+v", bases)
	assert.NilError(t, saved.verify(bases[0].Name))

	const annotation = `{"format":1,"name":"cuebox-a-db-1","title":"db","names":{"net":["db"]},"hosts":["192.0.2.1\textra"],"own_names":["own"],"stored":[{"path":"volume-a","target":"/data"}]}`
	ps := newPods(t.Context(), nil, "a")
	p := ps.update(api.Pod{Meta: api.Meta{Name: "pod", Annotations: map[string]string{identityAnnotation: annotation}}, Status: api.PodStatus{PodIP: "10.0.0.1"}})
	assert.Equal(t, ps.hostsOf(p), localHosts+"192.0.2.1\textra\n10.0.0.1\town\n10.0.0.1\tdb\n")
	assert.Equal(t, p.Stored[0], storedMount{Path: "volume-a", Target: "/data"})
}
