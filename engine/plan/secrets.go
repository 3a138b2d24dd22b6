package plan

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// grant is a Compose secret or config as one service gets it.
type grant struct {
	// section is "secrets" or "configs"; folder is where a relative target lies.
	section, folder string
	types.FileReferenceConfig
	object types.FileObjectConfig
}

func (p *planner) addSecretsAndConfigs(n *node, s *service, c types.ContainerSpec, create *Create) {
	project := p.stack.project
	for _, secret := range c.Secrets {
		p.addGrant(n, s, create, grant{"secrets", "/run/secrets", types.FileReferenceConfig(secret), types.FileObjectConfig(project.Secrets[secret.Source])})
	}
	for _, config := range c.Configs {
		p.addGrant(n, s, create, grant{"configs", "/", types.FileReferenceConfig(config), types.FileObjectConfig(project.Configs[config.Source])})
	}
}

func (p *planner) addGrant(n *node, s *service, create *Create, g grant) {
	at := p.serviceKey(s, g.section)
	p.reviewKeys(g.section, g.Source, g.object)
	target := cmp.Or(g.Target, g.Source)
	if !path.IsAbs(target) {
		target = path.Join(g.folder, target)
	}
	if g.object.File != "" {
		source := p.hostPath(n, at, g.object.File, false)
		create.Container.Mounts = append(create.Container.Mounts, runners.Mount{
			Type: runners.MountBind, Source: source, Target: target, ReadOnly: true, Relabel: p.relabels(source),
		})
		if g.UID != "" || g.GID != "" || g.Mode != nil {
			p.note(NoBearing, at, "%s is a mounted file, which keeps its own uid, gid and mode", g.Source)
		}
		return
	}
	file := File{Target: target, Content: g.object.Content, Mode: 0o444, UID: p.numericID(at, g.UID), GID: p.numericID(at, g.GID)}
	if g.Mode != nil {
		file.Mode = uint32(*g.Mode)
	}
	if g.object.Environment != "" {
		file.Content = p.variableContent(p.stack.at(g.section, g.Source, "environment"), g.object.Environment)
	}
	if create.Container.Isolation.ReadOnlyRoot {
		p.refuse(at, g.Source+" has to be copied into the container, which is read_only", "give it a file, which is mounted instead")
	}
	create.Files = append(create.Files, file)
}

func (p *planner) buildSecrets(n *node, s *service) []runners.BuildSecret {
	var secrets []runners.BuildSecret
	at := p.serviceKey(s, "build.secrets")
	for _, granted := range s.Build.Secrets {
		object := types.FileObjectConfig(p.stack.project.Secrets[granted.Source])
		p.reviewKeys("secrets", granted.Source, object)
		secret := runners.BuildSecret{ID: cmp.Or(granted.Target, granted.Source)}
		if object.File != "" {
			secret.File = p.readPath(n, at, object.File)
		} else if object.Environment != "" {
			secret.Value = p.variableContent(p.stack.at("secrets", granted.Source, "environment"), object.Environment)
		}
		if granted.UID != "" || granted.GID != "" || granted.Mode != nil {
			p.note(NoBearing, at, "the Dockerfile's --mount sets the uid, gid and mode of %s", granted.Source)
		}
		secrets = append(secrets, secret)
	}
	return secrets
}

func (p *planner) numericID(at place, written string) int {
	id, err := strconv.ParseUint(cmp.Or(written, "0"), 10, 31)
	if err != nil {
		p.refuse(at, fmt.Sprintf("%q is not a numeric uid or gid", written), "write the number")
	}
	return int(id)
}

// variableContent stands for the value of a variable, which stays out of the plan unless the profile spells it out.
func (p *planner) variableContent(at place, variable string) string {
	if value, ok := p.profile.Env[variable]; ok {
		return value
	}
	if slices.ContainsFunc(p.profile.Secrets, func(s spec.Secret) bool { return s.Name == variable }) {
		return spec.SecretSymbol(variable)
	}
	if _, set := privateValue(p.profile, variable); !set {
		p.refuse(at, "the variable "+variable+" is not set", "set it, or declare it under the profile's secrets")
	}
	if secret := (Secret{Name: variable, Env: variable, Private: true}); !slices.Contains(p.plan.Secrets, secret) {
		p.plan.Secrets = append(p.plan.Secrets, secret)
	}
	return spec.SecretSymbol(variable)
}

// privateValue returns the value of a private [Secret], given its Env. It may come
// from an env file, so the profile knows it where the caller's environment does not.
func privateValue(profile *spec.Profile, variable string) (value string, ok bool) {
	project := valueOf(valueOf(profile.Provision.Compose).Project)
	if value, ok := project.Environment[variable]; ok {
		return value, true
	}
	// The variables of an included project show only in what the loader has filled in.
	for _, name := range sortedKeys(project.Secrets) {
		if secret := project.Secrets[name]; secret.Environment == variable && secret.Content != "" {
			return secret.Content, true
		}
	}
	for _, name := range sortedKeys(project.Configs) {
		if config := project.Configs[name]; config.Environment == variable && config.Content != "" {
			return config.Content, true
		}
	}
	return "", false
}
