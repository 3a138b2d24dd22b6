package watch

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	"pgregory.net/rapid"

	"github.com/cuebox/cuebox/engine/plan"
)

func edit(files ...string) filesChanged { return filesChanged{synced{edits: files}, files} }

func specEdit() filesChanged {
	changed := edit("cuebox.cue")
	changed.replanCause = "cuebox.cue changed"
	return changed
}

// play returns the actions for each input, with " | " between inputs.
func play(s state, inputs ...input) string {
	var all []string
	for _, in := range inputs {
		var actions []action
		s, actions = next(s, in)
		var words []string
		for _, a := range actions {
			word := strings.TrimPrefix(fmt.Sprintf("%T", a), "watch.")
			switch a := a.(type) {
			case beginRound:
				word += fmt.Sprint(a.edits)
				if a.blocked != nil {
					word += ": " + a.blocked.Error()
				}
			case setTimer:
				word += " " + a.after.String()
			}
			words = append(words, word)
		}
		all = append(all, strings.Join(words, ", "))
	}
	return strings.Join(all, " | ")
}

func TestDecisions(t *testing.T) {
	t.Parallel()
	running, bad, full := state{running: true}, errors.New("bad spec"), errors.New("disk full")
	for name, c := range map[string]struct {
		from   state
		inputs []input
		want   string
	}{
		"an edit starts a round":  {state{}, []input{edit("a")}, "beginRound[a]"},
		"an edit cancels a round": {running, []input{edit("a")}, "stopRound, beginRound[a]"},
		"a touch changes nothing": {running, []input{edit()}, ""},
		"a round that ends with no edit waiting is the last": {
			running, []input{roundEnded{}, synced{}}, "rescope | ",
		},
		"what may be output waits for the round's end and a pause": {
			state{running: true, inPlace: true},
			[]input{filesChanged{synced: synced{edits: []string{"out"}}}, roundEnded{}, synced{}, timerFired{}},
			" | rescope | setTimer 600ms | beginRound[out]",
		},
		"a file that keeps changing lets a round finish, and is named once": {
			running,
			[]input{edit("log"), roundBegan{}, edit("log"), roundBegan{}, edit("log"), roundBegan{}, edit("log"), edit("log"), roundEnded{}, synced{}},
			strings.Repeat("stopRound, beginRound[log] |  | ", 3) + "setTimer 1s, notify | setTimer 1s | rescope | beginRound[log]",
		},
		"a plan that fits is adopted": {
			state{}, []input{specEdit(), planned{fits: true}, synced{}}, "replan | stopRound, adoptPlan | beginRound[cuebox.cue]",
		},
		"any other takes a new sandbox": {state{}, []input{specEdit(), planned{}}, "replan | stopRound, notify, replaceSandbox"},
		"a spec outside the workspace that means the same leaves the round alone": {
			running, []input{filesChanged{synced: synced{replanCause: "x"}}, planned{same: true}}, "replan | ",
		},
		"a bad spec is the verdict until any edit mends it": {
			state{},
			[]input{specEdit(), planned{err: bad}, edit("a"), planned{err: bad}, edit("b"), planned{same: true, fits: true}, synced{}},
			"replan | stopRound, beginRound[cuebox.cue]: bad spec | replan | beginRound[a]: bad spec | replan | stopRound, adoptPlan | beginRound[b]",
		},
		"so is a workspace that is behind": {
			running, []input{filesChanged{synced: synced{err: full}}, edit()}, "stopRound, beginRound[]: disk full | beginRound[]",
		},
		"a wish for a new sandbox outlasts a bad spec": {
			state{},
			[]input{requested{ProvisionAfresh}, synced{}, planned{err: bad}, edit("a"), planned{same: true, fits: true}},
			"stopRound, syncFiles | replan | stopRound, beginRound[]: bad spec | replan | stopRound, replaceSandbox",
		},
	} {
		assert.Equal(t, play(c.from, c.inputs...), c.want, name)
	}
}

// world plays the loop's part, with outcomes drawn at random.
type world struct {
	t              *rapid.T
	state          state
	running, timer bool
	// untested holds the edits that no round has been begun for.
	untested map[string]bool
}

func (w *world) drawSynced() synced {
	drawn := synced{edits: rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b"}), 0, 2).Draw(w.t, "edits")}
	if rapid.IntRange(0, 3).Draw(w.t, "spec") == 0 {
		drawn.replanCause = "the spec changed"
	}
	for _, file := range drawn.edits {
		w.untested[file] = true
	}
	return drawn
}

func (w *world) handle(in input) {
	for steps := 0; in != nil; steps++ {
		assert.Assert(w.t, steps < 200, "it never comes to rest")
		var actions []action
		w.state, actions = next(w.state, in)
		in = nil
		for _, a := range actions {
			assert.Assert(w.t, in == nil, "an outcome was dropped")
			in = w.perform(a)
		}
	}
}

func (w *world) perform(a action) input {
	switch a := a.(type) {
	case stopRound:
		w.running = false
	case setTimer:
		w.timer = true
	case replan:
		if rapid.Bool().Draw(w.t, "bad") {
			return planned{err: errors.New("bad")}
		}
		return planned{plan: &plan.Plan{}, same: rapid.Bool().Draw(w.t, "same"), fits: true}
	case syncFiles, rescope, adoptPlan:
		assert.Assert(w.t, !w.running, "%T under a round", a)
		return w.drawSynced()
	case beginRound:
		assert.Assert(w.t, !w.running, "two rounds at once")
		for _, file := range a.edits {
			delete(w.untested, file)
		}
		w.timer, w.running = false, a.blocked == nil
		if w.running {
			return roundBegan{}
		}
	}
	return nil
}

func TestNoEditIsLeftUntested(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		w := &world{t: t, state: state{inPlace: rapid.Bool().Draw(t, "inPlace")}, untested: map[string]bool{}}
		for range 30 {
			switch event := rapid.IntRange(0, 3).Draw(t, "event"); {
			case event == 0 && w.running:
				w.running = false
				w.handle(roundEnded{})
			case event == 1 && w.timer:
				w.timer = false
				w.handle(timerFired{})
			case event == 2:
				w.handle(requested{rapid.SampledFrom([]Request{RerunAll, RerunFailed}).Draw(t, "request")})
			default:
				changed := filesChanged{synced: w.drawSynced()}
				changed.urgent = changed.edits[:rapid.IntRange(0, len(changed.edits)).Draw(t, "urgent")]
				w.handle(changed)
			}
			assert.Equal(t, w.state.running, w.running)
			assert.Assert(t, len(w.untested) == 0 || w.running || w.timer, "nothing will take up %v", w.untested)
		}
	})
}
