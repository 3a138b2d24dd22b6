package warm

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/execute"
	"github.com/cuebox/cuebox/engine/internal/launch"
	"github.com/cuebox/cuebox/engine/internal/redo"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/stack"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/internal/symbol"
	"github.com/cuebox/cuebox/engine/internal/workspace/ignore"
	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

const memoryFormat = 1

// memory is what watch mode would hold in its process, stored with a kept sandbox for the next run that reuses it.
type memory struct {
	Format int `json:"format"`
	// Busy is set while a run changes the sandbox. If that run is killed, nothing else here holds.
	Busy bool `json:"busy,omitempty"`
	// Reused is set if the last run was one that reuses.
	Reused bool `json:"reused,omitempty"`
	// Ended is when the last run ended, if the file's own time no longer tells.
	Ended time.Time `json:"ended,omitzero"`
	// Secrets and Passed are digests of the secrets, and of what pass_env gave to provisioning.
	Secrets string `json:"secrets"`
	Passed  string `json:"passed"`

	Tracker redo.Saved  `json:"tracker"`
	Stack   stack.Saved `json:"stack"`
	// Children maps host steps' commands to the marks of their processes.
	Children map[string][]string `json:"children,omitempty"`
	// These go by operation. Builds tells of each that ran whether it reads all of its context, and Images maps names to ids.
	Mounts map[string][]mount           `json:"mounts,omitempty"`
	Data   map[string][]string          `json:"data,omitempty"`
	Builds map[string]bool              `json:"builds,omitempty"`
	Images map[string]map[string]string `json:"images,omitempty"`
	Ports  map[string]map[string]int    `json:"ports,omitempty"`
	// Outside holds the files that the plan reads and the workspace has no copy of.
	Outside map[string]mirror.Stamp `json:"outside,omitempty"`
	// Written holds what provisioning wrote to the workspace, if Provisioned says that this is known.
	Provisioned bool     `json:"provisioned,omitempty"`
	Written     []string `json:"written,omitempty"`
}

func memoryPath(store state.Store, id string) string {
	return filepath.Join(store.Scratch(id), "reuse.json")
}

func enteredPath(store state.Store, id string) string {
	return filepath.Join(store.Scratch(id), "entered")
}

// NoteExec tells the next run that reuses a sandbox to look for edits, however large its workspace is.
func NoteExec(s *session.Session) {
	_ = os.WriteFile(enteredPath(s.Env.Store, s.ID), nil, 0o600) // edits are still found before they are overwritten
}

func readMemory(file string) (memory, error) {
	var m memory
	data, err := os.ReadFile(file)
	if err != nil {
		return m, err
	}
	err = json.Unmarshal(data, &m)
	if m.Format > memoryFormat {
		return m, fmt.Errorf("%s has format %d, and this cuebox reads up to %d", file, m.Format, memoryFormat)
	} else if err != nil || m.Format < 1 {
		return m, fmt.Errorf("%s is damaged", file)
	}
	return m, nil
}

// ended returns the time of the last run's end, by the clock of the files.
func (m memory) ended(file string) time.Time {
	if m.Ended.IsZero() {
		return mirror.ChangeTime(file)
	}
	return m.Ended
}

// hasUnreachable reports whether a process is out of any other program's reach.
func (m memory) hasUnreachable() bool {
	return slices.Contains(slices.Collect(maps.Values(m.Stack.Processes)), "")
}

func (m memory) write(file string) error {
	m.Format = memoryFormat
	data, err := json.Marshal(m)
	if err == nil {
		err = state.WriteFile(file, data, false)
	}
	if err != nil || m.Busy {
		return err
	}
	// The file's time separates what this run wrote from later edits.
	return mirror.AwaitTick(file)
}

// Recorder takes part in a round, and stores with a kept sandbox what [Reuse] needs. A nil one does nothing.
type Recorder struct {
	rounds *Rounds
	began  time.Time

	mu     sync.Mutex
	memory memory
}

// Record returns the recorder of a new sandbox's run, or nil if the sandbox cannot stay.
func Record(ctx context.Context, owned *launch.Owned, forReuse bool) *Recorder {
	if owned.Session.Plan.Cleanup == "always" {
		return nil
	}
	r := newRecorder(newRounds(owned), memory{Reused: forReuse})
	_ = r.rounds.children.renew(ctx, owned.Session.Plan.Operations) // there is nothing to kill yet
	return r
}

func newRecorder(rounds *Rounds, m memory) *Recorder {
	if m.Images == nil {
		m.Images = map[string]map[string]string{}
	}
	maps.Copy(rounds.addresses.ports, m.Ports)
	return &Recorder{rounds: rounds, began: time.Now(), memory: m}
}

// Hooks returns the recorder's hooks. If the client makes the sandbox in its own way, as restore does, it returns the client's.
func (r *Recorder) Hooks(ctx context.Context, client execute.Hooks) execute.Hooks {
	if r == nil || client.Before != nil {
		return client
	}
	hooks := r.rounds.hooks(ctx)
	hooks.After = r.noteImages
	if r.memory.Reused {
		hooks.Creating = r.rounds.addresses.pin
	}
	return hooks
}

