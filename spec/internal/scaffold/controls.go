package scaffold

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/spec/internal/cuefile"
	"github.com/cuebox/cuebox/spec/internal/lazy"
)

var (
	sourceFile = lazy.Regexp(`\.(py|go|[cm]?[jt]s|rb|rs|java|kt|scala|cs|php|exs?|bats|robot)$`)
	// controlling matches a line that stops or restarts something in a container.
	controlling = lazy.Regexp(`(?i)(docker|podman|compose|container).*[^a-z](restart|stop|kill|pause)([^a-z]|$)`)
)

// addControls lets the tests stop the services that the suite's commands, or the tests' own sources, are seen to stop.
func (b *builder) addControls(started []string) {
	places := map[string]string{}
	note := func(text, place string) {
		if !controlling().MatchString(text) {
			return
		}
		words := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" \t\"'`,()[]{};", r) })
		for _, name := range started {
			if places[name] == "" && (slices.Contains(words, name) || slices.Contains(words, b.services.Services[name].ContainerName)) {
				places[name] = place
			}
		}
	}
	for _, st := range b.profile.validate {
		if st.call != nil {
			for c := range st.call.All {
				note(line(c.Args), c.Pos.String())
			}
		}
	}
	for _, file := range b.files {
		if len(b.profile.validate) == 0 || !sourceFile().MatchString(path.Base(file)) || !testing().MatchString(file) && !endToEnd().MatchString(file) {
			continue
		}
		for number, text := range b.controllingLines(file) {
			note(text, fmt.Sprintf("%s:%d", file, number+1))
		}
	}
	var comments []string
	names := slices.Sorted(maps.Keys(places))
	for _, name := range names {
		comments = append(comments, fmt.Sprintf("The tests stop or restart %s (%s).", name, places[name]))
	}
	if len(names) > 0 {
		b.profile.controls = []entry{{"validate: controls: " + cuefile.List(names), strings.Join(comments, "\n")}}
	}
}

// controllingLines returns the lines of a file that speaks of containers, and none of any other.
func (s *survey) controllingLines(file string) []string {
	lines, known := s.sources[file]
	if !known {
		data, _ := s.root.Read(file)
		if text := strings.ToLower(string(data)); strings.Contains(text, "docker") || strings.Contains(text, "podman") || strings.Contains(text, "compose") {
			lines = strings.Split(string(data), "\n")
		}
		s.sources[file] = lines
	}
	return lines
}
