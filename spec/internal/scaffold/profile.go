package scaffold

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/cuebox/cuebox/spec/internal/cuefile"
	"github.com/cuebox/cuebox/spec/internal/lazy"
	"github.com/cuebox/cuebox/spec/internal/source"
	"github.com/cuebox/cuebox/spec/internal/tasks"
)

// Profile is one suite of a first spec.
type Profile struct {
	Name string
	// Origin says where it was found, and is empty if nothing was.
	Origin string
	// Files holds its Compose files.
	Files []string
	// Gaps holds what a person must fill in. Until then a step fails.
	Gaps []string

	notes                         []string
	composeProfiles, envFiles, up []string
	env                           map[string]string
	passEnv                       []string
	overrides, probes             []entry
	seeded, controls              []entry
	provision, validate           []*step
	gapStep                       string
}

// entry is a line of CUE with the reason for it.
type entry struct{ text, comment string }

type step struct {
	name, comment string
	// call is nil for a step that runs a service's own command.
	call *tasks.Call
	// command is what it runs in the end, as one line.
	command              string
	script               string
	args, needs, reports []string
	files                []string
	reportSign           string
	service, dir         string
	env                  map[string]string
	fresh, entrypoint    bool
	// late is set if it runs once the stack is up.
	late bool
}

func (p *Profile) note(format string, args ...any) {
	p.notes = union(p.notes, []string{fmt.Sprintf(format, args...)})
}

// override sets a key of a service, such as build.ssh, or the service itself if key is empty. It reports whether that was not set before.
func (p *Profile) override(service, key, value, comment string) bool {
	owner := "provision: compose: services: " + cuefile.Label(service) + ": "
	field := owner
	if key != "" {
		field += strings.ReplaceAll(key, ".", ": ") + ": "
	}
	if value == "null" {
		p.overrides = slices.DeleteFunc(p.overrides, func(e entry) bool { return strings.HasPrefix(e.text, field) && e.text != field+value })
	}
	if slices.ContainsFunc(p.overrides, func(e entry) bool { return strings.HasPrefix(e.text, field) || e.text == owner+"null" }) {
		return false
	}
	p.overrides = append(p.overrides, entry{field + value, comment})
	return true
}

var (
	refusedKey    = lazy.Regexp(`^services\.([\w-]+)\.(build\.(?:ssh|entitlements|privileged)|\w+)`)
	unsetVariable = lazy.Regexp(`required variable (\w+)|\$\{(\w+):?\?|the variable (\w+) is not set`)
)

// placeholder returns a value with which a Compose file that requires the variable is likely to load.
func placeholder(variable string) string {
	switch {
	case word(`dir|folder|path|file|root|data|volume`)().MatchString(variable):
		return "./unset"
	case word(`name|container|host(name)?`)().MatchString(variable) && !word(`port|[ug]id`)().MatchString(variable):
		return "unset"
	}
	return "1" // passes for a tag, a port or a password
}

// Avoid changes the profile so that it no longer has a problem, and reports whether it could.
// The suite may depend on what is changed, so that is a gap.
func (p *Profile) Avoid(problem source.Problem) bool {
	if match := unsetVariable().FindStringSubmatch(problem.Message); match != nil {
		name := match[1] + match[2] + match[3]
		if p.env[name] != "" {
			return false
		}
		p.env[name] = placeholder(name)
		p.Gaps = append(p.Gaps, fmt.Sprintf("the Compose files need %s: give it its value under env or secrets", name))
		return true
	}
	if strings.Contains(problem.String(), "provision.seeded") && p.seeded != nil {
		p.seeded = nil // it only saves time
		return true
	}
	match := refusedKey().FindStringSubmatch(problem.Field)
	if match == nil || slices.Contains([]string{"image", "build"}, match[2]) || problem.Pos.Line == 0 ||
		!p.override(match[1], match[2], "null", fmt.Sprintf("%s: %s.", problem.Pos, problem.Message)) {
		return false
	}
	if match[2] == "provider" { // others may depend on the service
		p.override(match[1], "image", `"busybox"`, "An idle stand-in.")
		p.override(match[1], "command", `["sleep", "infinity"]`, "An idle stand-in.")
	}
	p.Gaps = append(p.Gaps, fmt.Sprintf("%s of the service %s was taken out: make sure that the tests do without", match[2], match[1]))
	return true
}

// Summary says what was found and what is left to do.
func (s *Spec) Summary() (lines []string) {
	for _, file := range s.ComposeFiles {
		lines = append(lines, "found "+file)
	}
	for _, p := range s.Profiles {
		if p.Origin != "" {
			lines = append(lines, fmt.Sprintf("profile %s is from %s", p.Name, p.Origin))
		}
		for _, gap := range p.Gaps {
			lines = append(lines, fmt.Sprintf("profile %s cannot pass yet: %s", p.Name, gap))
		}
	}
	for i, line := range lines {
		lines[i] = printable(line)
	}
	return lines
}

