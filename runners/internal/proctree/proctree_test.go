package proctree

import (
	"slices"
	"testing"
	"time"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/runners/internal/hostwide"
)

func TestMembers(t *testing.T) {
	tree := Tree{Token: 7, Boot: "now", PID: 100, Born: time.Minute, Seen: 2 * time.Minute}
	ours, theirs := []hostwide.Token{7}, []hostwide.Token{8}
	for name, test := range map[string]struct {
		table Table
		want  []int
	}{
		"a session that outlived its leader": {Table{"now", []Process{
			{PID: 101, Session: 100, Born: 90 * time.Second}, {PID: 102, Session: 100, Born: time.Hour},
		}}, []int{101, 102}},
		"a reused pid":                        {Table{"now", []Process{{PID: 100, Session: 100, Born: 61 * time.Second}}}, nil},
		"a reused pid's session, without it":  {Table{"now", []Process{{PID: 101, Session: 100, Born: time.Hour}}}, nil},
		"the same pid and time in a new boot": {Table{"later", []Process{{PID: 100, Session: 100, Born: time.Minute}}}, nil},
		"a nested cuebox": {Table{"now", []Process{
			{PID: 203, Parent: 200, Session: 203, Tokens: theirs},
			{PID: 200, Session: 200, Tokens: ours},
			{PID: 201, Parent: 200, Session: 201, Tokens: ours, Keeper: true},
			{PID: 202, Parent: 201, Session: 201},
			{PID: 300, Parent: 1, Session: 300, Tokens: theirs},
		}}, []int{200, 203}},
	} {
		t.Run(name, func(t *testing.T) {
			var got []int
			for _, p := range members([]Tree{tree}, test.table, func(Process) bool { return false }) {
				got = append(got, p.PID)
			}
			slices.Sort(got)
			assert.DeepEqual(t, got, test.want)
		})
	}
}

func TestParseStatSkipsAnyName(t *testing.T) {
	p, alive := ParseStat(5, "5 (a) Z 9 (b) S 2 3 4 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 150 0")
	assert.Check(t, alive)
	assert.DeepEqual(t, p, Process{PID: 5, Parent: 2, Session: 4, Born: 1500 * time.Millisecond})
}
