// Package policy holds profiles, and sandboxes that exist already, to an operator's policy.
package policy

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/engine/internal/workspace/git"
	"github.com/cuebox/cuebox/spec"
)

// Policy is an operator's ceiling: constraints that no spec can widen.
type Policy struct {
	*spec.Policy
	environ []string
}

// Load reads a policy, for a caller with that environment. Mistakes are [spec.Problems].
func Load(ctx context.Context, file string, environ []string) (*Policy, error) {
	policy, err := spec.LoadPolicy(ctx, file, environ)
	if err != nil {
		return nil, err
	}
	return &Policy{policy, environ}, nil
}

// ceiling holds constraints to a policy.
type ceiling struct {
	*Policy
	asked *spec.Constraints
	// profile is the path of the profile, and pos its place.
	profile  string
	pos      spec.Position
	problems spec.Problems
}

// Bound returns a copy of profile that has the policy's constraints wherever it sets none of its
// own. For all that it asks beyond them there is one of the [spec.Problems], which names both places.
func (p *Policy) Bound(profile *spec.Profile) (*spec.Profile, error) {
	bounded := *profile
	bounded.Constraints.Written = map[string]spec.Position{}
	maps.Copy(bounded.Constraints.Written, profile.Constraints.Written)
	c := ceiling{Policy: p, asked: &bounded.Constraints, profile: "profiles." + profile.Name + ".", pos: profile.Pos}
	c.boundConstraints()
	c.boundVariables(profile)
	c.boundSecrets(profile)
	if profile.Workspace.Strategy == "none" && p.Constraints.LimitsWrites() {
		written := p.Constraints.Written
		at := cmp.Or(written["allowed_write_paths"], written["allowed_read_paths"], written["read_only_root"])
		c.exceed(c.pos, "workspace.strategy", "writing to the checkout itself", at, "writes only to a copy of it")
	}
	if top := filepath.Join(profile.Root, profile.Workspace.Root); profile.Workspace.Root != "" && p.Constraints.AllowedReadPaths != nil {
		if repo, ok := git.Find(profile.Root); !reallyWithin(top, p.Constraints.AllowedReadPaths) && (!ok || !reallyWithin(top, []string{repo.Dir})) {
			c.exceed(c.pos, "workspace.root", "reading "+top+", beyond the project's git repository", p.Constraints.Written["allowed_read_paths"], "only the listed paths")
		}
	}
	return &bounded, c.problems.Err()
}

// Admit is [Policy.Bound] for a sandbox that exists already. The lists of commands and max_output
// can still be tightened; a sandbox that was made with any other limit wider is refused.
func (p *Policy) Admit(sandbox string, made spec.Limits) (spec.Limits, error) {
	asked := spec.Constraints{Limits: made, Written: map[string]spec.Position{}}
	c := ceiling{Policy: p, asked: &asked}
	c.boundConstraints()
	var problems spec.Problems
	refuse := func(field string, wider bool) {
		if wider {
			problems = append(problems, spec.Problem{
				Pos: cmp.Or(p.Constraints.Written[field], p.Constraints.Written["network"]), Field: "constraints." + field,
				Message: "sandbox " + sandbox + " was made with more than this policy allows", Fix: "make a new sandbox under the policy",
			})
		}
	}
	refuse("cpus", asked.CPUs != made.CPUs)
	refuse("memory", asked.Memory != made.Memory)
	refuse("pids", asked.Pids != made.Pids)
	refuse("max_file_size", asked.MaxFileSize != made.MaxFileSize)
	refuse("read_only_root", asked.ReadOnlyRoot != made.ReadOnlyRoot)
	refuse("network", asked.Network != made.Network && asked.Offline())
	refuse("allowed_hosts", !p.admitsHosts(made))
	asked.AllowedHosts, asked.HostCeilings = made.AllowedHosts, made.HostCeilings
	refuse("allowed_read_paths", !sameList(asked.AllowedReadPaths, made.AllowedReadPaths))
	refuse("allowed_write_paths", !sameList(asked.AllowedWritePaths, made.AllowedWritePaths))
	refuse("execution_mode", asked.LeavesHost() && !made.LeavesHost() && !asked.ForceDocker)
	refuse("force_docker", asked.ForceDocker != made.ForceDocker)
	return asked.Limits, problems.Err()
}

