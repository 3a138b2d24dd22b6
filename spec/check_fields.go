package spec

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/spec/internal/compose"
	"github.com/cuebox/cuebox/spec/internal/source"
	"github.com/cuebox/cuebox/spec/internal/tree"
)

// checkFields checks what the schema cannot: fields that depend on each other, and files.
func (d *draft) checkFields() {
	d.checkWorkspaceRoot()
	for _, step := range d.steps() {
		d.checkStep(step)
	}
	for _, probe := range d.probes() {
		d.checkProbe(probe)
	}
	for _, secret := range d.tree.Get("secrets").Fields() {
		d.checkSecret(entry{Node: secret, field: tree.Join("secrets", secret.Key)})
	}
	d.checkVariables()
	d.checkProcesses()
	d.checkLifetime()
	d.checkConstraints()
	if ref, strategy := d.tree.Get("workspace", "ref"), d.profile.Workspace.Strategy; ref.Is(tree.String) && strategy != "" && strategy != "git_worktree" {
		d.report(ref, "workspace.ref", "a ref needs a Git worktree, and the strategy is "+strategy, `add strategy: "git_worktree"`)
	}
	if validate := d.tree.Get("validate"); !d.spec.options.ProvisionOnly && !validate.HoldsInvalid() && len(d.profile.Validate.Steps) == 0 {
		d.report(d.tree, "", "the profile has nothing to validate", cmp.Or(d.spec.document.addStep, "add a step under validate.steps")+", or give a command: cuebox run -- COMMAND")
	}
}

func (d *draft) checkStep(step entry) {
	if step.Kind != tree.Map {
		return
	}
	d.checkRun(step)
	d.checkTests(step)
	service, image, fresh := step.Get("service"), step.Get("image"), step.Get("fresh")
	switch {
	case service != nil && image != nil:
		d.report(image, step.field, "a step runs in a service or in an image, not both", "remove one of them")
	case fresh.True() && service == nil:
		d.report(fresh, step.field+".fresh", "a fresh step needs a service", "name the service to make a one-off container of")
	case step.Get("entrypoint").True() && !fresh.True() && !fresh.Is(tree.Invalid):
		d.report(step.Get("entrypoint"), step.field+".entrypoint", "only a fresh container of a service runs its entrypoint for a step",
			"name the service and add fresh: true, or remove entrypoint")
	case step.Get("run") == nil && !fresh.True() && !fresh.Is(tree.Invalid):
		d.report(step.Node, step.field, `the field "run" is missing`, "only a step with fresh: true may leave it out")
	}
	if dir := step.Get("dir"); dir.Is(tree.String) && service == nil && image == nil {
		if err := d.profile.Workspace.checkInside(dir.Text); err != nil {
			d.report(dir, step.field+".dir", err.Error(), "")
		}
	}
}

func (d *draft) checkRun(e entry) {
	run := e.Get("run")
	d.profile.Warnings = append(d.profile.Warnings, run.NoBreakSpaces(d.field+"."+e.field+".run")...)
	if run.Is(tree.List) && !run.HoldsInvalid() && (len(run.Children) == 0 || run.Children[0].Text == "") {
		d.report(run, e.field+".run", "the list names no program", `write the program and its arguments, as in ["make", "test"]`)
	}
}

// exactlyOne reports an entry that has none, or several, of the keys.
func (d *draft) exactlyOne(e entry, what string, keys ...string) {
	written := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return e.Get(key) == nil })
	if e.Kind == tree.Map && len(written) != 1 {
		found := cmp.Or(strings.Join(written, " and "), "none")
		d.report(e.Node, e.field, fmt.Sprintf("%s takes exactly one of %s, and has %s", what, strings.Join(keys, ", "), found), "")
	}
}

func (d *draft) checkSecret(secret entry) {
	d.exactlyOne(secret, "a secret", "env", "file")
	if file := secret.Get("file"); file.Is(tree.String) {
		if err := d.spec.root.Check(file.Text); err != nil {
			source.Add(&d.problems, file.Pos, d.field+"."+secret.field+".file", err)
		}
	}
	if plain := d.tree.Get("env", secret.Key); plain != nil {
		d.report(plain, tree.Join("env", secret.Key), "this variable is also a secret", "remove one of them")
	}
}

func (d *draft) checkVariables() {
	for _, e := range slices.Concat([]entry{{Node: d.tree}}, d.processes(), d.steps()) {
		d.checkSymbols(e.Get("env"), tree.Join(e.field, "env"))
	}
	for _, variable := range d.tree.Get("env").Fields() {
		if compose.OfSandbox(variable.Key) {
			d.report(variable, tree.Join("env", variable.Key), "only the sandbox sets this variable", "choose another name")
		}
	}
}

var symbolLike = regexp.MustCompile(`\$(\{?)(CUEBOX_\w+)(\}?)`)

// checkSymbols warns of what looks like a variable of the sandbox and will not be expanded.
func (d *draft) checkSymbols(env *tree.Node, field string) {
	for _, variable := range env.Fields() {
		for _, match := range symbolLike.FindAllStringSubmatch(variable.Text, -1) {
			name, fix := match[2], "write ${"+match[2]+"} to have it expanded"
			if !compose.OfSandbox(name) {
				fix = "only ${CUEBOX_SANDBOX_ID}, ${CUEBOX_WORKSPACE} and ${CUEBOX_ADDR_…} are expanded"
			} else if match[1] != "" && match[3] != "" {
				continue
			}
			d.profile.Warnings = append(d.profile.Warnings, Problem{
				Pos: variable.Pos, Field: d.field + "." + tree.Join(field, variable.Key), Message: match[0] + " is passed as it stands", Fix: fix,
			})
		}
	}
}

func (d *draft) checkProcesses() {
	byPort, byVariable := map[float64]string{}, map[string]string{}
	for _, process := range d.processes() {
		d.checkRun(process)
		if port := process.Get("port"); port.Is(tree.Number) {
			if other, taken := byPort[number(port)]; taken {
				d.report(port, process.field+".port", fmt.Sprintf("the process %q has port %s too", other, port.Text), "leave port out to get a free one")
			}
			byPort[number(port)] = process.Key
		}
		variable := AddressVariable(process.Key, 0)
		if other, taken := byVariable[variable]; taken {
			d.report(process.Node, process.field, fmt.Sprintf("the address of the process %q is in %s too", other, variable), "rename one of them")
		}
		byVariable[variable] = process.Key
	}
}

// checkLifetime holds ttl within max_ttl. A default ttl gives way; a written one is a mistake.
func (d *draft) checkLifetime() {
	constraints, ttl := &d.profile.Constraints, d.tree.Get("constraints", "ttl")
	switch {
	case constraints.MaxTTL == 0 || constraints.TTL <= constraints.MaxTTL:
	case ttl.Implied:
		constraints.TTL = constraints.MaxTTL
	default:
		d.report(ttl, "constraints.ttl", fmt.Sprintf("%s is longer than max_ttl, which is %s", ttl.Text, d.tree.Get("constraints", "max_ttl").Text), "raise max_ttl too")
	}
}
