package spec

import (
	"cmp"
	"context"
	"slices"

	"github.com/cuebox/cuebox/spec/internal/compose"
	"github.com/cuebox/cuebox/spec/internal/source"
)

// loadCompose completes the profile's Compose. Its Project stays nil if it cannot be loaded.
func (d *draft) loadCompose(ctx context.Context) {
	written, c := d.tree.Get("provision", "compose"), d.profile.Provision.Compose
	if c == nil || slices.ContainsFunc([]string{"files", "env_files", "profiles", "services"}, func(key string) bool { return written.Get(key).HoldsInvalid() }) {
		return
	}
	request := compose.Request{
		Pos: cmp.Or(written.Pos, d.tree.Get("extends").Position(), d.tree.Pos), Field: d.field + ".provision.compose",
		Files: written.Get("files").Items(), EnvFiles: written.Get("env_files").Items(), Overlay: written.Get("services"),
		Discover: written.Get("files") == nil && (written.Get("services") == nil || d.lineage.builtin == composeBuiltin),
		Profiles: written.Get("profiles").Items(), Enable: d.namedServices(),
		Env: d.profile.Env, Secrets: map[string]string{}, Name: ProjectSymbol,
	}
	for _, secret := range d.profile.Secrets {
		request.Secrets[secret.Name] = SecretSymbol(secret.Name)
	}
	loaded, err := d.spec.compose.Load(ctx, request)
	if err != nil {
		source.Add(&d.problems, request.Pos, request.Field, err)
		return
	}
	c.Project, c.Positions, c.Profiles = loaded.Project, loaded.Positions, loaded.Profiles
	c.Files, c.EnvFiles, c.OnDemand = loaded.Files, loaded.EnvFiles, loaded.OnDemand
	for _, variable := range loaded.Variables {
		c.Variables = append(c.Variables, Variable(variable))
	}
	d.concealSecrets(loaded.Outside)
	d.disabled = loaded.Disabled
	d.profile.Files = append(d.profile.Files, loaded.Read...)
	d.profile.Warnings = append(d.profile.Warnings, loaded.Warnings...)
}

// namedServices returns the names that, if they are services, enable their Compose profiles.
func (d *draft) namedServices() []string {
	names := slices.Clone(d.profile.Provision.Compose.Up)
	for _, e := range slices.Concat(d.steps(), d.processes()) {
		for _, name := range slices.Concat(e.Get("service").Strings(), e.Get("needs").Strings()) {
			names = append(names, name.Text)
		}
	}
	return names
}
