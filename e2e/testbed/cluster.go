package testbed

import (
	"crypto/rand"
	"os/exec"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
)

// Cluster is the testbed's Kubernetes, with the nodes n1 and n2. It pulls the stand-in images by their usual names.
type Cluster struct {
	// Kubeconfig is that of a user who has the manual's Role in the namespace e2e, and nothing else.
	Kubeconfig string
	script     string
}

// Kubernetes returns the cluster.
func Kubernetes(t testing.TB) Cluster {
	t.Helper()
	return Cluster{setting(t, "CUEBOX_TEST_KUBECONFIG"), setting(t, "CUEBOX_TEST_CLUSTER")}
}

// Kubectl runs kubectl as the cluster's administrator, and returns its trimmed output.
func (c Cluster) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	var complaints strings.Builder
	command := exec.Command(c.script, append([]string{"kubectl"}, args...)...)
	command.Stderr = &complaints
	output, err := command.Output()
	assert.NilError(t, err, "kubectl %v: %s", args, &complaints)
	return strings.TrimSpace(string(output))
}

// Namespace returns one like e2e that lasts as long as the test.
func (c Cluster) Namespace(t testing.TB) string {
	t.Helper()
	name := "test-" + strings.ToLower(rand.Text()[:8])
	output, err := exec.Command(c.script, "namespace", name).CombinedOutput()
	assert.NilError(t, err, "%s", output)
	t.Cleanup(func() { c.Kubectl(t, "delete", "namespace", name, "--wait=false") })
	return name
}
