package spec

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"cuelang.org/go/cue/format"

	"github.com/cuebox/cuebox/spec/internal/cuefile"
	"github.com/cuebox/cuebox/spec/internal/e2eyml"
	"github.com/cuebox/cuebox/spec/internal/scaffold"
	"github.com/cuebox/cuebox/spec/internal/source"
)

// Proposal is a first spec for a repository.
type Proposal struct {
	// Content is the text of a cuebox.cue.
	Content []byte
	// Summary holds lines for a person: what was found, and what is left to fill in.
	Summary []string
	// Problems holds what is still wrong with the spec, or with the files that it names.
	Problems Problems
}

// Init returns the content of what [Propose] proposes.
func Init(ctx context.Context, dir string, environ []string) (content []byte, err error) {
	proposal, err := Propose(ctx, dir, environ, func(*Profile) error { return nil })
	return proposal.Content, err
}

// Propose converts the e2e.yml of the repository at dir, or else finds its suites in its Compose files, tasks and CI jobs.
// It runs nothing. Each profile is given to check, and changed to get around the [Problems] that check finds.
func Propose(ctx context.Context, dir string, environ []string, check func(*Profile) error) (Proposal, error) {
	root, err := openRoot(dir)
	if err != nil {
		return Proposal{}, err
	}
	var proposal Proposal
	if path := root.Find(e2eyml.Path); path != "" {
		text, err := initFromE2E(ctx, root, Options{File: path, Environ: environ})
		if err == nil {
			proposal.Content, err = format.Source([]byte(text))
		}
		return proposal, err
	}
	first, err := scaffold.New(ctx, root, environ, ProjectSymbol)
	if err != nil {
		return proposal, err
	}
	for changed := true; changed; {
		if proposal.Content, err = format.Source([]byte(first.Text())); err != nil {
			return proposal, err
		}
		s, err := loadText(ctx, root, proposal.Content, environ)
		if err != nil {
			return proposal, err
		}
		changed, proposal.Problems = false, nil
		for _, p := range first.Profiles {
			profile, err := s.Profile(ctx, p.Name)
			if err == nil {
				err = check(profile)
			}
			problems, ok := errors.AsType[Problems](err)
			if err != nil && !ok {
				return proposal, err
			}
			for _, problem := range problems {
				if problem.Pos.File == s.File() {
					problem.Pos.File = "cuebox.cue"
				}
				changed, proposal.Problems = p.Avoid(problem) || changed, append(proposal.Problems, problem)
			}
		}
	}
	proposal.Summary = first.Summary()
	return proposal, nil
}

// loadText loads a spec that is not in the repository yet.
func loadText(ctx context.Context, root source.Root, content []byte, environ []string) (*Spec, error) {
	dir, err := os.MkdirTemp("", "cuebox-init-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	file := filepath.Join(dir, "cuebox.cue")
	if err := os.WriteFile(file, content, 0o600); err != nil {
		return nil, err
	}
	return Load(ctx, string(root), Options{File: file, Environ: environ})
}

func initFromE2E(ctx context.Context, root source.Root, opts Options) (string, error) {
	s, err := Load(ctx, string(root), opts)
	if err != nil {
		return "", err
	}
	// The Compose file is not needed to convert, and may want variables that only CI has.
	name := s.names[0]
	if err := s.draft(name, s.resolve(name)).problems.Err(); err != nil {
		return "", err
	}
	var text strings.Builder
	fmt.Fprintf(&text, "// Converted from %s, which is no longer read once this file exists.\n", e2eyml.Path)
	for _, warning := range s.document.warnings {
		fmt.Fprintf(&text, "// Its key %s is unknown, and was left out.\n", warning.Field)
	}
	text.WriteString(cuefile.Text(s.document.tree))
	return text.String(), nil
}
