package engine

import (
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/plan"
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

func (e *Engine) callerVariable(name string) (value string, set bool) {
	for _, variable := range slices.Backward(e.config.Environ) {
		if _, value, _ := strings.Cut(variable, "="); envKey(variable) == envKey(name) {
			return value, true
		}
	}
	return "", false
}