// Text returns the spec as CUE that is not yet formatted.
func (s *Spec) Text() string {
	var w writer
	w.comment(`Check this file with "cuebox check", and run it with "cuebox run".`)
	if len(s.ComposeFiles) > 0 {
		w.comment("\nCompose files in this repository:")
	}
	for _, file := range s.ComposeFiles {
		if !slices.ContainsFunc(s.Profiles, func(p *Profile) bool { return slices.Contains(p.Files, file) }) {
			file += " (not used)"
		}
		w.comment("  " + file)
	}
	if len(s.others) > 0 {
		w.comment("\nThese run tests too, and were not taken for end-to-end suites:\n  " + strings.Join(s.others, "\n  "))
	}
	for _, p := range s.Profiles {
		w.line("")
		p.write(&w)
	}
	return w.String()
}

func (p *Profile) write(w *writer) {
	if p.Origin != "" {
		w.comment("From " + p.Origin + ".")
	}
	w.comment(strings.Join(p.notes, "\n"))
	w.line("profiles: " + cuefile.Label(p.Name) + ": {")
	if p.Files == nil {
		w.line(`extends: "process-e2e"` + "\n")
		w.comment("To test a server, start it here. Steps find it at $CUEBOX_ADDR_WEB.\n" +
			`provision: processes: web: run: "./server --port $PORT"` + "\n" + `provision: ready: web: http: "http://web/health"`)
	} else {
		w.line(`extends: "compose-e2e"` + "\nprovision: compose: {")
		w.list("files", p.Files)
		w.list("profiles", p.composeProfiles)
		w.list("env_files", p.envFiles)
		w.list("up", p.up)
		w.line("}")
	}
	w.entries(p.overrides)
	w.line("")
	w.variables(p.env)
	if len(p.passEnv) > 0 {
		w.comment("Steps see no variable of yours that is not listed.")
		w.list("pass_env", slices.Sorted(slices.Values(p.passEnv)))
	}
	w.entries(p.probes)
	for _, st := range p.provision {
		st.write(w, "provision")
	}
	w.entries(p.seeded)
	w.entries(p.controls)
	if len(p.Gaps) > 0 {
		w.line("")
		w.comment("This step fails until you have seen to the following, and removed it:\n  " + strings.Join(p.Gaps, "\n  "))
		shell := ""
		if runtime.GOOS == "windows" {
			shell = `, shell: "powershell"`
		}
		w.line(fmt.Sprintf(`validate: steps: %s: {run: "echo 'cuebox.cue is not complete: see the comment on this step'; exit 1"%s}`, cuefile.Label(p.gapStep), shell))
	}
	for _, st := range p.validate {
		st.write(w, "validate")
	}
	w.line("}")
}

func (s *step) write(w *writer, stage string) {
	w.line("")
	w.comment(s.comment)
	w.line(stage + ": steps: " + cuefile.Label(s.name) + ": {")
	w.text("service", s.service)
	if s.fresh {
		w.line("fresh: true")
	}
	if s.entrypoint {
		w.line("entrypoint: true")
	}
	w.text("run", s.script)
	w.list("run", s.args)
	w.text("dir", s.dir)
	w.variables(s.env)
	w.list("needs", s.needs)
	if len(s.reports) > 0 {
		w.comment("The results of single tests: " + s.reportSign + ".")
		w.list("tests: reports", s.reports)
	}
	if len(s.files) > 0 {
		w.comment("The command named their folder. Now it can be given some of them.")
		w.list("tests: files", s.files)
	}
	w.line("}")
}

// writer leaves out what is empty.
type writer struct{ strings.Builder }

func (w *writer) line(text string) { w.WriteString(text + "\n") }

func (w *writer) comment(text string) {
	for line := range strings.Lines(text) {
		w.line(strings.TrimSpace("// " + printable(strings.TrimSuffix(line, "\n"))))
	}
}

// printable replaces what a comment or a terminal would not show as text.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if !strconv.IsPrint(r) {
			return '?'
		}
		return r
	}, text)
}

func (w *writer) text(label, value string) {
	if value != "" {
		w.line(label + ": " + cuefile.Quote(value))
	}
}

func (w *writer) list(label string, items []string) {
	if len(items) > 0 {
		w.line(label + ": " + cuefile.List(items))
	}
}

func (w *writer) variables(env map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		w.text("env: "+cuefile.Label(name), env[name])
	}
}

func (w *writer) entries(entries []entry) {
	for i, e := range entries {
		if i == 0 || e.comment != entries[i-1].comment {
			w.line("")
			w.comment(e.comment)
		}
		w.line(e.text)
	}
}
