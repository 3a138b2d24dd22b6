package tasks

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/spec/internal/lazy"
	"github.com/cuebox/cuebox/spec/internal/tree"
)

// jobNumber matches a word that tells the jobs of a matrix apart.
const jobNumber = `[^\s$]*\$(\{\{ *(matrix|strategy)\..*?\}\}|\{?(CI_NODE|CIRCLE_NODE|BUILDKITE_PARALLEL)_)(\$\{\{.*?\}\}|[^\s;&|])*`

var (
	pipelineFile = lazy.Regexp(`^(\.(github|gitea|forgejo)/workflows/[^/]+|\.gitlab-ci|\.gitlab/.+|\.circleci/[^/]+|\.travis|\.?azure-pipelines[^/]*|` +
		`bitbucket-pipelines|\.drone|\.woodpecker(/[^/]+)?|\.buildkite/[^/]+)\.ya?ml$`)
	expression = lazy.Regexp(`\$\{\{\s*(.*?)\s*\}\}`)
	// ownShare matches the flags by which each of several jobs takes its part of a suite.
	ownShare     = lazy.Regexp(` --(shard(-id|-index|-count)?|(num|total)-shards|partition|splits[= ]\S+ --group|splits[= ]` + jobNumber + ` --group)[= ]` + jobNumber)
	afterFailure = lazy.Regexp(`failure\(\)|cancelled\(\)|== .failure.`)
)

// IsPipeline reports whether a file, by its path, belongs to a CI service.
func IsPipeline(file string) bool { return pipelineFile().MatchString(file) }

// readPipeline takes for a job whatever has steps or a script, since the services differ in little else.
func (r *Repository) readPipeline(file string) (found []task) {
	document := r.yaml(file)
	var visit func(n *tree.Node, name string)
	visit = func(n *tree.Node, name string) {
		if n.Get("steps") == nil && n.Get("script") == nil && n.Get("extends") == nil {
			for _, child := range n.Children {
				if !strings.HasPrefix(child.Key, ".") && child.Key != "commands" {
					visit(child, cmp.Or(child.Get("job").Value(), child.Key, name))
				}
			}
			return
		}
		hasMatrix := n.Get("strategy", "matrix") != nil
		found = append(found, task{pos: at(file, n.Pos.Line), name: name, dir: ".", hasMatrix: hasMatrix, scripts: func([]string, map[string]string) []script {
			return newJob(r, document, n).scripts()
		}})
	}
	if document != nil {
		visit(document, "ci")
	}
	return found
}

type job struct {
	repository     *Repository
	document, node *tree.Node
	env            map[string]string
	// inputs holds what expressions such as matrix.db stand for. Of a matrix, the first row is taken.
	inputs map[string]string
}

func newJob(r *Repository, document, n *tree.Node) *job {
	for _, parent := range n.Get("extends").Strings() {
		if base := document.Get(parent.Text); base != nil {
			n = tree.Merge(base, n)
		}
	}
	j := &job{repository: r, document: document, node: n, env: map[string]string{}, inputs: map[string]string{"github.workspace": Root}}
	matrix := n.Get("strategy", "matrix")
	for _, row := range slices.Backward(matrix.Get("include").Items()) {
		j.addInputs("matrix", row)
	}
	for _, axis := range matrix.Fields() {
		if values := axis.Items(); len(values) > 0 {
			j.addInputs("matrix."+axis.Key, values[0])
		}
	}
	j.env = j.withEnv(document)
	j.env = j.withEnv(n)
	return j
}

func (j *job) addInputs(name string, value *tree.Node) {
	j.inputs[name] = value.Value()
	for _, field := range value.Fields() {
		j.addInputs(name+"."+field.Key, field)
	}
}

func (j *job) withEnv(n *tree.Node) map[string]string {
	env := merged(j.env)
	for name, value := range merged(variables(n.Get("env")), variables(n.Get("variables")), variables(n.Get("environment"))) {
		env[name] = j.fill(value)
	}
	return env
}

