// Cuebox runs a repository's end-to-end checks in a disposable sandbox.
package main

import (
	"os"
	"runtime"

	"github.com/cuebox/cuebox/cmd/internal/cli"
)

func main() {
	// Go collects garbage each time the heap doubles, so a small heap is collected over and over.
	// Ballast spaces that out; it is never touched, and takes no memory itself.
	ballast := make([]byte, 12<<20)
	status := cli.Main(cli.System{Args: os.Args[1:], Environ: os.Environ(), Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr})
	runtime.KeepAlive(ballast)
	os.Exit(status)
}
