package cli

import (
	"errors"
	"strconv"
	"strings"
)

// shard is the value of --shard. Its zero value takes everything.
type shard struct{ index, count int }

func (s *shard) Set(text string) error {
	indexText, countText, _ := strings.Cut(text, "/")
	index, indexErr := strconv.Atoi(indexText)
	count, countErr := strconv.Atoi(countText)
	if indexErr != nil || countErr != nil || index < 1 || index > count {
		return errors.New("write it as I/N with I from 1 to N, as in 2/4")
	}
	*s = shard{index, count}
	return nil
}

func (*shard) String() string { return "" }

func (*shard) Type() string { return "shard" }

// of deals the choices out in turn. Their order depends only on the command line and the specs.
func (s *shard) of(choices []choice) []choice {
	if s.count == 0 {
		return choices
	}
	var share []choice
	for i := s.index - 1; i < len(choices); i += s.count {
		share = append(share, choices[i])
	}
	return share
}
