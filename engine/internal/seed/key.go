package seed

import (
	"cmp"
	"context"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/dockerfile"
	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/engine/internal/redo"
	"github.com/cuebox/cuebox/engine/internal/rules"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/snapshot"
	"github.com/cuebox/cuebox/engine/internal/symbol"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// format is an input, so that a change in how seeds are keyed or stored makes a miss of the old ones.
const format = "1"

// inputs maps each thing that a seed is made from, as a message names it, to its digest.
type inputs map[string]string

func digestOf(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text)))[:32] }

func (in inputs) digest() string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(in)) {
		fmt.Fprintf(&text, "%q %s\n", name, in[name])
	}
	return digestOf(text.String())
}

// changesSince describes how the inputs differ from earlier ones.
func (in inputs) changesSince(earlier inputs) string {
	var changes []string
	for name, digest := range in {
		if was, ok := earlier[name]; !ok {
			changes = append(changes, name+" is new")
		} else if was != digest {
			changes = append(changes, name+" changed")
		}
	}
	for name := range earlier {
		if _, ok := in[name]; !ok {
			changes = append(changes, name+" is gone")
		}
	}
	slices.Sort(changes)
	const shown = 3
	if len(changes) > shown+1 {
		changes = append(changes[:shown], fmt.Sprintf("and %d more", len(changes)-shown))
	}
	return strings.Join(changes, ", ")
}

// key is all that a seed is made from.
type key struct {
	inputs inputs
	// secrets are kept apart, since a short one could be guessed back from its digest. They are never stored.
	secrets inputs
	// unmatched holds the sources that match no file.
	unmatched []string
}

// seal returns what is stored of a key.
func (k key) seal(services []string) *snapshot.Seed {
	sealed := &snapshot.Seed{Services: services, Key: k.inputs.digest()}
	if len(k.secrets) > 0 {
		sealed.Salt = rand.Text()
		sealed.Secrets = k.slowHash(sealed.Salt)
	}
	return sealed
}

func (k key) slowHash(salt string) string {
	if len(k.secrets) == 0 {
		return ""
	}
	hash, _ := pbkdf2.Key(sha256.New, k.secrets.digest(), []byte(salt), 100_000, 16) // it fails only for a length out of range
	return fmt.Sprintf("%x", hash)
}

// keyMaker works out the key of a plan's seed.
type keyMaker struct {
	env     *session.Env
	plan    *index.Plan
	secrets session.Secrets
	files   tree
	images  runners.ImageSource
	// pulls is unset if no image may be fetched.
	pulls bool
}

func (m keyMaker) key(ctx context.Context) (key, error) {
	seed, makers := m.plan.Seed(), Makers(m.plan)
	k := key{secrets: inputs{}, inputs: inputs{
		"the format of seeds": format, "the architecture": runtime.GOARCH,
		"provision.seeded": digestOf(fmt.Sprintf("%q %q %q", seed.Services, seed.By, seed.Sources)),
	}}
	if hosts := rules.Hosts(m.plan.Limits); hosts != nil { // what was fetched under one list may be refused under another
		k.inputs["constraints.allowed_hosts"] = digestOf(fmt.Sprintf("%q %t %q", hosts.Allowed, hosts.Audit, hosts.Ceilings))
	}
	m.addDefinitions(k, makers)
	if err := m.addFiles(ctx, &k, makers); err != nil {
		return key{}, err
	}
	// With sources, an application's image does not count: it changes with every commit.
	counted := makers
	if len(seed.Sources) > 0 {
		counted = before(m.plan, func(op plan.Operation) bool {
			return op.Create != nil && slices.Contains(seed.Services, op.Create.Service)
		})
	}
	for _, op := range makers {
		var err error
		if op.Pull != nil {
			_, err = m.addImage(ctx, k, cmp.Or(op.Pull.Unpinned, op.Pull.Image), runners.ImageRequest{Ref: op.Pull.Image, Platform: op.Pull.Platform, Policy: "never"})
		} else if op.Build != nil && index.Contains(counted, op.ID) {
			err = m.addBuild(ctx, k, op)
		}
		if err != nil {
			return key{}, err
		}
	}
	return k, nil
}

func (m keyMaker) addDefinitions(k key, makers []plan.Operation) {
	var (
		order    []string
		commands bool
		all      strings.Builder
	)
	for _, op := range makers {
		name, text := definition(op)
		if name != "" {
			k.inputs[name] = digestOf(k.inputs[name] + text)
			all.WriteString(text)
		}
		if op.Step != nil || op.Process != nil {
			order, commands = append(order, op.ID), true
		}
	}
	if commands {
		k.inputs["the order of the steps"] = digestOf(strings.Join(order, " "))
		for _, variable := range slices.Concat(m.env.Caller.Passed(m.plan.PassEnv), m.plan.Env) {
			name, _, _ := strings.Cut(variable, "=")
			k.inputs["the variable "+name] = digestOf(m.secrets.Mask.String(variable))
		}
	}
	for _, secret := range m.plan.Secrets {
		if commands && !secret.Private || strings.Contains(all.String(), spec.SecretSymbol(secret.Name)) {
			k.secrets[secret.Name] = digestOf(m.secrets.Value(secret.Name))
		}
	}
}

