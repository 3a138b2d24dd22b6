package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/runners"
)

// Below these, few stacks start.
const (
	scarceDisk   = 1e9
	scarceMemory = 256e6
)

// diagnoseHost returns the state of an SSH host's runners, and that of the machine itself.
func diagnoseHost(ctx context.Context, e *engine.Engine, host string, names []string) (found, machine []diagnosis) {
	survey, err := e.Survey(ctx, host)
	if unavailable, ok := errors.AsType[*runners.UnavailableError](err); ok {
		// Each runner would try to log in again, and fail alike.
		return []diagnosis{}, []diagnosis{{Name: "login", Detail: unavailable.Reason, Fix: unavailable.Fix}}
	}
	found = diagnoseRunners(ctx, e, host, slices.DeleteFunc(names, takesNoHost))
	login := diagnosis{Name: "login", Works: true, Detail: host}
	if err != nil {
		return found, []diagnosis{login, {Name: "disk", Detail: err.Error()}}
	}
	return found, []diagnosis{login, diagnoseDisk(survey), diagnoseMemory(survey), diagnoseLeftovers(survey, host)}
}

func diagnoseDisk(survey engine.Survey) diagnosis {
	disk := diagnosis{Name: "disk", Works: survey.DiskFree >= scarceDisk, Detail: gigabytes(survey.DiskFree) + " free for " + survey.Dir}
	if !disk.Works {
		disk.Fix = "Free some space, or set the login's XDG_STATE_HOME to a folder on another disk."
	}
	return disk
}

func diagnoseMemory(survey engine.Survey) diagnosis {
	memory := diagnosis{Name: "memory", Works: survey.MemoryFree >= scarceMemory, Detail: gigabytes(survey.MemoryFree) + " free of " + gigabytes(survey.Memory)}
	if !memory.Works {
		memory.Fix = "Stop something on the host."
	}
	return memory
}

func diagnoseLeftovers(survey engine.Survey, host string) diagnosis {
	details, fixes := []string{"none"}, []string{}
	if len(survey.Garbage) > 0 {
		details[0] = "expired or orphaned: " + strings.Join(survey.Garbage, ", ")
		fixes = append(fixes, fmt.Sprintf("`cuebox gc --host %s` removes them.", host))
	}
	if len(survey.Unknown) > 0 {
		details = append(details, "of other clients, and perhaps in use: "+strings.Join(survey.Unknown, ", "))
		fixes = append(fixes, "Another client's sandbox is removed with `cuebox down` on that client.")
	}
	return diagnosis{Name: "leftovers", Works: len(survey.Garbage) == 0, Detail: strings.Join(details, "; "), Fix: strings.Join(fixes, "\n")}
}

func gigabytes(bytes int64) string { return fmt.Sprintf("%.1f GB", float64(bytes)/1e9) }

func takesNoHost(runner string) bool {
	traits := traitsOf(runner)
	return traits.OffHost || traits.InCluster
}
