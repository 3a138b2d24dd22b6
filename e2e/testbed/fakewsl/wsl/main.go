// Command wsl stands in for wsl.exe. Like the real one, it only relays to a service.
package main

import (
	"encoding/gob"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/cuebox/cuebox/e2e/testbed/fakewsl/internal/wire"
)

func main() {
	status, err := relay()
	if err != nil {
		fmt.Println(err)
	}
	os.Exit(status)
}

func relay() (int, error) {
	self, err := os.Executable()
	if err != nil {
		return -1, err
	}
	text, err := os.ReadFile(filepath.Join(filepath.Dir(self), wire.AddressFile))
	if err != nil {
		return -1, err
	}
	address, secret, _ := strings.Cut(string(text), " ")
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return -1, err
	}
	defer conn.Close()
	out, in := gob.NewEncoder(conn), gob.NewDecoder(conn)
	if err := out.Encode(wire.Request{Secret: secret, Args: os.Args[1:], Env: os.Environ()}); err != nil {
		return -1, err
	}
	go sendInput(out)
	var frame wire.Frame
	for ; in.Decode(&frame) == nil; frame = (wire.Frame{}) {
		switch frame.Stream {
		case wire.Stdout:
			_, _ = os.Stdout.Write(frame.Data)
		case wire.Stderr:
			_, _ = os.Stderr.Write(frame.Data)
		default:
			return frame.Status, nil
		}
	}
	return 1, nil // What wsl.exe gives when the channel closes with no status.
}

func sendInput(out *gob.Encoder) {
	buffer := make([]byte, 32<<10)
	for {
		n, _ := os.Stdin.Read(buffer)
		if out.Encode(wire.Frame{Stream: wire.Stdin, Data: buffer[:n]}) != nil || n == 0 {
			return
		}
	}
}
