package memrunner

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
)

func busybox() map[string]Program {
	return map[string]Program{
		"true":  func(*Process) int { return 0 },
		"false": func(*Process) int { return 1 },
		"echo":  func(p *Process) int { return say(p, strings.Join(p.Args[1:], " ")) },
		"pwd":   func(p *Process) int { return say(p, p.Dir) },
		"touch": func(p *Process) int { return p.report(p.write(p.Args[1], "")) },
		"cat":   cat,
		"sleep": sleepFor,
		"httpd": httpd,
		"sh":    sh,
		"exit":  exit,
		"trap":  trap,
		"wait":  wait,
		// A loop is taken for an endless one that does nothing.
		"while": idle,
	}
}

func say(p *Process, line string) int {
	_, err := fmt.Fprintln(p.Stdout, line)
	return p.report(err)
}

func cat(p *Process) int {
	if len(p.Args) == 1 {
		_, err := io.Copy(p.Stdout, p.Stdin)
		return p.report(err)
	}
	content, err := p.read(p.Args[1])
	if err == nil {
		_, err = io.WriteString(p.Stdout, content)
	}
	return p.report(err)
}

func idle(p *Process) int {
	<-p.ctx.Done()
	return killed
}

func sleepFor(p *Process) int {
	if p.Args[1] == "inf" {
		return idle(p)
	}
	d, err := time.ParseDuration(p.Args[1] + "s")
	p.Sleep(d)
	return p.report(err)
}

// option returns the word after a flag.
func option(p *Process, flag string) string {
	if i := slices.Index(p.Args, flag); i >= 0 {
		return p.Args[i+1]
	}
	return ""
}

// httpd serves the files of the folder after -h at the address after -p.
func httpd(p *Process) int {
	p.Listen(option(p, "-p"), func(conn net.Conn) {
		request, err := http.ReadRequest(bufio.NewReader(conn))
		if err != nil {
			return
		}
		status := "200 OK"
		content, err := p.read(path.Join(cmp.Or(option(p, "-h"), "."), request.URL.Path))
		if err != nil {
			status, content = "404 Not Found", "no such file"
		}
		fmt.Fprintf(conn, "HTTP/1.0 %s\r\nContent-Length: %d\r\n\r\n%s", status, len(content), content)
	})
	return idle(p)
}

func exit(p *Process) int {
	var status int
	_, err := fmt.Sscan(p.Args[1], &status)
	p.Exit(cmp.Or(p.report(err), status))
	return status
}

func trap(p *Process) int {
	p.place.change(func() { *p.trap = p.Args[1] })
	return 0
}

func wait(p *Process) int {
	p.jobs.Wait()
	return 0
}

// sh runs the script after -c or, if that only looks for a better shell to hand $1 to, $1.
func sh(p *Process) int {
	script := option(p, "-c")
	if strings.HasSuffix(script, `-c "$1"`) {
		script = p.Args[len(p.Args)-1]
	}
	return interpret(p, script)
}

var token = regexp.MustCompile(`'[^']*'|"[^"]*"|>&2|&&|\|\||[;&>\n]|[^\s;&>]+`)

// interpret knows quoted words, $NAME, the operators ; & && || and, after a command, >FILE and >&2.
func interpret(p *Process, script string) (status int) {
	var words []string
	skip := false
	for _, word := range append(token.FindAllString(script, -1), ";") {
		if !slices.Contains([]string{";", "\n", "&", "&&", "||"}, word) {
			words = append(words, word)
			continue
		}
		switch command := words; {
		case skip || len(command) == 0:
		case word == "&":
			p.jobs.Go(func() { redirect(*p, command) })
		default:
			status = redirect(*p, command)
		}
		words, skip = nil, word == "&&" && status != 0 || word == "||" && status == 0
	}
	return status
}

func redirect(p Process, words []string) int {
	args := make([]string, len(words))
	for i, word := range words {
		if args[i] = strings.Trim(word, "'"); word[0] != '\'' {
			args[i] = os.Expand(strings.Trim(word, `"`), p.Getenv)
		}
	}
	last := len(args) - 1
	switch {
	case words[last] == ">&2":
		p.Stdout, args = p.Stderr, args[:last]
	case last > 1 && words[last-1] == ">":
		var output strings.Builder
		p.Stdout = &output
		status := p.Run(args[:last-1]...)
		if p.ctx.Err() != nil {
			return killed
		}
		return cmp.Or(p.report(p.write(args[last], output.String())), status)
	}
	return p.Run(args...)
}
