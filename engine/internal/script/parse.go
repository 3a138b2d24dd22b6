package script

import (
	"fmt"
	"io"
	"runtime"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const (
	// maxNesting is how deep substitutions, subshells, blocks and loops may lie within each other.
	maxNesting = 100
	// maxFrames is far more than the parser's recursion needs for maxNesting levels.
	maxFrames = 10_000
)

// ErrTooDeep is returned for a script that is nested beyond the limit.
var ErrTooDeep = fmt.Errorf("the script is nested deeper than the limit of %d levels", maxNesting)

// Parse parses a script for sh or bash.
func Parse(script string, options ...syntax.ParserOption) (*syntax.File, error) {
	file, err := syntax.NewParser(options...).Parse(shallowReader{strings.NewReader(script)}, "")
	if err != nil {
		return nil, err
	}
	depths := []int{0}
	syntax.Walk(file, func(node syntax.Node) bool {
		depth := depths[len(depths)-1]
		switch node.(type) {
		case nil:
			depths = depths[:len(depths)-1]
			return true
		case *syntax.CmdSubst, *syntax.ProcSubst, *syntax.Subshell, *syntax.Block, *syntax.ParamExp, *syntax.ArithmExp, *syntax.ParenArithm,
			*syntax.WhileClause, *syntax.ForClause, *syntax.CaseClause:
			depth++
		}
		if depth > maxNesting {
			err = ErrTooDeep
			return false
		}
		depths = append(depths, depth)
		return true
	})
	return file, err
}

// shallowReader stops the parser before it overflows the stack. The parser has no limit of its own,
// but reads a kilobyte at a time, from wherever its recursion has got to.
type shallowReader struct{ io.Reader }

func (r shallowReader) Read(p []byte) (int, error) {
	if runtime.Callers(maxFrames, make([]uintptr, 1)) > 0 {
		return 0, ErrTooDeep
	}
	return r.Reader.Read(p)
}
