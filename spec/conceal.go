package spec

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
)

// minConcealed is the length of the shortest secret that is looked for in other texts. Shorter ones turn up by chance.
const minConcealed = 6

// concealSecrets puts its symbol wherever a secret's value has reached the Compose project by another
// way, as inside a DATABASE_URL or through an env file. Otherwise the plan would show it, and be stored with it.
func (d *draft) concealSecrets() {
	var secrets [][2]string
	for _, secret := range d.profile.Secrets {
		symbol := SecretSymbol(secret.Name)
		if value := d.spec.secretValue(secret); len(value) >= minConcealed {
			secrets = append(secrets, [2]string{value, symbol})
		}
		secrets = append(secrets, [2]string{symbol, symbol}) // so that nothing is found inside one
	}
	slices.SortStableFunc(secrets, func(a, b [2]string) int { return cmp.Compare(len(b[0]), len(a[0])) })
	var pairs []string
	for _, secret := range secrets {
		pairs = append(pairs, secret[:]...)
	}
	c, compose := concealer{strings.NewReplacer(pairs...)}, d.profile.Provision.Compose
	for i, variable := range compose.Variables {
		compose.Variables[i].Value = c.Replace(variable.Value)
	}
	for _, service := range compose.Project.Services {
		c.container(service.ContainerSpec)
		for _, job := range service.PreStart {
			c.container(job.ContainerSpec)
		}
		for _, hook := range slices.Concat(service.PostStart, service.PreStop) {
			c.arguments(hook.Command)
			c.variables(hook.Environment)
		}
		if service.Build != nil {
			c.variables(service.Build.Args)
		}
		if service.HealthCheck != nil {
			c.arguments(service.HealthCheck.Test)
		}
	}
}

// secretValue returns "" for a secret that cannot be read. The engine reports that when it needs the value.
func (s *Spec) secretValue(secret Secret) string {
	if secret.File != "" {
		path := filepath.FromSlash(secret.File)
		if !filepath.IsAbs(path) {
			path = filepath.Join(string(s.root), path)
		}
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() { // A pipe can be read only once.
			return ""
		}
		content, _ := os.ReadFile(path)
		return strings.TrimRight(string(content), "\r\n")
	}
	for _, variable := range slices.Backward(s.options.Environ) {
		if value, ok := strings.CutPrefix(variable, secret.Env+"="); ok {
			return value
		}
	}
	return ""
}

type concealer struct{ *strings.Replacer }

func (c concealer) container(container types.ContainerSpec) {
	c.variables(container.Environment)
	c.arguments(container.Command)
	c.arguments(container.Entrypoint)
	for name, value := range container.Labels {
		container.Labels[name] = c.Replace(value)
	}
}

func (c concealer) variables(variables types.MappingWithEquals) {
	for name, value := range variables {
		if value != nil {
			variables[name] = new(c.Replace(*value))
		}
	}
}

// arguments leaves the program's name alone: a password may well be "postgres".
func (c concealer) arguments(command []string) {
	for i := 1; i < len(command); i++ {
		command[i] = c.Replace(command[i])
	}
}
