package cli

import (
	"context"
	"errors"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/cuebox/cuebox/cmd/internal/shards"
)

// shard is the value of --shard. Its zero value takes everything.
type shard struct {
	index, count int
	// all holds the choices of every shard, once they are known.
	all []choice
}

func (s *shard) Set(text string) error {
	indexText, countText, _ := strings.Cut(text, "/")
	index, indexErr := strconv.Atoi(indexText)
	count, countErr := strconv.Atoi(countText)
	if indexErr != nil || countErr != nil || index < 1 || index > count {
		return errors.New("write it as I/N with I from 1 to N, as in 2/4")
	}
	*s = shard{index: index, count: count}
	return nil
}

func (*shard) String() string { return "" }

func (*shard) Type() string { return "shard" }

// of returns every choice that is dealt out by file, and its turns of the others. Their order depends only on the command line and the specs.
func (s *shard) of(choices []choice) []choice {
	if s.count == 0 {
		return choices
	}
	s.all = choices
	var share []choice
	turn := 0
	for _, c := range choices {
		c.byFile = c.err == nil && c.spec.HasTestFiles(c.name)
		if c.byFile || turn%s.count == s.index-1 {
			share = append(share, c)
		}
		if !c.byFile {
			turn++
		}
	}
	return share
}

// manifest describes the shard before it runs its choices. outputs holds the paths of its reports.
func (s *shard) manifest(ctx context.Context, choices []choice, outputs []string) (*shards.Manifest, error) {
	nameOf := func(c choice) shards.Name {
		return shards.Name{Dir: filepath.ToSlash(filepath.Clean(c.dir)), Profile: c.name}
	}
	m := &shards.Manifest{Index: s.index, Count: s.count, Inputs: map[string]string{}}
	for _, c := range s.all {
		name := nameOf(c)
		m.All = append(m.All, name)
		if m.Inputs[name.Dir] != "" {
			continue
		}
		digest, err := shards.Inputs(ctx, c.dir, outputs)
		if err != nil {
			return nil, err
		}
		m.Inputs[name.Dir] = digest
	}
	for _, c := range choices {
		m.Runs = append(m.Runs, shards.Run{Name: nameOf(c)})
	}
	return m, nil
}
