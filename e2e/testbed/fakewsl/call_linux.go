package fakewsl

import (
	"encoding/binary"
	"encoding/gob"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode/utf16"

	"github.com/cuebox/cuebox/e2e/testbed/fakewsl/internal/wire"
)

// ownFailure is the status of wsl.exe's own errors.
const ownFailure = -1

// call is one run of wsl.exe.
type call struct {
	wsl     *WSL
	machine Machine
	request wire.Request

	receiving, sending sync.Mutex
	in                 *gob.Decoder
	out                *gob.Encoder
}

func (c *call) answer() int {
	args := c.request.Args
	if c.machine.Off {
		c.say("Usage: wsl.exe [Argument]\n", "Syntax: wsl.exe [Argument]\n")
		return 1
	}
	if len(args) == 2 && args[0] == "--list" {
		return c.list(args[1])
	}
	values := map[string]string{}
	for len(args) > 1 && slices.Contains([]string{"--distribution", "--user", "--cd"}, args[0]) {
		values[args[0]], args = args[1], args[2:]
	}
	name, named := values["--distribution"]
	user, hasUser := values["--user"]
	distro := slices.IndexFunc(c.machine.Distros, func(d Distro) bool { return !named || strings.EqualFold(d.Name, name) })
	switch {
	case distro < 0:
		return c.fail("Wsl/Service/WSL_E_DISTRO_NOT_FOUND")
	case hasUser && user != User:
		return c.userNotFound()
	case len(args) < 2:
		return c.fail("Wsl/E_INVALIDARG")
	case args[0] == "--":
		args = []string{"--exec", "/bin/sh", "-c", strings.Join(args[1:], " ")}
	case args[0] != "--exec":
		c.say("Invalid command line argument: "+args[0]+"\n", "Ungültiges Befehlszeilenargument: "+args[0]+"\n")
		return ownFailure
	}
	return c.run(c.machine.Distros[distro].Name, values["--cd"], args[1:])
}

func (c *call) list(flag string) int {
	if flag == "--quiet" {
		for _, distro := range c.machine.Distros {
			c.say(distro.Name+"\n", distro.Name+"\n")
		}
		return 0
	}
	if c.machine.Faltering {
		return 1
	}
	if len(c.machine.Distros) == 0 {
		c.say("Windows Subsystem for Linux has no installed distributions.\n", "Es sind keine Distributionen installiert.\n")
		return ownFailure
	}
	width := 0
	for _, distro := range c.machine.Distros {
		width = max(width, len(distro.Name)+4)
	}
	row := func(mark, name, state string, version any) string {
		return fmt.Sprintf("%s %-*s%-16s%v\n", mark, width, name, state, version)
	}
	c.say(row(" ", "NAME", "STATE", "VERSION"), row(" ", "NAME", "STATUS", "VERSION"))
	mark := "*"
	for _, distro := range c.machine.Distros {
		c.say(row(mark, distro.Name, "Running", distro.Version), row(mark, distro.Name, "Wird ausgeführt", distro.Version))
		mark = " "
	}
	return 0
}

func (c *call) userNotFound() int { return c.fail("Wsl/WSL_E_USER_NOT_FOUND") }

func (c *call) fail(code string) int {
	c.say("The operation failed.\nError code: "+code+"\n", "Der Vorgang ist fehlgeschlagen.\nFehlercode: "+code+"\n")
	return ownFailure
}

// say writes wsl.exe's own text, which goes to stdout even when it is an error.
func (c *call) say(english, german string) {
	text := strings.ReplaceAll(english, "\n", "\r\n")
	if c.machine.Old {
		text = strings.ReplaceAll(german, "\n", "\r\r\n")
	}
	data := []byte(text)
	if c.machine.Old || c.variable("WSL_UTF8") != "1" {
		data, _ = binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(text)))
	}
	c.send(wire.Frame{Stream: wire.Stdout, Data: data})
}

// variable returns a variable of the Windows side.
func (c *call) variable(name string) string {
	for _, entry := range c.request.Env {
		if key, value, _ := strings.Cut(entry, "="); strings.EqualFold(key, name) {
			return value
		}
	}
	return ""
}

func (c *call) send(frame wire.Frame) {
	c.sending.Lock()
	defer c.sending.Unlock()
	_ = c.out.Encode(frame) // relayInput notices that wsl.exe is gone.
}
