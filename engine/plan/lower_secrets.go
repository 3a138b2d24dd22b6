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

// secretLowerer lowers Compose's secrets and configs, and collects the private secrets that they read.
type secretLowerer struct {
	profile *spec.Profile
	stack   *stack
	paths   *pathLowerer
	found   *findings
	// values holds those of the private secrets, by name.
	values map[string]string
}

// all returns the profile's secrets and the private ones, sorted by name.
func (l *secretLowerer) all() (list []Secret) {
	for _, secret := range l.profile.Secrets {
		list = append(list, Secret{Name: secret.Name, Env: secret.Env, File: secret.File})
	}
	for name := range l.values {
		list = append(list, Secret{Name: name, Env: name, Private: true})
	}
	slices.SortFunc(list, func(a, b Secret) int { return cmp.Compare(a.Name, b.Name) })
	return list
}

func (l *secretLowerer) addGrant(n *node, s *service, create *Create, g grant) {
	at := s.at(g.section)
	l.stack.reviewKeys(g.section, g.Source, g.object)
	target := cmp.Or(g.Target, g.Source)
	if !path.IsAbs(target) {
		target = path.Join(g.folder, target)
	}
	if g.object.File != "" {
		source := l.paths.mounted(n, at, g.object.File, false)
		create.Container.Mounts = append(create.Container.Mounts, runners.Mount{
			Type: runners.MountBind, Source: source, Target: target, ReadOnly: true, Relabel: l.paths.relabels(source),
		})
		if g.UID != "" || g.GID != "" || g.Mode != nil {
			l.found.note(NoBearing, at, "%s is a mounted file, which keeps its own uid, gid and mode", g.Source)
		}
		return
	}
	file := File{Target: target, Content: g.object.Content, Mode: 0o444, UID: l.numericID(at, g.UID), GID: l.numericID(at, g.GID)}
	if g.Mode != nil {
		file.Mode = uint32(*g.Mode)
	}
	if g.object.Environment != "" {
		file.Content = l.variableContent(l.stack.positions.at(g.section, g.Source, "environment"), g.object.Environment)
	}
	if create.Container.Isolation.ReadOnlyRoot {
		l.found.refuse(at, g.Source+" has to be copied into the container, which is read_only", "give it a file, which is mounted instead")
	}
	create.Files = append(create.Files, file)
}

func (l *secretLowerer) forBuild(n *node, s *service) []runners.BuildSecret {
	var secrets []runners.BuildSecret
	at := s.at("build.secrets")
	for _, granted := range s.Build.Secrets {
		object := types.FileObjectConfig(l.stack.project.Secrets[granted.Source])
		l.stack.reviewKeys("secrets", granted.Source, object)
		secret := runners.BuildSecret{ID: cmp.Or(granted.Target, granted.Source)}
		if object.File != "" {
			secret.File = l.paths.read(n, at, object.File)
		} else if object.Environment != "" {
			secret.Value = l.variableContent(l.stack.positions.at("secrets", granted.Source, "environment"), object.Environment)
		}
		if granted.UID != "" || granted.GID != "" || granted.Mode != nil {
			l.found.note(NoBearing, at, "the Dockerfile's --mount sets the uid, gid and mode of %s", granted.Source)
		}
		secrets = append(secrets, secret)
	}
	return secrets
}

func (l *secretLowerer) numericID(at place, written string) int {
	id, err := strconv.ParseUint(cmp.Or(written, "0"), 10, 31)
	if err != nil {
		l.found.refuse(at, fmt.Sprintf("%q is not a numeric uid or gid", written), "write the number")
	}
	return int(id)
}

// variableContent stands for the value of a variable, which stays out of the plan unless the profile spells it out.
func (l *secretLowerer) variableContent(at place, variable string) string {
	if value, ok := l.profile.Env[variable]; ok {
		return value
	}
	if slices.ContainsFunc(l.profile.Secrets, func(s spec.Secret) bool { return s.Name == variable }) {
		return spec.SecretSymbol(variable)
	}
	value, set := privateValue(l.stack.project, variable)
	if !set {
		l.found.refuse(at, "the variable "+variable+" is not set", "set it, or declare it under the profile's secrets")
	}
	l.values[variable] = value
	return spec.SecretSymbol(variable)
}

// privateValue returns the value of a private [Secret], given its Env. It may come
// from an env file, so the profile knows it where the caller's environment does not.
func privateValue(project *types.Project, variable string) (value string, ok bool) {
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