// admitVariables refuses a sandbox that exists already if its commands would get variables or
// secrets that the policy does not allow. root is its repository.
func (p *Policy) admitVariables(sandbox string, passEnv []string, secrets []spec.Secret, root string) error {
	c := ceiling{Policy: p, pos: spec.Position{File: "sandbox " + sandbox}}
	profile := &spec.Profile{Root: root, PassEnv: passEnv, Secrets: secrets}
	c.boundVariables(profile)
	c.boundSecrets(profile)
	return c.problems.Err()
}

func sameList(a, b []string) bool { return (a == nil) == (b == nil) && slices.Equal(a, b) }

func (c *ceiling) boundConstraints() {
	asked, most := c.asked, c.Constraints
	lower(c, "timeout", &asked.Timeout, most.Timeout)
	lower(c, "ttl", &asked.TTL, most.TTL)
	lower(c, "max_ttl", &asked.MaxTTL, most.MaxTTL)
	asked.TTL = min(asked.TTL, asked.MaxTTL)
	lower(c, "cpus", &asked.CPUs, most.CPUs)
	lower(c, "memory", &asked.Memory, most.Memory)
	lower(c, "pids", &asked.Pids, most.Pids)
	lower(c, "max_output", &asked.MaxOutput, most.MaxOutput)
	lower(c, "max_file_size", &asked.MaxFileSize, most.MaxFileSize)
	tighten(c, "read_only_root", &asked.ReadOnlyRoot, most.ReadOnlyRoot, false, true)
	tighten(c, "force_docker", &asked.ForceDocker, most.ForceDocker, false, true)
	c.boundHosts()
	tighten(c, "network", &asked.Network, most.Network, "", "open", "services", "none")
	tighten(c, "execution_mode", &asked.ExecutionMode, most.ExecutionMode, "", "local_only", "prefer_docker")

	if most.AllowedReadPaths != nil {
		readable := slices.Concat(most.AllowedReadPaths, most.AllowedWritePaths)
		c.narrow("allowed_read_paths", &asked.AllowedReadPaths, most.AllowedReadPaths, func(file string) bool { return reallyWithin(file, readable) })
	}
	if most.LimitsWrites() {
		c.narrow("allowed_write_paths", &asked.AllowedWritePaths, most.AllowedWritePaths, func(file string) bool { return reallyWithin(file, most.AllowedWritePaths) })
	}
	if most.CommandAllowlist != nil {
		c.narrow("command_allowlist", &asked.CommandAllowlist, most.CommandAllowlist, func(name string) bool { return slices.Contains(most.CommandAllowlist, name) })
	}
	if len(most.CommandDenylist) > 0 {
		asked.CommandDenylist = slices.Compact(slices.Sorted(slices.Values(slices.Concat(asked.CommandDenylist, most.CommandDenylist))))
		asked.Written["command_denylist"] = cmp.Or(asked.Written["command_denylist"], most.Written["command_denylist"])
	}
}

// lower bounds a number, of which zero is the widest.
func lower[Number ~int64 | ~float64](c *ceiling, field string, asked *Number, most Number) {
	if _, set := c.Constraints.Written[field]; set && (*asked == 0 || *asked > most) {
		c.impose(field, fmt.Sprint(*asked), fmt.Sprint(most))
		*asked = most
	}
}

// tighten bounds a choice, whose options go from the widest to the tightest.
func tighten[Option comparable](c *ceiling, field string, asked *Option, most Option, options ...Option) {
	if slices.Index(options, *asked) < slices.Index(options, most) {
		c.impose(field, fmt.Sprint(*asked), fmt.Sprint(most))
		*asked = most
	}
}

// narrow bounds a list, of which nil is the widest.
func (c *ceiling) narrow(field string, asked *[]string, most []string, allows func(string) bool) {
	if *asked == nil {
		if *asked = most; most != nil {
			c.asked.Written[field] = c.Constraints.Written[field]
		}
	} else if beyond := slices.DeleteFunc(slices.Clone(*asked), allows); len(beyond) > 0 {
		c.impose(field, strings.Join(beyond, ", "), only(most))
		*asked = slices.DeleteFunc(slices.Clone(*asked), func(entry string) bool { return !allows(entry) })
	}
}

func only(list []string) string {
	if len(list) == 0 {
		return "none"
	}
	return "only " + strings.Join(list, ", ")
}

// impose lets the policy's value replace a default, and reports one that was written.
func (c *ceiling) impose(field, asked, most string) {
	written := c.Constraints.Written
	// Writes are limited by the other two as well, and hosts by the network.
	at := cmp.Or(written[field], written["allowed_read_paths"], written["read_only_root"])
	if field == "allowed_hosts" {
		at = cmp.Or(written[field], written["network"])
	}
	if pos, set := c.asked.Written[field]; set {
		c.exceed(pos, "constraints."+field, asked, at, most)
	} else {
		c.asked.Written[field] = at
	}
}