func (j *job) fill(text string) string {
	text = ownShare().ReplaceAllString(text, "") // one job's part would pass for the whole
	return expression().ReplaceAllStringFunc(strings.ReplaceAll(text, "$CI_PROJECT_DIR", Root), func(reference string) string {
		name := expression().FindStringSubmatch(reference)[1]
		if variable, ok := strings.CutPrefix(name, "env."); ok {
			return cmp.Or(j.env[variable], Unknown)
		}
		if value, ok := j.inputs[name]; ok {
			return value
		}
		return Unknown
	})
}

func (j *job) scripts() []script {
	if steps := j.node.Get("steps"); steps != nil {
		return j.steps(steps, 3)
	}
	whole := script{pos: j.node.Pos, dir: ".", env: j.env}
	for _, key := range []string{"before_install", "install", "before_script", "script"} {
		for _, command := range cmp.Or(j.node.Get(key), j.document.Get("default", key), j.document.Get(key)).Strings() {
			// Each command goes on its own line of the file, so that positions are right.
			line := whole.pos.Line + strings.Count(whole.text, "\n")
			whole.text += strings.Repeat("\n", max(0, command.Pos.Line-line)) + j.fill(command.Text) + "\n"
		}
	}
	return []script{whole}
}

// steps follows shared steps to a given depth.
func (j *job) steps(steps *tree.Node, depth int) (scripts []script) {
	folder := func(n *tree.Node) *tree.Node { return n.Get("defaults", "run", "working-directory") }
	for _, step := range steps.Items() {
		if afterFailure().MatchString(step.Get("if").Value()) && !strings.Contains(step.Get("if").Value(), "!") {
			continue
		}
		if shared := j.shared(step); shared != nil && depth > 0 && len(scripts) < maxCalls/100 {
			scripts = append(scripts, j.steps(shared, depth-1)...)
			continue
		}
		if step.Get("run").Is(tree.Map) {
			step = step.Get("run")
		}
		dir := cmp.Or(step.Get("working-directory"), step.Get("with", "working-directory"), step.Get("working_directory"), step.Get("workingDirectory"), folder(j.node), folder(j.document))
		s := script{pos: step.Pos, text: j.fill(action(step)), dir: resolve(".", j.fill(dir.Value())), env: j.withEnv(step)}
		for _, command := range cmp.Or(step.Get("run"), step.Get("command"), step.Get("commands"), step.Get("script"), step.Get("bash"), step.Get("with", "command")).Strings() {
			if s.text == "" {
				s.pos = command.Pos
				s.pos.Line += min(1, strings.Count(command.Text, "\n")) // a block starts below its key
			}
			s.text += j.fill(command.Text) + "\n"
		}
		scripts = append(scripts, s)
	}
	return scripts
}

// shared returns the steps of the repository's own action, or CircleCI command, that a step uses.
func (j *job) shared(step *tree.Node) *tree.Node {
	if uses := step.Get("uses").Value(); strings.HasPrefix(uses, "./") {
		document := cmp.Or(j.repository.yaml(path.Join(uses, "action.yml")), j.repository.yaml(path.Join(uses, "action.yaml")))
		for _, input := range document.Get("inputs").Fields() {
			j.inputs["inputs."+input.Key] = j.fill(cmp.Or(step.Get("with", input.Key), input.Get("default")).Value())
		}
		return document.Get("runs", "steps")
	}
	return j.document.Get("commands", append(step.Keys(), step.Value())[0], "steps")
}

// action returns the command that a well-known action stands for.
func action(step *tree.Node) string {
	uses, with := step.Get("uses").Value(), step.Get("with")
	switch {
	case strings.Contains(uses, "/compose-action@"):
		words := []string{"docker compose", with.Get("compose-flags").Value()}
		for file := range strings.FieldsSeq(with.Get("compose-file").Value()) {
			words = append(words, "-f", file)
		}
		return strings.Join(slices.Concat(words, []string{"up -d"}, strings.Fields(with.Get("services").Value())), " ") + "\n"
	case strings.HasPrefix(uses, "cypress-io/github-action@") && with.Get("command") == nil:
		return "npx cypress run\n"
	}
	return ""
}