// definition returns what an operation does to the data, without what follows from the host or from the rest of the plan.
func definition(op plan.Operation) (name, text string) {
	own := plan.Operation{Build: op.Build, Volume: op.Volume, Create: op.Create, Start: op.Start}
	switch {
	case op.Create != nil || op.Start != nil:
		name = "the service " + op.Name
	case op.Build != nil:
		name = "the build of " + op.Name
		own.Build = new(*op.Build)
		own.Build.CacheFrom, own.Build.CacheTo = nil, nil
	case op.Volume != nil:
		name = "the volume " + op.Name
	case op.Process != nil:
		name, own.Process = "the process "+op.Name, &plan.Process{Command: asWritten(op.Process.Command)}
	case op.Step != nil:
		name, own.Step = "the step "+op.Name, &plan.Step{Command: asWritten(op.Step.Command), Container: op.Step.Container, OneOff: op.Step.OneOff}
	}
	encoded, _ := json.Marshal(own) // the whole plan has been encoded before
	return name, string(encoded)
}

// asWritten leaves out the arguments, which follow from the text and the host's shell.
func asWritten(command plan.Command) plan.Command {
	command.Args = nil
	return command
}

func (m keyMaker) addImage(ctx context.Context, k key, name string, request runners.ImageRequest) (runners.Image, error) {
	if !m.pulls {
		request.Policy = "never"
	}
	image, err := m.images.Image(ctx, request)
	if errors.Is(err, runners.ErrNotFound) {
		return image, fmt.Errorf("the engine does not have the image %s yet", name)
	}
	k.inputs["the image "+name] = digestOf(k.inputs["the image "+name] + image.ID + image.Platform)
	return image, err
}

// addBuild goes by what a build reads, and not by the image's id, which is known late and differs from one machine to the next.
func (m keyMaker) addBuild(ctx context.Context, k key, op plan.Operation) error {
	if op.Build.Context == "" {
		return fmt.Errorf("%s is built from a remote context, which may change", op.Name)
	}
	build := symbol.Expand(*op.Build, symbol.Values{plan.WorkspaceDir: m.files.dir, plan.SourceDir: m.plan.Dir})
	files, err := dockerfile.OpenBuild(build)
	if err != nil {
		return err
	} else if files.Fetches() {
		return fmt.Errorf("the build of %s adds a URL, which may change", op.Name)
	}
	for _, base := range files.Bases() {
		if strings.Contains(base, plan.Project) {
			continue // another of the plan's builds
		}
		request := runners.ImageRequest{Ref: m.plan.Pinned(base), Policy: "missing"}
		if build.Pull {
			request.Policy = "always"
		}
		image, err := m.addImage(ctx, k, base, request)
		if err != nil {
			return err
		} else if image.HasTriggers {
			files.ReadEverything()
		}
	}
	k.inputs["a file that "+op.Name+" is built from"], err = files.Digest()
	return err
}

// addFiles adds the sources and what configures the seeded services or, without sources, all that the makers can read.
func (m keyMaker) addFiles(ctx context.Context, k *key, makers []plan.Operation) error {
	seed := m.plan.Seed()
	wanted := selection{globs: seed.Sources}
	for _, secret := range m.plan.Secrets {
		if secret.File != "" {
			wanted.secrets = append(wanted.secrets, path.Clean(secret.File))
		}
	}
	// What comes before the lookup counts by what it has written.
	early := before(m.plan, func(op plan.Operation) bool { return op.ID == index.FindSeed })
	for _, op := range makers {
		if index.Contains(early, op.ID) {
			continue
		}
		onHost := op.Process != nil || op.Step != nil && op.Step.Container == "" && op.Step.OneOff == nil
		if onHost && len(seed.Sources) == 0 {
			wanted.paths = append(wanted.paths, m.files.root)
		}
		for _, create := range op.Creates() {
			isSeeded := op.Step == nil && slices.Contains(seed.Services, create.Service)
			for _, mount := range create.Container.Mounts {
				source, ok := m.sourceOf(mount)
				if !ok {
					continue
				}
				if strings.HasPrefix(mount.Target, "/run/secrets/") {
					wanted.secrets = append(wanted.secrets, source)
				} else if len(seed.Sources) > 0 && (!isSeeded || wanted.narrows(source) && !strings.HasPrefix(mount.Target, redo.FirstStartScripts)) {
					continue
				}
				wanted.paths = append(wanted.paths, source)
			}
		}
	}
	return m.files.add(ctx, k, wanted)
}

// sourceOf returns the file or folder that a mount shows, from the workspace or else absolute, if that can be an input.
func (m keyMaker) sourceOf(mount runners.Mount) (string, bool) {
	source := mount.Source
	if volume := m.plan.Volume(source); volume != nil {
		source = volume.Options["device"]
	}
	if rest, ok := strings.CutPrefix(source, plan.WorkspaceDir); ok {
		return path.Clean("./" + rest), true
	}
	if rest, ok := strings.CutPrefix(source, plan.SourceDir); ok {
		return outside + path.Clean("./"+rest), mount.ReadOnly
	}
	onThisMachine := index.Locator(m.plan.Runner) == runners.Locator{}
	return outside + source, mount.Type == runners.MountBind && mount.ReadOnly && onThisMachine && !isSystem(source)
}

// isSystem reports whether a path of the host shows the running system, and no files that a seed could be made from.
func isSystem(file string) bool {
	return file == "/" || pathutil.Within(file, "/proc", "/sys", "/dev", "/run", "/var/run")
}
