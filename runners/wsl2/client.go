package wsl2

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/detach"
	"github.com/cuebox/cuebox/runners/internal/environ"
)

var (
	// wsl.exe ends an option's value at a space and keeps its quotes, so a name can hold neither.
	validDistro = regexp.MustCompile(`^([\w.][\w.-]*)?$`)
	validUser   = regexp.MustCompile(`^([A-Za-z_][\w.@$-]*)?$`)
	// Of an error, only this path is the same in every language.
	errorCode = regexp.MustCompile(`Wsl(?:/\w+)*/(\w+)`)
	// The state between a distro's name and version may be in any language.
	distroRow = regexp.MustCompile(`(?m)^([* ]) ([\w.-]+) +\S.* ([12]) *$`)
)

const installFix = "run `wsl --install` as an administrator, and restart Windows"

// client composes wsl.exe's command lines. It is a [posix.Carrier].
type client struct {
	program      string
	env          []string
	distro, user string
}

func newClient(options Options) (*client, error) {
	if !validDistro.MatchString(options.Distro) {
		return nil, unavailable(fmt.Sprintf("%q is not the name of a distro", options.Distro), "set wsl2.distro to a name from `wsl --list`")
	}
	if !validUser.MatchString(options.User) {
		return nil, unavailable(fmt.Sprintf("%q is not a user name", options.User), "set wsl2.user to a name; WSL takes no numeric id")
	}
	c := &client{distro: options.Distro, user: options.User}
	env := environ.Env(options.Environ)
	if c.program = env.Program("wsl.exe", env.Get("SystemRoot")+`\System32\wsl.exe`); c.program == "" {
		if runtime.GOOS != "windows" {
			return nil, unavailable("WSL2 exists only on Windows", "use the local, podman or docker runner")
		}
		return nil, unavailable("wsl.exe is not installed", "update to Windows 10 version 2004 or later, then "+installFix)
	}
	// Without WSLENV no variable crosses over, and without PATH no Windows folder joins the distro's.
	c.env = env.Base().Filter(func(name string) bool { return name != "PATH" })
	c.env = append(c.env, "WSL_UTF8=1", "WSL_DISABLE_WARNINGS=1")
	return c, nil
}

func unavailable(reason, fix string) error {
	return &runners.UnavailableError{Reason: reason, Fix: fix}
}

func (c *client) String() string { return "the WSL distro " + c.distro }

// Command uses --exec: after a plain --, the user's shell would parse the Windows command line.
func (c *client) Command(args ...string) *exec.Cmd {
	flags := []string{"--distribution", c.distro}
	if c.user != "" {
		flags = append(flags, "--user", c.user)
	}
	cmd := exec.Command(c.program, slices.Concat(flags, []string{"--cd", "~", "--exec"}, args)...)
	cmd.Env = c.env
	return cmd
}

// list returns what wsl.exe --list says, and whether it succeeded.
func (c *client) list(ctx context.Context, flag string) (string, bool) {
	cmd := exec.CommandContext(ctx, c.program, "--list", flag)
	cmd.Env, cmd.WaitDelay = c.env, time.Second
	detach.Command(cmd)
	stdout, err := cmd.Output()
	return decode(stdout), err == nil
}

// chooseDistro settles on one distro by its exact name, so that a change of default cannot move a sandbox.
func (c *client) chooseDistro(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, listPatience)
	defer cancel()
	table, ok := c.list(ctx, "--verbose")
	if !ok {
		return c.explainListing(ctx, table)
	}
	var names []string
	for _, row := range distroRow.FindAllStringSubmatch(table, -1) {
		isDefault, name, version := row[1] == "*", row[2], row[3]
		names = append(names, name)
		if !strings.EqualFold(name, c.distro) && (c.distro != "" || !isDefault) {
			continue
		}
		if c.distro == "" && strings.HasPrefix(name, "docker-desktop") {
			return unavailable("WSL's default distro, "+name+", is Docker Desktop's own", "use the docker runner, or set wsl2.distro to a distro of yours")
		}
		c.distro = name
		if version != "2" {
			return unavailable(name+" is a WSL1 distro", fmt.Sprintf("convert it with `wsl --set-version %s 2`, or set wsl2.distro to another", name))
		}
		return nil
	}
	return unavailable("WSL has no distro "+cmp.Or(c.distro, "set as its default"), "set wsl2.distro to one of: "+strings.Join(names, ", "))
}

// explainListing cannot go by the words, which are localised. With no distro a quiet
// listing succeeds; with the feature off, the stub in its place fails whatever it is asked.
func (c *client) explainListing(ctx context.Context, said string) error {
	names, ok := c.list(ctx, "--quiet")
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case ok && strings.TrimSpace(names) == "":
		return unavailable("WSL has no distro", "install one with `wsl --install Ubuntu`")
	case ok || errorCode.MatchString(said):
		return c.explain(said)
	}
	return unavailable("the Windows Subsystem for Linux is turned off", installFix)
}

// Explain reads stdout first, since that is where wsl.exe writes its own errors.
func (c *client) Explain(stdout, stderr []byte) error {
	return c.explain(decode(stdout) + "\n" + decode(stderr))
}

func (c *client) explain(said string) error {
	var code string
	if match := errorCode.FindStringSubmatch(said); match != nil {
		code = match[1]
	}
	switch code {
	case "WSL_E_DISTRO_NOT_FOUND":
		return unavailable("WSL has no distro "+c.distro, "set wsl2.distro to a name from `wsl --list`")
	case "WSL_E_USER_NOT_FOUND":
		return unavailable(fmt.Sprintf("%s has no user %s", c, c.user), "set wsl2.user to a user of that distro")
	case "WSL_E_WSL_OPTIONAL_COMPONENT_REQUIRED":
		return unavailable("the Windows Subsystem for Linux is turned off", installFix)
	case "HCS_E_HYPERV_NOT_INSTALLED", "HCS_E_SERVICE_NOT_AVAILABLE":
		return unavailable("WSL2 cannot start its virtual machine ("+code+")", "turn on virtualisation in the firmware, then "+installFix)
	}
	return unavailable("wsl.exe failed: "+cmp.Or(strings.Join(strings.Fields(said), " "), "it exited without a message"), "run `wsl --shutdown` and try again; `wsl --update` may help")
}

// decode reads wsl.exe's own text, which older versions write as UTF-16 whatever WSL_UTF8 says.
// It has no byte order mark, and UTF-8 from the Linux side may follow it, so the last zero byte tells where it ends.
func decode(output []byte) string {
	wide := (bytes.LastIndexByte(output, 0) + 1) &^ 1
	text, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().Bytes(output[:wide]) // bad units become U+FFFD
	return strings.ReplaceAll(string(text)+string(output[wide:]), "\r", "")
}
