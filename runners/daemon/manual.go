package daemon

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/posix"
)

var (
	// ownService matches the socket of a Podman service that cuebox started, which ends when it is idle.
	ownService = regexp.MustCompile(`/podman/api\.sock$|/cuebox-\d+/podman-\w+\.sock$`)
	plainWord  = regexp.MustCompile(`^[\w@:/.-]+$`)
)

func (r *runner) RemovalCommands(at runners.Locator, id string) []string {
	if at.Endpoint == "" {
		return nil
	}
	client := "docker -H " + quote(at.Endpoint)
	if name := r.config.Traits.Name; ownService.MatchString(at.Endpoint) {
		client = "podman"
	} else if name == "podman" || name != "docker" && strings.Contains(at.Endpoint, "podman") {
		client = "podman --url " + quote(at.Endpoint)
	}
	var commands []string
	for _, format := range []string{
		"%[1]s rm -f -v $(%[1]s ps -aq %[2]s)",
		"%[1]s network rm $(%[1]s network ls -q %[2]s)",
		"%[1]s volume rm $(%[1]s volume ls -q %[2]s)",
	} {
		commands = append(commands, r.onMachine(at, fmt.Sprintf(format, client, "--filter label="+runners.Label+"="+id)))
	}
	return commands
}

// onMachine returns a command that runs a script where the sandbox lives.
func (r *runner) onMachine(at runners.Locator, script string) string {
	switch {
	case at.Host != "":
		return "ssh " + quote(at.Host) + " " + quote(script)
	case !r.config.Traits.OffHost:
		return script
	}
	command := "wsl"
	if at.Distro != "" {
		command += " -d " + quote(at.Distro)
	}
	if at.User != "" {
		command += " -u " + quote(at.User)
	}
	return command + " -e sh -c " + quote(script)
}

func quote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return posix.Quote(word)
}
