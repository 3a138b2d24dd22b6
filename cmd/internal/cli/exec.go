package cli

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/runners"
)

func execCommand() command {
	return command{
		name: "exec", group: groupKeep, operands: "[ID] -- COMMAND...", most: 1, takesCommand: true,
		summary: "Run a command in a sandbox",
		details: "The command runs as a step would: on the sandbox's host in its workspace, or with --service in a\n" +
			"container. It gets standard input, and a terminal if cuebox has one.\nIts exit status becomes cuebox's.",
		examples: []string{
			"cuebox exec -- sh",
			"cuebox exec --step suite -- sh",
			"cuebox exec 3f2a --service db -- psql -U postgres",
			"cuebox exec 3f2a --shell sh -- 'curl http://$CUEBOX_ADDR_WEB_80/'",
		},
		declare: func(flags *pflag.FlagSet) action {
			var shell string
			service := flags.StringP("service", "s", "", "run it in the service `NAME`")
			step := flags.String("step", "", "run it where the step `NAME` runs, with that step's folder and variables")
			declareShell(flags, &shell)
			noTTY := flags.BoolP("no-tty", "T", false, "give it no terminal")
			return onSandbox(func(ctx context.Context, a *app, e *engine.Engine, in input) error {
				if *service != "" && *step != "" {
					return usagef("--service and --step both say where to run it: give one")
				}
				run, err := commandOf(in, shell)
				if err != nil {
					return err
				} else if run == nil {
					return usagef("no command to run: write it after \"--\", as in `cuebox exec -- sh`")
				}
				if files := e.StaleFiles(ctx, in.operands[0]); len(files) > 0 {
					sandbox, _ := e.Sandbox(in.operands[0]) // Behind has just read it
					a.warn(behindNote(sandbox, files))
				}
				exec := engine.Exec{Run: *run, Service: *service, Step: *step, Streams: runners.Streams{Stdin: a.Stdin, Stdout: a.Stdout, Stderr: a.Stderr}}
				if !*noTTY && isTerminal(a.Stdin) && isTerminal(a.Stdout) {
					if err := a.takeTerminal(makeRaw); err != nil {
						return err
					}
					defer a.restoreTerminal()
					exec.Terminal = followWindow(ctx, a.Stdout)
				}
				status, err := e.Exec(ctx, in.operands[0], exec)
				if err != nil {
					return err
				}
				return exitWith(status)
			})
		},
	}
}
