// Package shim keeps the entry points of the tools that cuebox replaces working:
// `make e2e`, `validate`, `sandboxer` and the Python module e2e_framework.
//
// The files that it writes only hand their arguments to `cuebox legacy`; what those mean is here.
package shim

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

//go:embed files
var templates embed.FS

const (
	// signature tells the files that may be replaced from those of the old tools.
	signature = "# Written by `cuebox shim`"
	// missing stands between single quotes in make, sh and Python.
	missing = `cuebox is not on PATH. Install its package, or run "go install ./cmd/cuebox" in a clone of cuebox and add the bin folder of "go env GOPATH" to PATH.`
)

// File is a file to install.
type File struct {
	Path    string
	content string
	mode    fs.FileMode
}

func render(template, name string) string {
	text, _ := templates.ReadFile("files/" + template) // It is embedded.
	return strings.NewReplacer("@MISSING@", missing, "@NAME@", name).Replace(string(text))
}

// Makefile returns the fragment that defines `make e2e`.
func Makefile() string { return render("shim.mk", "") }

// Programs returns validate and sandboxer, in dir.
func Programs(dir string) []File {
	var files []File
	for _, name := range []string{"validate", "sandboxer"} {
		files = append(files, File{filepath.Join(dir, name), render("program.sh", name), 0o755})
	}
	return files
}

// PythonModule returns the package e2e_framework, in dir.
func PythonModule(dir string) []File {
	file := func(name, template string) File {
		return File{filepath.Join(dir, "e2e_framework", name), render(template, ""), 0o644}
	}
	return []File{file("__init__.py", "init.py"), file("__main__.py", "main.py"), file("sandbox.py", "sandbox.py")}
}

// Install writes the files, in place of earlier ones of its own. If any other is in the way, it writes none.
func Install(files []File) error {
	for _, file := range files {
		if err := file.checkVacant(); err != nil {
			return err
		}
	}
	for _, file := range files {
		if err := file.write(); err != nil {
			return err
		}
	}
	return nil
}

func (f File) checkVacant() error {
	info, err := os.Lstat(f.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if info.Mode().IsRegular() {
		if content, err := os.ReadFile(f.Path); err != nil || bytes.Contains(content, []byte(signature)) {
			return err
		}
	}
	return fmt.Errorf("%s exists, and cuebox did not write it\n    Uninstall the old tool or move it away, or name another folder. Nothing was written", f.Path)
}

func (f File) write() error {
	if err := os.MkdirAll(filepath.Dir(f.Path), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(f.Path, []byte(f.content), f.mode); err != nil {
		return err
	}
	return os.Chmod(f.Path, f.mode)
}
