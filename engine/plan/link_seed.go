package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// seedLinker puts the two operations of provision.seeded into a graph that is otherwise complete.
type seedLinker struct {
	graph     *graph
	found     *findings
	positions positions
	seeded    spec.Seeded
	at        place
	// stores holds the creates of the seeded services, and volumes the names of what they mount.
	stores  []*node
	volumes []string
	// by holds the operations that do the seeding.
	by []*node
}

var (
	seedFound = reason{"it needs to know whether there is saved data", "take it out of provision.seeded"}
	seedSaved = reason{"it must not add to the data that is saved", "add it to provision.seeded.by"}
	seedMade  = reason{"its work is saved", "take it out of provision.seeded"}
)

// linkSeed does nothing for a profile without provision.seeded.
func (l *linker) linkSeed(d draft, profile *spec.Profile) {
	seeded := profile.Provision.Seeded
	if seeded == nil {
		return
	}
	s := &seedLinker{graph: &l.graph, found: &l.found, positions: d.positions, seeded: *seeded, at: profilePlace(profile, seeded.Pos, "provision.seeded")}
	s.gather()
	seed := &Seed{Services: slices.Sorted(slices.Values(seeded.Services)), By: slices.Compact(slices.Sorted(slices.Values(seeded.By))), Sources: seeded.Sources}
	save := s.graph.add(Operation{Stage: Provision, Kind: KindSeed, Name: "save", Seed: seed}, s.at)
	save.Cause = "stops " + listed(seed.Services) + " and saves the data, unless it was found"
	for _, name := range seed.Services {
		save.needs(seedMade, operationID(KindReady, name))
	}
	for _, n := range s.by {
		save.needs(seedMade, n.ID)
	}
	inputs := s.graph.before(save)
	s.warnOfLostData(inputs)
	seed.Skipped = s.skipped(d.shell)

	find := s.graph.add(Operation{Stage: Provision, Kind: KindSeed, Name: "find", Seed: seed}, s.at)
	find.Cause = "clones the saved data of " + listed(seed.Services) + ", if there is any"
	if len(seed.By) > 0 {
		find.Cause += "; " + listed(seed.By) + " will then not run"
	}
	s.order(find, save, inputs)
}

func (s *seedLinker) gather() {
	for _, n := range s.graph.nodes {
		switch {
		case n.Create != nil && slices.Contains(s.seeded.Services, n.Create.Service):
			s.stores = append(s.stores, n)
			for _, mount := range n.Create.Container.Mounts {
				if mount.Type == runners.MountVolume && mount.Source != "" {
					s.volumes = append(s.volumes, mount.Source)
				}
			}
		case n.Start != nil && slices.Contains(s.seeded.By, n.Start.Service):
			s.by = append(s.by, n)
		case (n.Step != nil || n.Process != nil) && slices.Contains(s.seeded.By, n.Name):
			s.by = append(s.by, n)
		case n.Ready != nil && slices.Contains(s.seeded.By, n.Name):
			s.by = append(s.by, n)
			s.makeJob(n)
		}
	}
}

// makeJob turns a service that is in seeded.by into a job, which is ready once it has exited.
func (s *seedLinker) makeJob(ready *node) {
	if ready.Ready.Probe != nil || ready.Ready.NeedsHealth {
		s.found.refuse(s.at, ready.Name+" is listed under by, which takes jobs and steps, but it is a long-running service", "if it fills its data when it starts, list it only under services")
		return
	}
	if !ready.Ready.Job {
		ready.Cause = "a job that seeds " + listed(s.seeded.Services)
	}
	ready.Ready = new(*ready.Ready)
	ready.Ready.Job, ready.Ready.Optional = true, false
}

// before returns all that n waits for, directly or not.
func (g *graph) before(n *node) map[*node]bool {
	found := map[*node]bool{}
	for queue := []*node{n}; len(queue) > 0; queue = queue[1:] {
		for _, e := range queue[0].edges {
			if other := g.byID[e.to]; other != nil && !found[other] {
				found[other], queue = true, append(queue, other)
			}
		}
	}
	return found
}

