package plan

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode reads a plan's JSON form, also as PowerShell saves it: with a byte order mark, or as UTF-16.
// It refuses another [Format], and a graph that could not be carried out.
func Decode(data []byte) (*Plan, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("not a plan: %w", err)
	}
	// The format comes first: another one's fields need not fit these types.
	var header struct{ Format int }
	if err := json.Unmarshal(data, &header); err != nil {
		return nil, fmt.Errorf("not a plan, as `cuebox plan --json` writes one: %w", err)
	}
	if header.Format != 0 && header.Format != Format {
		return nil, fmt.Errorf("the plan has format %d, and this cuebox reads format %d; use the version that wrote it, or plan again", header.Format, Format)
	}
	var plan Plan
	if err := json.Unmarshal(data, &plan); err != nil {
		return nil, fmt.Errorf("the plan is damaged: %w", err)
	}
	if plan.Format == 0 || len(plan.Operations) == 0 {
		return nil, errors.New("not a plan, as `cuebox plan --json` writes one: it lacks a format or operations")
	}
	if err := checkOperations(plan.Operations); err != nil {
		return nil, fmt.Errorf("the plan is damaged: %w", err)
	}
	for _, op := range plan.Operations {
		if op.Network != nil && plan.Limits.Offline() {
			op.Network.NoGateway = true // older plans leave it unsaid
		}
	}
	plan.Operations = withStop(plan.Operations)
	return &plan, nil
}

// checkOperations makes sure that the graph can be walked without hanging or meeting a nil.
func checkOperations(operations []Operation) error {
	seen := map[string]bool{}
	for _, op := range operations {
		if !op.complete() {
			return fmt.Errorf("%q does not say what to do", op.ID)
		}
		for _, id := range slices.Concat(op.Needs, op.After) {
			if !seen[id] {
				return fmt.Errorf("%q waits for %q, which does not come before it", op.ID, id)
			}
		}
		seen[op.ID] = true
	}
	return nil
}

func (op *Operation) complete() bool {
	return map[Kind]bool{
		KindWorkspace: true,
		KindPull:      op.Pull != nil,
		KindBuild:     op.Build != nil,
		KindNetwork:   op.Network != nil,
		KindVolume:    op.Volume != nil,
		KindCreate:    op.Create != nil,
		KindStart:     op.Start != nil,
		KindProcess:   op.Process != nil,
		KindReady:     op.Ready != nil,
		KindStep:      op.Step != nil,
		KindStop:      op.Stop != nil,
		KindSeed:      op.Seed != nil,
		KindArtifacts: true,
		KindRemove:    op.Remove != nil,
	}[op.Kind]
}
