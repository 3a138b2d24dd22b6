package kubernetes

import (
	"embed"
	"strings"
)

//go:embed scripts
var scripts embed.FS

const (
	// toolsDir is a folder that all containers of a service's pod share. The helper puts busybox there.
	toolsDir = "/.cuebox"
	busybox  = toolsDir + "/busybox"
	// settingsFile is service.sh with one service's settings.
	settingsFile = toolsDir + "/service.sh"
)

// script returns one without its comments and indentation.
func script(name string) string {
	text, _ := scripts.ReadFile("scripts/" + name) // it is embedded
	var kept strings.Builder
	for line := range strings.Lines(string(text)) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			kept.WriteString(line + "\n")
		}
	}
	return kept.String()
}

// escapeDollars keeps the kubelet from expanding $(NAME) in a container's command.
func escapeDollars(command ...string) []string {
	for i, word := range command {
		command[i] = strings.ReplaceAll(word, "$", "$$")
	}
	return command
}
