package engine

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/mask"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/spec"
)

// hostEnv is the whole environment of a step or process on the host.
func (s *sandbox) hostEnv(own []string, values symbols) []string {
	var tools []string
	if s.stack.Engine != nil && !s.plan.Limits.Isolates() {
		tools = slices.Concat(s.stack.Engine.Info().Env, values.expandAll(s.plan.ComposeEnv))
	}
	if s.plan.Limits.LimitsWrites() {
		tools = []string{"TMPDIR=/tmp", "TMP=/tmp", "TEMP=/tmp"} // the one that is writable
	}
	return mergeEnv(s.stack.Host.Info().Env, tools, s.stepEnv(own, values))
}

// stepEnv is what a step gets wherever it runs. Later sources win.
func (s *sandbox) stepEnv(own []string, values symbols) []string {
	var given []string
	for _, secret := range s.plan.Secrets {
		if value, ok := s.secrets[secret.Name]; ok && !secret.Private {
			given = append(given, secret.Name+"="+value)
		}
	}
	given = append(given, "CUEBOX_SANDBOX_ID="+s.id, "CUEBOX_WORKSPACE="+values[plan.WorkspaceDir])
	for _, address := range s.plan.Addresses {
		if value, ok := values["${"+address.Variable+"}"]; ok {
			given = append(given, address.Variable+"="+value)
		}
	}
	return mergeEnv(s.passedEnv(), values.expandAll(s.plan.Env), given, values.expandAll(own))
}

// passedEnv returns the caller's variables that pass_env names. PATH and HOME
// belong to the place where a step runs, which supplies its own.
func (s *sandbox) passedEnv() []string { return s.passedTo(s.plan) }

func (e *Engine) passedTo(p *plan.Plan) []string {
	var passed []string
	for _, variable := range e.config.Environ {
		name := envKey(variable)
		matches := func(pattern string) bool {
			matched, _ := path.Match(envKey(pattern), name)
			return matched
		}
		if name != "" && name != "PATH" && name != "HOME" && slices.ContainsFunc(p.PassEnv, matches) {
			passed = append(passed, variable)
		}
	}
	return passed
}

func (values symbols) expandAll(texts []string) []string {
	expanded := make([]string, len(texts))
	for i, text := range texts {
		expanded[i] = values.expand(text)
	}
	return expanded
}

// mergeEnv joins lists of NAME=value; of each name the last stays.
func mergeEnv(lists ...[]string) []string {
	var merged []string
	index := map[string]int{}
	for _, variable := range slices.Concat(lists...) {
		name, _, _ := strings.Cut(variable, "=")
		if i, seen := index[name]; seen {
			merged[i] = variable
		} else {
			index[name] = len(merged)
			merged = append(merged, variable)
		}
	}
	return merged
}

// envKey returns the name of one of the caller's variables, in the form that this system compares.
func envKey(variable string) string {
	name, _, _ := strings.Cut(variable, "=")
	if runtime.GOOS == "windows" {
		return strings.ToUpper(name)
	}
	return name
}

func (e *Engine) callerVariable(name string) string {
	value, _ := e.secret(plan.Secret{Env: name}, "")
	return value
}

// CheckSecrets names every secret of a plan that cannot be read, as [Engine.Run] would.
func (e *Engine) CheckSecrets(p *plan.Plan) error {
	return e.newSandbox("", p, Options{}).readSecrets()
}

// readSecrets reads those that it can, and names all that it cannot.
func (s *sandbox) readSecrets() error {
	var problems spec.Problems
	s.secrets, problems = s.secretsOf(s.plan)
	// A private one may be any variable that a Compose config is made from, "1" included.
	var hidden []string
	for _, secret := range s.plan.Secrets {
		if !secret.Private {
			hidden = append(hidden, s.secrets[secret.Name])
		}
	}
	s.mask = mask.New(hidden)
	if len(problems) > 0 {
		return problems
	}
	return nil
}

func (e *Engine) secretsOf(p *plan.Plan) (map[string]string, spec.Problems) {
	values := map[string]string{}
	var problems spec.Problems
	for _, secret := range p.Secrets {
		if value, err := e.secret(secret, p.Dir); err != nil {
			problems = append(problems, spec.Problem{Field: "secrets." + secret.Name, Message: err.Error()})
		} else {
			values[secret.Name] = value
		}
	}
	return values, problems
}

func (e *Engine) secret(secret plan.Secret, root string) (string, error) {
	if secret.Value != nil {
		return *secret.Value, nil
	}
	if secret.File == "" {
		for _, variable := range slices.Backward(e.config.Environ) {
			if _, value, _ := strings.Cut(variable, "="); envKey(variable) == envKey(secret.Env) {
				return value, nil
			}
		}
		return "", fmt.Errorf("the variable %s is not set; export it before the run", secret.Env)
	}
	file := filepath.FromSlash(secret.File)
	if !filepath.IsAbs(file) {
		file = filepath.Join(root, file)
	}
	content, err := os.ReadFile(file)
	// An editor or `echo` ends the file with a newline that is no part of the secret.
	return strings.TrimRight(string(content), "\r\n"), err
}
