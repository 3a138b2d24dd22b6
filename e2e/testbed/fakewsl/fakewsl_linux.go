package fakewsl

import (
	"crypto/rand"
	"encoding/gob"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/e2e/testbed/fakewsl/internal/wire"
)

// User is the one user that every distro has.
const User = "dev"

// Machine is the state of WSL.
type Machine struct {
	// Distros lists what is installed, the default first.
	Distros []Distro
	// Path is the distros' own PATH; by default the usual folders.
	Path string
	// Env holds further variables of the distros' own, such as DOCKER_HOST.
	Env []string
	// Drives maps an upper-case letter to where it is mounted.
	Drives map[string]string
	// Old makes wsl.exe ignore WSL_UTF8 and speak German.
	Old bool
	// Off leaves only the stub that Windows has while the feature is turned off.
	Off bool
	// Faltering makes the verbose listing, and nothing else, fail without a word.
	Faltering bool
	// Hung makes the service answer nothing.
	Hung bool
}

// Distro is an installed distribution.
type Distro struct {
	Name    string
	Version int
}

// WSL is an installed stand-in.
type WSL struct {
	// Dir holds wsl.exe; put it on PATH. Home is the distro user's home, and starts empty.
	Dir, Home string

	secret  string
	mu      sync.Mutex
	machine Machine
	clients map[net.Conn]bool
}

// Install serves a wsl.exe for goos, "linux" or "windows", until the test ends. There is one WSL2 distro, Ubuntu.
func Install(t testing.TB, goos string) *WSL {
	t.Helper()
	w := &WSL{Dir: t.TempDir(), Home: t.TempDir(), secret: rand.Text(), clients: map[net.Conn]bool{}}
	program, err := programs[goos]()
	assert.NilError(t, err)
	writeProgram(t, filepath.Join(w.Dir, "wsl.exe"), program)
	w.Set(t, Machine{Distros: []Distro{{"Ubuntu", 2}}})

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	assert.NilError(t, err)
	assert.NilError(t, os.WriteFile(filepath.Join(w.Dir, wire.AddressFile), []byte(listener.Addr().String()+" "+w.secret), 0o600))
	t.Cleanup(func() {
		listener.Close()
		w.Shutdown()
	})
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go w.serve(conn)
		}
	}()
	return w
}

// Set changes the machine for later calls of wsl.exe.
func (w *WSL) Set(t testing.TB, machine Machine) {
	t.Helper()
	wslpath := []byte("#!/bin/sh\ncase $2 in\n")
	for _, drive := range slices.Sorted(maps.Keys(machine.Drives)) {
		wslpath = fmt.Appendf(wslpath, "'%s:\\') echo '%s/' ;;\n", drive, strings.TrimSuffix(machine.Drives[drive], "/"))
	}
	wslpath = append(wslpath, "*) echo \"wslpath: $2\" >&2; exit 1 ;;\nesac\n"...)
	writeProgram(t, filepath.Join(w.Dir, "wslpath"), wslpath)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.machine = machine
}

// Clients returns how many wsl.exe are running. WSL stops a distro that has none.
func (w *WSL) Clients() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.clients)
}

// Shutdown cuts every running wsl.exe off.
func (w *WSL) Shutdown() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for conn := range w.clients {
		conn.Close()
	}
}

func (w *WSL) serve(conn net.Conn) {
	defer conn.Close()
	c := &call{wsl: w, in: gob.NewDecoder(conn), out: gob.NewEncoder(conn)}
	if c.in.Decode(&c.request) != nil || c.request.Secret != w.secret {
		return
	}
	w.mu.Lock()
	c.machine, w.clients[conn] = w.machine, true
	w.mu.Unlock()
	if !c.machine.Hung {
		c.send(wire.Frame{Stream: wire.Exit, Status: c.answer()})
	}
	// To close with input unread would reset the connection and lose the last output.
	c.relayInput(nil)
	w.mu.Lock()
	delete(w.clients, conn)
	w.mu.Unlock()
}
