package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/spec"
)

// This file finds the sandbox of a command that names none.

// onSandbox is onEngine for a command whose first operand, a sandbox's id, may be left out.
func onSandbox(act func(context.Context, *app, *engine.Engine, input) error) action {
	return onEngine(func(ctx context.Context, a *app, e *engine.Engine, in input) error {
		if len(in.operands) == 0 {
			id, err := in.sandbox(e)
			if err != nil {
				return err
			}
			in.operands = []string{id}
		}
		return act(ctx, a, e, in)
	})
}

// sandbox returns the first operand, or else the id of this folder's sandbox.
func (in input) sandbox(e *engine.Engine) (string, error) {
	if len(in.operands) > 0 {
		return in.operands[0], nil
	}
	return onlyOne(sandboxesHere(e, false))
}

// projectHere returns the working folder or, if that has no spec, the nearest above it that has one.
func projectHere() string { return spec.Nearest(workingFolder()) }

func workingFolder() string {
	here, _ := os.Getwd() // without one, no sandbox is found
	if resolved, err := filepath.EvalSymlinks(here); err == nil {
		here = resolved
	}
	return here
}

// sandboxesHere returns this folder's. With orLast, the one that was removed last stands in if none exists.
func sandboxesHere(e *engine.Engine, orLast bool) []engine.Sandbox {
	dir, here := projectHere(), workingFolder() // a spec that -f names, or none, leaves no trace
	list := func(destroyed bool) []engine.Sandbox {
		all, _ := e.Sandboxes(destroyed) // `cuebox ls` reports those that cannot be read
		return slices.DeleteFunc(all, func(s engine.Sandbox) bool { return s.Dir != dir && s.Dir != here })
	}
	found := list(false)
	if len(found) == 0 && orLast {
		found = list(true)
		found = found[max(0, len(found)-1):]
	}
	return found
}

func onlyOne(sandboxes []engine.Sandbox) (id string, err error) {
	switch len(sandboxes) {
	case 0:
		return "", usagef("%s has no sandbox\n    `cuebox run --reuse` or `cuebox up` leaves one, and `cuebox ls` lists those of all folders.", projectHere())
	case 1:
		return sandboxes[0].ID, nil
	}
	var choices strings.Builder
	for _, s := range sandboxes {
		fmt.Fprintf(&choices, "\n    %s  %s, %s, %s old", s.ID, s.Profile, s.State, roughly(time.Since(s.CreatedAt)))
	}
	return "", usagef("%s has %d sandboxes; give the beginning of an id:%s", sandboxes[0].Dir, len(sandboxes), &choices)
}

// couldBeID is also true of some names and durations, such as db and 1d.
func couldBeID(word string) bool { return strings.Trim(word, "0123456789abcdef") == "" }

// isDuration reports whether the only operand of extend is one. A sandbox that exists goes first.
func isDuration(e *engine.Engine, word string) bool {
	if !couldBeID(word) {
		return true
	}
	_, err := spec.ParseDuration(word)
	live, _ := e.Sandboxes(false)
	return err == nil && !slices.ContainsFunc(live, func(s engine.Sandbox) bool { return strings.HasPrefix(s.ID, word) })
}

// sandboxAndNames splits the operands of logs. A name that this folder's sandbox has goes before an id that begins alike.
func sandboxAndNames(e *engine.Engine, operands []string) (id string, names []string, err error) {
	here := sandboxesHere(e, true)
	hasFirst := func(s engine.Sandbox) bool {
		p, err := e.PlanOf(s.ID)
		return err == nil && slices.ContainsFunc(p.Operations, func(op plan.Operation) bool { return op.Name == operands[0] })
	}
	if len(operands) > 0 && couldBeID(operands[0]) && !slices.ContainsFunc(here, hasFirst) {
		return operands[0], operands[1:], nil
	}
	id, err = onlyOne(here)
	return id, operands, err
}
