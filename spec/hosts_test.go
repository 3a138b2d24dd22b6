package spec_test

import (
	"fmt"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/spec"
)

func loadHosts(t *testing.T, network, list string) (*spec.Profile, error) {
	text := fmt.Sprintf("profiles: e2e: constraints: {network: %q, allowed_hosts: [\n%s]}", network, list)
	return load(t, repository(t, map[string]string{"cuebox.cue": text}), "", spec.Options{ProvisionOnly: true})
}

func TestHostsAreSpeltInOneWay(t *testing.T) {
	profile, err := loadHosts(t, "services", `"B.Example.", "b.example", "*.CDN.example.:0443", "my_db", "1password.example"`)
	assert.NilError(t, err)
	assert.DeepEqual(t, profile.Constraints.AllowedHosts, []string{"*.cdn.example:443", "1password.example", "b.example", "my_db"})
	profile, err = loadHosts(t, "services", "")
	assert.NilError(t, err)
	assert.DeepEqual(t, profile.Constraints.AllowedHosts, []string{})
}

func TestABadHostIsNamedWithItsFix(t *testing.T) {
	for entry, want := range map[string]string{
		"https://user@a.example:8443/simple": `write only its host: "a.example:8443"`,
		"*":                                  "--audit-hosts",
		"*:443":                              "would allow every host",
		"a.example:0":                        "from 1 to 65535",
		"a.example:65536":                    "bad port",
		"a.example:https":                    "bad port",
		"a.example:":                         "bad port",
		"a.example/simple":                   "has a path",
		"*example.com":                       "write *.NAME",
		"a.*.example":                        "write *.NAME",
		"203.0.113.1:80":                     "is an address",
		"10.0.0.0/8":                         "is an address",
		"2001:db8::a":                        "is an address",
		"[::1]:80":                           "is an address",
		"localhost:5432":                     "the sandbox's own",
		"bücher.example":                     "xn--",
		".example":                           "is not a host name",
		"a.example, b.example":               "is not a host name",
		strings.Repeat("a.", 200) + "a":      "is not a host name",
	} {
		_, err := loadHosts(t, "services", fmt.Sprintf("%q", entry))
		assert.Check(t, is.ErrorContains(err, want), entry)
		assert.Check(t, is.ErrorContains(err, "cuebox.cue:2:1"), entry)
	}
	for _, network := range []string{"open", "none"} {
		_, err := loadHosts(t, network, `"a.example"`)
		assert.Check(t, is.ErrorContains(err, `only under network: "services"`))
	}
	_, err := loadHosts(t, "services", strings.Repeat(`"a.example",`, 1001))
	assert.Check(t, is.ErrorContains(err, "more than the limit of 1000"))
}