// waitsForAny returns a test of whether an operation waits for one of targets, directly or not.
func (g *graph) waitsForAny(targets []*node) func(*node) bool {
	var tests []func(*node) bool
	for _, target := range targets {
		tests = append(tests, g.waitsFor(target.ID))
	}
	return func(n *node) bool {
		return slices.ContainsFunc(tests, func(waits func(*node) bool) bool { return waits(n) })
	}
}

// skipped returns the seeding, and the containers and images that nothing else uses.
// Without sources an image is still built, since watch mode learns from the build which files count.
func (s *seedLinker) skipped(shell *node) (ids []string) {
	for _, n := range s.by {
		ids = append(ids, n.ID)
	}
	users := slices.Clone(s.graph.nodes)
	if shell != nil {
		users = append(users, shell)
	}
	for _, kind := range []Kind{KindCreate, KindBuild} {
		for _, n := range s.graph.nodes {
			if n.Kind != kind || slices.Contains(s.stores, n) || kind == KindBuild && len(s.seeded.Sources) == 0 {
				continue
			}
			if !slices.ContainsFunc(users, func(user *node) bool { return user.waitsOn(n) && !slices.Contains(ids, user.ID) }) {
				ids = append(ids, n.ID)
			}
		}
	}
	slices.Sort(ids)
	return ids
}

func (n *node) waitsOn(other *node) bool {
	return slices.ContainsFunc(n.edges, func(e edge) bool { return e.to == other.ID })
}

// order has all that the seed is made from come before find, and all that could add to it come after save.
func (s *seedLinker) order(find, save *node, inputs map[*node]bool) {
	var late []*node // what cannot come before find
	for _, n := range s.graph.nodes {
		if n.Create != nil || n.Build != nil || n.Process != nil || slices.Contains(s.by, n) {
			late = append(late, n)
		}
	}
	isLate, usesData := s.graph.waitsForAny(late), s.graph.waitsForAny(slices.Concat(s.stores, s.by))
	var first, afterFind, afterSave []*node
	for _, n := range s.graph.nodes {
		switch {
		case n.Stage != Provision || n == find || n == save:
		case slices.Contains(find.Seed.Skipped, n.ID), inputs[n] && (slices.Contains(s.stores, n) || s.mountsData(n)):
			afterFind = append(afterFind, n)
		case inputs[n] && (n.Step != nil || n.Pull != nil || n.Volume != nil) && !isLate(n):
			first = append(first, n)
		case !inputs[n] && (s.couldAdd(n) || n.Start != nil && usesData(n)):
			afterSave = append(afterSave, n)
		}
	}
	find.uses(workspaceID)
	for _, n := range first {
		find.uses(n.ID)
	}
	for _, n := range afterFind {
		n.needs(seedFound, find.ID)
	}
	for _, n := range afterSave {
		n.follows(seedSaved, save.ID)
	}
}

func (s *seedLinker) mountsData(n *node) bool {
	return slices.ContainsFunc(n.Creates(), func(create *Create) bool {
		return slices.ContainsFunc(create.Container.Mounts, func(m runners.Mount) bool { return slices.Contains(s.volumes, m.Source) })
	})
}

// couldAdd reports whether an operation could write to the seeded volumes or the workspace, or holds on to a seeded container.
func (s *seedLinker) couldAdd(n *node) bool {
	switch {
	case n.Step != nil || n.Process != nil || s.mountsData(n):
		return true
	case n.Create != nil:
		return slices.ContainsFunc(n.edges, func(e edge) bool { return strings.HasPrefix(e.to, string(KindCreate)+":") })
	case n.Start != nil:
		mounts := s.graph.byID[operationID(KindCreate, n.Name)].Create.Container.Mounts
		return slices.ContainsFunc(mounts, func(m runners.Mount) bool { return inWorkspace(m.Source) && !m.ReadOnly })
	}
	return false
}

// scratchFolders are where a tmpfs holds no data worth a warning.
var scratchFolders = []string{"/tmp", "/run", "/var/run", "/var/tmp", "/dev"}

func (s *seedLinker) warnOfLostData(inputs map[*node]bool) {
	for _, n := range s.stores {
		for _, mount := range n.Create.Container.Mounts {
			s.checkMount(n.Create.Service, mount)
		}
	}
	usesData := s.graph.waitsForAny(s.stores)
	for _, n := range s.graph.nodes {
		switch {
		case slices.Contains(s.by, n):
			s.warnOfOtherStores(n, usesData)
		case inputs[n] && (n.Step != nil || n.Ready != nil && n.Ready.Job) && usesData(n) && !slices.Contains(s.seeded.Services, n.Name):
			s.found.warn(n.at, n.Name+" runs before the data is saved, and again in each sandbox that starts from it", "add it to provision.seeded.by")
		}
	}
}