func (c *ceiling) exceed(pos spec.Position, field, asked string, policy spec.Position, most string) {
	c.problems = append(c.problems, spec.Problem{
		Pos: pos, Field: c.profile + field,
		Message: fmt.Sprintf("%s is more than the policy allows: %s allows %s", asked, policy, most),
		Fix:     "ask for less, or have the policy's owner widen it",
	})
}

// boundVariables covers what Compose reads as well, or a service would be a way around pass_env.
func (c *ceiling) boundVariables(profile *spec.Profile) {
	if c.PassEnv == nil {
		return
	}
	for _, pattern := range profile.PassEnv {
		if !covered(pattern, c.PassEnv) {
			c.exceed(c.pos, "pass_env", pattern, c.PassEnvPos, only(c.PassEnv))
		}
	}
	if compose := profile.Provision.Compose; compose != nil {
		allowed := slices.Concat(c.PassEnv, []string{"HOME", "USER", "PWD", "LANG", "TERM", "PATH", "COMPOSE_*"})
		for _, variable := range compose.Variables {
			if variable.Source == "caller" && !covered(variable.Name, allowed) {
				c.exceed(c.pos, "provision.compose", "reading the caller's "+variable.Name, c.PassEnvPos, only(c.PassEnv))
			}
		}
	}
}

// covered reports whether every name that asked matches is matched by one of the patterns.
func covered(asked string, patterns []string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		// Only a star stands for whatever another pattern may match.
		if strings.ContainsAny(pattern, `?[\`) && strings.ContainsAny(asked, `*?[\`) || strings.ContainsAny(asked, `[\`) {
			return pattern == asked || pattern == "*"
		}
		matched, _ := path.Match(pattern, asked)
		return matched
	})
}

// boundSecrets falls back on the other bounds where the policy says nothing of secrets,
// since a secret reads a variable or a file like any step.
func (c *ceiling) boundSecrets(profile *spec.Profile) {
	variables, variablesAt := c.PassEnv, c.PassEnvPos
	files, filesAt := slices.Concat(c.Constraints.AllowedReadPaths, c.Constraints.AllowedWritePaths), c.Constraints.Written["allowed_read_paths"]
	if c.Secrets != nil {
		variables, variablesAt, files, filesAt = c.Secrets.Env, c.Secrets.Pos, c.Secrets.Files, c.Secrets.Pos
	}
	for _, secret := range slices.Concat(profile.Secrets, c.composeSecrets(profile)) {
		file := filepath.FromSlash(secret.File)
		if !filepath.IsAbs(file) {
			file = filepath.Join(profile.Root, file)
		}
		switch field := "secrets." + secret.Name; {
		case secret.Env != "" && variablesAt.File != "" && !covered(secret.Env, variables):
			c.exceed(secret.Pos, field, "the variable "+secret.Env, variablesAt, only(variables))
		case secret.File != "" && filesAt.File != "" && !reallyWithin(file, slices.Concat(files, []string{profile.Root})):
			c.exceed(secret.Pos, field, "the file "+secret.File, filesAt, only(append(slices.Clip(files), "the repository")))
		}
	}
}

// composeSecrets returns the caller's variables that Compose secrets and configs are made from.
func (c *ceiling) composeSecrets(profile *spec.Profile) (secrets []spec.Secret) {
	compose := profile.Provision.Compose
	if compose == nil {
		return nil
	}
	add := func(section, name, variable string) {
		_, spelt := profile.Env[variable]
		declared := slices.ContainsFunc(profile.Secrets, func(secret spec.Secret) bool { return secret.Name == variable })
		callers := slices.ContainsFunc(c.environ, func(pair string) bool {
			value, named := strings.CutPrefix(pair, variable+"=")
			return named && value != ""
		})
		if variable != "" && !spelt && !declared && callers {
			secrets = append(secrets, spec.Secret{Name: name, Env: variable, Pos: cmp.Or(compose.Positions[section+"."+name], c.pos)})
		}
	}
	for name, secret := range compose.Project.Secrets {
		add("secrets", name, secret.Environment)
	}
	for name, config := range compose.Project.Configs {
		add("configs", name, config.Environment)
	}
	return secrets
}

func reallyWithin(file string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return pathutil.Within(pathutil.Real(file), pathutil.Real(folder)) })
}
