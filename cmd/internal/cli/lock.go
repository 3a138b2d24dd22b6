package cli

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners/atomicfile"
	"github.com/cuebox/cuebox/spec"
)

func lockCommand() command {
	return command{
		name: "lock", group: groupSetup, operands: "[DIR] [IMAGE]...", most: -1,
		summary: "Pin every image to its registry digest, in " + spec.LockFile,
		details: "Runs then use the pins, for the bases of Dockerfiles too. A pin stays until --update moves it:\n" +
			"all pins, or those of the IMAGEs named. An image that no registry has is reported as unpinned.",
		examples: []string{"cuebox lock", "cuebox lock --update", "cuebox lock --update postgres:16"},
		declare: func(flags *pflag.FlagSet) action {
			var l lockFlags
			l.declareSpec(flags)
			l.declareRunner(flags)
			flags.BoolVar(&l.update, "update", false, "move pins to what their tags mean now")
			return onEngine(l.run)
		},
	}
}

type lockFlags struct {
	selection
	update bool
}

func (l *lockFlags) run(ctx context.Context, a *app, e *engine.Engine, in input) error {
	images, err := l.split(&in)
	if err != nil {
		return err
	}
	l.all = len(l.profiles) == 0
	choices, err := l.choose(ctx, a, in)
	if err != nil {
		return err
	}
	plans, err := l.plans(ctx, choices, e.Plan)
	if err != nil {
		return err
	}
	previous := choices[0].spec.Lock()
	next, err := e.Lock(ctx, plans, previous, engine.LockOptions{
		Update: func(image string) bool {
			return l.update && (len(images) == 0 || slices.ContainsFunc(images, names(image)))
		},
		// Other profiles, inputs or specs may use the rest.
		Prune:    l.all && l.load.File == "" && len(l.load.Inputs)+len(l.load.Sets) == 0,
		Resolved: func(image, digest string, why error) { a.printPin(image, previous.Images[image], digest, why) },
	})
	if err != nil {
		return err
	}
	known := slices.AppendSeq(slices.Clone(next.Unpinned), maps.Keys(next.Images))
	for _, word := range images {
		if !slices.ContainsFunc(known, func(image string) bool { return names(image)(word) }) {
			return usagef("no profile uses the image %s; `cuebox plan` shows those in use", word)
		}
	}
	if err := atomicfile.Write(filepath.Join(plans[0].Dir, spec.LockFile), next.Encode(), 0o644, false); err != nil {
		return err
	}
	a.printf("%s: %d pinned, %d unpinned\n", spec.LockFile, len(next.Images), len(next.Unpinned))
	return nil
}

// split leaves the folder in the operands, and returns the images. With --update
// the first operand is the folder only if it is written as a path or has a lock file.
func (l *lockFlags) split(in *input) (images []string, err error) {
	dirs := min(1, len(in.operands))
	if l.update && dirs == 1 {
		if _, err := os.Stat(filepath.Join(in.operands[0], spec.LockFile)); err != nil && !strings.HasPrefix(in.operands[0], ".") && !filepath.IsAbs(in.operands[0]) {
			dirs = 0
		}
	}
	in.operands, images = in.operands[:dirs], in.operands[dirs:]
	if len(images) > 0 && !l.update {
		return nil, usagef("unexpected argument %q: images go with --update", images[0])
	}
	return images, nil
}

// names returns whether a word on the command line names this image of a lock file, with its tag or without.
func names(image string) func(word string) bool {
	return func(word string) bool {
		full := plan.ImageName(word)
		repository, untagged := strings.CutSuffix(full, ":latest")
		return full == image || untagged && !strings.HasSuffix(word, ":latest") && strings.HasPrefix(image, repository+":")
	}
}

func (a *app) printPin(image, was, digest string, why error) {
	switch {
	case why != nil:
		a.printf("unpinned  %s: %v\n", image, why)
	case was == "":
		a.printf("pinned    %s to %s\n", image, digest)
	case was != digest:
		a.printf("moved     %s to %s\n", image, digest)
	}
}

// declareLocked adds --locked, and returns what makes a planner honour it.
func declareLocked(flags *pflag.FlagSet) func(planner) planner {
	locked := flags.Bool("locked", false, "refuse to go on if "+spec.LockFile+" is missing or stale")
	return func(planWith planner) planner {
		return func(ctx context.Context, profile *spec.Profile, request plan.Request) (*plan.Plan, error) {
			p, err := planWith(ctx, profile, request)
			if err == nil && *locked {
				err = engine.CheckLock(p, profile.Lock)
			}
			return p, err
		}
	}
}
