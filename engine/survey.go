package engine

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/runners"
)

// Survey is what a remote host has room for, and the sandboxes that are on it.
type Survey struct {
	// Dir holds the sandboxes' files. DiskFree is that of its file system; all sizes are bytes.
	Dir                          string
	DiskFree, Memory, MemoryFree int64
	// Garbage holds the ids of the sandboxes that [Engine.GC] would remove.
	Garbage []string
	// Unknown holds the ids of those in Dir that no live record of this state folder accounts for.
	Unknown []string
}

// surveyScript measures the nearest folder that exists, since a new host has no folder of ours.
const surveyScript = `
dir=$1
until [ -d "$dir/" ]; do dir=${dir%/*}; done
stat -f -c '%a %S' "$dir/"
grep -E '^Mem(Total|Available):' /proc/meminfo
ls "$1" 2>/dev/null
exit 0
`

var sandboxID = regexp.MustCompile(`(?m)^[0-9a-f]{12}$`)

// Survey looks at an SSH host. If that cannot be reached, the error is a [runners.UnavailableError].
//
// Deprecated: It serves `cuebox doctor --host`, and may not suit other uses.
func (e *Engine) Survey(ctx context.Context, name string) (Survey, error) {
	machine, err := e.env.Runners.Machine(ctx, name)
	if err != nil {
		return Survey{}, err
	}
	survey := Survey{Dir: machine.Info.Sandboxes}
	var output strings.Builder
	args := []string{machine.Info.Sh, "-c", surveyScript, "sh", survey.Dir}
	if _, err := machine.Run(ctx, args, runners.Streams{Stdout: &output, Stderr: &output}); err != nil {
		return survey, err
	}
	answer := output.String()
	var blocks, blockSize, total, available int64
	if _, err := fmt.Sscanf(answer, "%d %d\nMemTotal: %d kB\nMemAvailable: %d kB", &blocks, &blockSize, &total, &available); err != nil {
		return survey, fmt.Errorf("%s did not report its free disk and memory: %q", name, answer)
	}
	survey.DiskFree, survey.Memory, survey.MemoryFree = blocks*blockSize, total<<10, available<<10

	live, err := e.env.Store.Live()
	survey.Unknown = slices.DeleteFunc(sandboxID.FindAllString(answer, -1), func(id string) bool { return slices.Contains(live, id) })
	// A damaged record is this machine's fault, and does not spoil the survey.
	garbage, _ := e.GC(ctx, GCOptions{DryRun: true, Host: name})
	for _, sandbox := range slices.Concat(garbage.Expired, garbage.Orphaned) {
		survey.Garbage = append(survey.Garbage, sandbox.ID)
	}
	return survey, err
}