// noteImages is the hook after each operation. A name may come to stand for another image while no file changes.
func (r *Recorder) noteImages(ctx context.Context, s *session.Session, op plan.Operation) error {
	var refs []string
	if files := r.rounds.builds.of(op.ID); files != nil {
		refs = files.Bases()
	} else if op.Pull != nil {
		refs = []string{symbol.Expand(op.Pull.Image, s.ContainerValues())}
	}
	if len(refs) == 0 {
		return nil
	}
	ids := map[string]string{}
	for _, ref := range refs {
		ids[ref] = imageID(ctx, s, runners.ImageRequest{Ref: ref, Policy: "never"})
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.memory.Images[op.ID] = ids
	return nil
}

// imageID is empty for an image that the engine does not list, such as a base that only its builder has.
func imageID(ctx context.Context, s *session.Session, request runners.ImageRequest) string {
	image, _ := s.Sandbox.Image(ctx, request)
	return image.ID
}

// Save comes after the round, while the sandbox is still owned.
func (r *Recorder) Save(ctx context.Context, report *execute.Report) {
	if r == nil {
		return
	}
	s := r.rounds.session
	if !s.Handle.Record().Kept || s.Files.Local() == nil || !s.Files.Local().Refresher().CanRefresh() {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	_ = s.Files.PullReadable(ctx) // what it misses is taken for an edit later
	verdict := report.Verdict()
	report.Amend(func(result *event.Result) {
		r.rounds.record(event.Result{Verdict: verdict, Outcomes: result.Outcomes})
		for _, op := range s.Plan.Of(plan.KindStep) {
			cutShort := func(outcome event.Outcome) bool {
				return outcome.ID == op.ID && outcome.Status == event.StatusCancelled
			}
			if op.Step.Reset && s.Plan.Seed() == nil && slices.ContainsFunc(result.Outcomes, cutShort) {
				r.rounds.tracker.RedoCommands(op.Name + " may have been cut short in its reset")
			}
		}
	})
	if err := r.currentMemory(ctx).write(memoryPath(s.Env.Store, s.ID)); err != nil {
		s.Events.Warnf("sandbox %s cannot be reused: %v", s.ID, err)
	}
}

func (r *Recorder) currentMemory(ctx context.Context) memory {
	rounds, s, m := r.rounds, r.rounds.session, r.memory
	m.Busy = len(rounds.outdated) > 0 // what an earlier plan made could not be removed
	m.Ended = time.Time{}
	m.Secrets, m.Passed = s.Secrets.Digest(s.ID), passedDigest(s)
	m.Tracker, m.Stack, m.Mounts = rounds.tracker.Save(), s.Stack.Save(s.Marks()), rounds.mounts.byStart
	m.Data, m.Children, m.Builds = rounds.data.byCreate, map[string][]string{}, map[string]bool{}
	for key, processes := range rounds.children.byCommand {
		for _, process := range processes {
			if mark := s.Marks().Of(process); mark != "" {
				m.Children[key] = append(m.Children[key], mark)
			}
		}
	}
	for id, files := range rounds.builds.files {
		m.Builds[id] = files.ReadsEverything()
	}
	// If no test has run since the last provisioning, all that is there is its work.
	rounds.tidier.noteProvisioned(ctx, s)
	if !rounds.tidier.inherited {
		m.Provisioned, m.Written = rounds.tidier.provisioned != nil, rounds.tidier.provisioned.Written()
	}
	m.Ports, m.Outside = rounds.addresses.ports, outsideFiles(rounds)
	for file, stamp := range m.Outside {
		if !stamp.Trusted(r.began) { // the round may have read it before its last change
			m.Outside[file] = mirror.Stamp{}
		}
	}
	return m
}

func passedDigest(s *session.Session) string {
	passed := slices.Sorted(slices.Values(s.Env.Caller.Passed(s.Plan.PassEnv)))
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%s %q", s.ID, passed)))
}

// outsideFiles looks at what watch mode would watch beyond the workspace, or through a link.
func outsideFiles(r *Rounds) map[string]mirror.Stamp {
	sc := Scope{session: r.session, builds: r.builds, git: &ignore.Rules{}}
	stamps := map[string]mirror.Stamp{}
	for _, top := range slices.DeleteFunc(sc.Options().Keep, sc.IsCopied) {
		note := func(rel string) {
			file := filepath.Join(r.session.Plan.Dir, rel)
			if info, err := os.Stat(file); err == nil && info.Mode()&fs.ModeType == 0 {
				stamps[rel] = mirror.StampOf(filepath.Dir(file), info)
			}
		}
		note(top)
		target, err := filepath.EvalSymlinks(filepath.Join(r.session.Plan.Dir, top))
		if err != nil {
			continue
		}
		for file := range filesUnder(target, ".") {
			note(path.Join(top, file))
		}
	}
	return stamps
}

// changedStamps names the files that differ, are new or are gone.
func changedStamps(before, now map[string]mirror.Stamp) []string {
	all := redo.Merge(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(now)))
	return slices.DeleteFunc(all, func(file string) bool { return before[file].Matches(now[file]) })
}
