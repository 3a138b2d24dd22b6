package cli

import (
	"cmp"
	"context"
	"runtime"
	"runtime/debug"

	"github.com/spf13/pflag"
)

// version is set by a release build, with -ldflags -X.
var version string

func versionCommand() command {
	return command{
		name: "version", group: groupSetup,
		summary:  "Print cuebox's version",
		examples: []string{"cuebox version"},
		declare: func(*pflag.FlagSet) action {
			return func(_ context.Context, a *app, _ input) error {
				a.printf("cuebox %s %s/%s\n", currentVersion(), runtime.GOOS, runtime.GOARCH)
				return nil
			}
		},
	}
}

func currentVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return cmp.Or(version, info.Main.Version, "(devel)")
	}
	return cmp.Or(version, "(devel)")
}
