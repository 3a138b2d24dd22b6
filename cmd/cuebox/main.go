// Cuebox runs a repository's end-to-end checks in a disposable sandbox.
package main

import (
	"os"

	"github.com/cuebox/cuebox/cmd/internal/cli"
)

func main() {
	os.Exit(cli.Main(cli.System{Args: os.Args[1:], Environ: os.Environ(), Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}))
}
