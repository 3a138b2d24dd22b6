package plan

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Diff says, a line each, how two plans differ in what they mean. It compares what the digest covers,
// so there is no line if their digests are equal. The lines are for people, and their form may change.
func Diff(before, after *Plan) []string {
	was, is := before.meaning(), after.meaning()
	lines := diffJSON("", encode(was.Settings), encode(is.Settings))
	for _, op := range before.Operations {
		if _, kept := is.Operations[op.ID]; !kept && op.Kind != KindStop {
			lines = append(lines, "- "+op.ID)
		}
	}
	for _, op := range after.Operations {
		if op.Kind == KindStop {
			continue // the removal has its grace too
		}
		old, existed := was.Operations[op.ID]
		if !existed {
			lines = append(lines, "+ "+op.ID)
			continue
		}
		for _, line := range diffJSON("", encode(old), encode(is.Operations[op.ID])) {
			lines = append(lines, "~ "+op.ID+": "+strings.TrimPrefix(strings.TrimPrefix(line, "~ "), string(op.Kind)+"."))
		}
	}
	for i, line := range lines {
		lines[i] = readable(line)
	}
	return lines
}

// diffJSON descends into objects and lists. A side that is absent is empty.
func diffJSON(path string, was, is json.RawMessage) []string {
	if bytes.Equal(was, is) {
		return nil
	}
	var lines []string
	if wasFields, isFields, ok := decodeBoth[map[string]json.RawMessage](was, is); ok {
		all := map[string]json.RawMessage{}
		maps.Copy(all, wasFields)
		maps.Copy(all, isFields)
		for _, key := range sortedKeys(all) {
			lines = append(lines, diffJSON(strings.TrimPrefix(path+"."+key, "."), wasFields[key], isFields[key])...)
		}
	} else if wasItems, isItems, ok := decodeBoth[[]json.RawMessage](was, is); ok {
		for _, item := range missingFrom(isItems, wasItems) {
			lines = append(lines, fmt.Sprintf("~ %s: - %s", path, showJSON(path, item)))
		}
		for _, item := range missingFrom(wasItems, isItems) {
			lines = append(lines, fmt.Sprintf("~ %s: + %s", path, showJSON(path, item)))
		}
	}
	if len(lines) > 0 {
		return lines
	}
	return []string{fmt.Sprintf("~ %s: %s -> %s", strings.TrimSuffix(path, "_ns"), showJSON(path, was), showJSON(path, is))}
}

func decodeBoth[T any](was, is json.RawMessage) (a, b T, ok bool) {
	ok = (was == nil || json.Unmarshal(was, &a) == nil) && (is == nil || json.Unmarshal(is, &b) == nil)
	return a, b, ok
}

// missingFrom returns the items that list lacks.
func missingFrom(list, items []json.RawMessage) []json.RawMessage {
	have := map[string]bool{}
	for _, item := range list {
		have[string(item)] = true
	}
	return slices.DeleteFunc(slices.Clone(items), func(item json.RawMessage) bool { return have[string(item)] })
}

func showJSON(path string, value json.RawMessage) string {
	if value == nil {
		return "(none)"
	}
	if duration, _, ok := decodeBoth[time.Duration](value, nil); ok && strings.HasSuffix(path, "_ns") {
		return shortDuration(duration)
	}
	if text, _, ok := decodeBoth[string](value, nil); ok {
		return strconv.Quote(text)
	}
	return string(value)
}