func (s *seedLinker) checkMount(service string, mount runners.Mount) {
	at, lost := s.positions.at("services", service, "volumes"), fmt.Sprintf("what %s has in %s cannot be saved", service, mount.Target)
	source := mount.Source
	if volume := s.volume(mount); volume != nil && !mount.ReadOnly {
		switch source = volume.Options["device"]; {
		case volume.External:
			s.found.refuse(at, lost+": the volume is external", "drop external: true, or take "+service+" out of provision.seeded")
			return
		case volume.Options["type"] == "tmpfs":
			s.found.refuse(at, lost+": the volume is a tmpfs, which is emptied when the service stops", "remove its driver_opts")
			return
		}
	}
	switch {
	case mount.Type == runners.MountTmpfs && !pathutil.Within(mount.Target, scratchFolders...):
		if _, written := s.positions["services."+service+".tmpfs"]; written {
			at = s.positions.at("services", service, "tmpfs")
		}
		s.found.warn(at, lost+": it is a tmpfs", "if it holds seeded data, make it a volume")
	case !mount.ReadOnly && source != "" && !inWorkspace(source) && !strings.HasSuffix(source, ".sock"):
		s.found.warn(at, lost+": it lies outside the workspace", "mount it read-only or, if it holds seeded data, make it a volume")
	}
}

func (s *seedLinker) volume(mount runners.Mount) *Volume {
	for _, n := range s.graph.nodes {
		if n.Volume != nil && mount.Type == runners.MountVolume && n.Volume.Name == mount.Source {
			return n.Volume
		}
	}
	return nil
}

// warnOfOtherStores looks for unsaved places that a seeding job or step may fill. It passes over a service
// that has no volume and depends on a seeded one, such as an API in front of the database.
func (s *seedLinker) warnOfOtherStores(by *node, usesData func(*node) bool) {
	unsaved := func(m runners.Mount) bool {
		return m.Type == runners.MountVolume && !m.ReadOnly && !slices.Contains(s.volumes, m.Source)
	}
	creates := by.Creates()
	if by.Start != nil && !slices.Contains(s.seeded.Services, by.Start.Service) {
		creates = append(creates, s.graph.byID[operationID(KindCreate, by.Name)].Create)
	}
	for _, create := range creates {
		for _, mount := range create.Container.Mounts {
			if unsaved(mount) && mount.Source != "" {
				s.found.warn(by.at, fmt.Sprintf("what %s writes to %s is not saved, since no seeded service mounts that volume", by.Name, mount.Target),
					"add a service that mounts it to provision.seeded.services, or mount it read-only")
			}
		}
	}
	for _, e := range by.edges {
		_, name, _ := strings.Cut(e.to, ":")
		create, ready := s.graph.byID[operationID(KindCreate, name)], s.graph.byID[operationID(KindReady, name)]
		if e.why == wholeStack || create == nil || ready == nil || ready.Ready.Job || slices.Contains(s.stores, create) || e.to == operationID(KindBuild, name) {
			continue
		}
		if !usesData(ready) || slices.ContainsFunc(create.Create.Container.Mounts, unsaved) {
			s.found.warn(by.at, fmt.Sprintf("%s waits for %s, and what it puts there is not saved", by.Name, name), "if it fills "+name+", add that to provision.seeded.services")
		}
	}
}

// isolateResets lets no step run beside one that resets the data.
func (l *linker) isolateResets() {
	why := reason{"a step with reset runs alone", "remove reset"}
	var since []*node // from the latest such step on
	for _, n := range l.graph.nodes {
		switch {
		case n.Stage != Validate || n.Step == nil:
			continue
		case n.Step.Reset:
			for _, earlier := range since {
				n.follows(why, earlier.ID)
			}
			since = nil
		case len(since) > 0 && since[0].Step.Reset:
			n.follows(why, since[0].ID)
		}
		since = append(since, n)
	}
}
