package engine_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/runners"
)

// audited is a host of the program's own: one that notes every command.
type audited struct {
	runners.Host
	log io.Writer
}

func (h audited) Start(ctx context.Context, cmd runners.Command) (runners.Process, error) {
	fmt.Fprintln(h.log, "starting", strings.Join(cmd.Args, " "))
	return h.Host.Start(ctx, cmd)
}

// auditing brings that host to an engine.
type auditing struct {
	thisMachine
	log io.Writer
}

func (c auditing) Host(ctx context.Context, target engine.Target) (runners.Host, error) {
	host, err := c.thisMachine.Host(ctx, target)
	return audited{host, c.log}, err
}

// A program brings a host of its own. To test one that is more than a wrapper, pass it to runnertest.Host.
func ExampleConnector() {
	stateDir, err := os.MkdirTemp("", "cuebox")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(stateDir)
	e := engine.New(engine.Config{StateDir: stateDir, Connector: auditing{thisMachine{stateDir}, os.Stdout}})
	defer e.Close()

	result, err := run(context.Background(), e, "testdata/example", nil)
	fmt.Println(result.Verdict, err)
	// Output:
	// starting go env GOOS
	// passed <nil>
}
