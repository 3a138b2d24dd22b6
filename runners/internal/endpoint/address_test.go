package endpoint

import (
	"strings"
	"testing"

	"gotest.tools/v3/assert"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]Address{
		"unix:///run/a b#.sock":           Socket("/run/a b#.sock"),
		"unix:/run/podman.sock":           Socket("/run/podman.sock"),
		"npipe:////./pipe/docker_engine":  Pipe("docker_engine"),
		"build:2375":                      {Scheme: "tcp", Host: "build", Port: "2375"},
		"tcp://[::1]:2376?tls=1&ca=%2Fca": {Scheme: "tcp", Host: "::1", Port: "2376", TLS: TLS{Enabled: true, CA: "/ca"}},
		"ssh://me@build/run/api.sock":     {Scheme: "ssh", User: "me", Host: "build", Path: "/run/api.sock"},
	} {
		got, err := Parse(text)
		assert.NilError(t, err)
		assert.Equal(t, got, want)
		again, err := Parse(got.String())
		assert.NilError(t, err)
		assert.Equal(t, again, want)
		assert.Equal(t, got.Distant(), want.Host == "build")
	}
	for _, text := range []string{"", "unix://", "/run/api.sock", "http://build", "ssh://-oOption", "tcp://build:port"} {
		_, err := Parse(text)
		assert.Check(t, err != nil, text)
	}
}

func TestSSHArgs(t *testing.T) {
	args := sshArgs("podman", Address{Scheme: "ssh", User: "me", Host: "build", Path: "/it's.sock", Identity: "key"})
	assert.Equal(t, strings.Join(args, " "), `ssh -T -o BatchMode=yes -o ServerAliveInterval=5 -o ServerAliveCountMax=4 -l me -i key -- build podman --url 'unix:///it'\''s.sock' system dial-stdio`)
}
