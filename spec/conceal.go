package spec

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
)

// minDistinct is the length from which a secret is unlikely to turn up in a text by chance.
const minDistinct = 6

// concealSecrets puts its symbol wherever a secret's value has reached the Compose project by another
// way, as inside a DATABASE_URL or through an env file. Otherwise the plan would show it, and be stored with it.
// A short secret is sought only if one of the values from outside the Compose files holds it.
func (d *draft) concealSecrets(outside []string) {
	var secrets [][2]string
	for _, secret := range d.profile.Secrets {
		value := d.spec.secretValue(secret)
		carried := slices.ContainsFunc(outside, func(text string) bool { return strings.Contains(text, value) })
		if strings.TrimSpace(value) != "" && (carried || len(value) >= minDistinct) {
			secrets = append(secrets, [2]string{value, SecretSymbol(secret.Name)})
		}
	}
	if len(secrets) == 0 {
		return
	}
	slices.SortStableFunc(secrets, func(a, b [2]string) int { return cmp.Compare(len(b[0]), len(a[0])) })
	var pairs []string
	for _, secret := range secrets {
		pairs = append(pairs, secret[:]...)
	}
	c, compose := concealer{strings.NewReplacer(pairs...)}, d.profile.Provision.Compose
	for i, variable := range compose.Variables {
		compose.Variables[i].Value = c.text(variable.Value)
	}
	c.project(compose.Project)
}

// secretValue returns "" for a secret that cannot be read. The engine reports that when it needs the value.
func (s *Spec) secretValue(secret Secret) string {
	if secret.File == "" {
		return lookUp(s.options.Environ, secret.Env)
	}
	value, _ := ReadSecretFile(string(s.root), secret.File)
	return value
}

// concealer changes the free text of a project. Names, paths and numbers stay, since planning reads them.
type concealer struct{ secrets *strings.Replacer }

var symbols = regexp.MustCompile(`\$\{CUEBOX_\w+\}|` + ProjectSymbol)

// text looks only between symbols: a password may well be "cuebox".
func (c concealer) text(text string) string {
	var out strings.Builder
	done := 0
	for _, symbol := range symbols.FindAllStringIndex(text, -1) {
		out.WriteString(c.secrets.Replace(text[done:symbol[0]]) + text[symbol[0]:symbol[1]])
		done = symbol[1]
	}
	return out.String() + c.secrets.Replace(text[done:])
}

func (c concealer) project(project *types.Project) {
	for _, service := range project.Services {
		c.service(service)
	}
	for _, network := range project.Networks {
		c.values(network.Labels)
	}
	for _, volume := range project.Volumes {
		c.values(volume.Labels)
		if options, ok := volume.DriverOpts["o"]; ok && !strings.Contains(options, "bind") {
			volume.DriverOpts["o"] = c.text(options) // those of a network share
		}
	}
	for name, config := range project.Configs {
		if config.Environment == "" { // else the plan has a symbol for all of it
			config.Content = c.text(config.Content)
			project.Configs[name] = config
		}
	}
}

func (c concealer) service(service types.ServiceConfig) {
	c.container(service.ContainerSpec)
	for _, job := range service.PreStart {
		c.container(job.ContainerSpec)
	}
	hooks := slices.Concat(service.PostStart, service.PreStop)
	if service.Develop != nil {
		for _, rule := range service.Develop.Watch {
			hooks = append(hooks, rule.Exec)
		}
	}
	for _, hook := range hooks {
		c.arguments(hook.Command)
		c.variables(hook.Environment)
	}
	if build := service.Build; build != nil {
		c.variables(build.Args)
		c.values(build.Labels)
		if scheme, rest, remote := strings.Cut(build.Context, "://"); remote {
			build.Context = scheme + "://" + c.text(rest)
		}
	}
	if service.HealthCheck != nil {
		c.arguments(service.HealthCheck.Test)
	}
}

func (c concealer) container(container types.ContainerSpec) {
	c.variables(container.Environment)
	c.arguments(container.Command)
	c.arguments(container.Entrypoint)
	c.values(container.Labels)
}

func (c concealer) values(values map[string]string) {
	for name, value := range values {
		values[name] = c.text(value)
	}
}

func (c concealer) variables(variables types.MappingWithEquals) {
	for name, value := range variables {
		if value != nil {
			variables[name] = new(c.text(*value))
		}
	}
}

// arguments leaves the program's name alone: a password may well be "postgres".
func (c concealer) arguments(command []string) {
	for i := 1; i < len(command); i++ {
		command[i] = c.text(command[i])
	}
}
