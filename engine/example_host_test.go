package engine_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/runnertest"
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

// The suite that the built-in hosts pass proves it. runnertest.Containers does the same for an engine.
func TestAHostOfOnesOwnConforms(t *testing.T) {
	stateDir := runnertest.Shared(t, t.TempDir)
	runnertest.Host(t, func(t *testing.T) runners.Host {
		host, err := auditing{thisMachine{stateDir}, io.Discard}.Host(t.Context(), engine.Target{})
		assert.NilError(t, err)
		return host
	})
}

// A program brings a host of its own.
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
