// Package wire is what the stand-in wsl.exe and its service say to each other, in gob.
package wire

// AddressFile lies beside wsl.exe, and holds the service's address and secret.
const AddressFile = "wsl.address"

// Request opens a connection.
type Request struct {
	Secret    string
	Args, Env []string
}

// Frame is each later message, in either direction.
type Frame struct {
	Stream Stream
	Data   []byte
	Status int
}

// Stream says what a [Frame] carries.
type Stream int

// The streams. No data on Stdin means its end; Exit carries the status.
const (
	Stdin Stream = iota
	Stdout
	Stderr
	Exit
)
