package environ

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const (
	baseVariables = "PATH PATHEXT HOME USER LANG TERM TMPDIR TMP TEMP USERNAME USERPROFILE HOMEDRIVE HOMEPATH " +
		"APPDATA LOCALAPPDATA ProgramData ProgramFiles ProgramFiles(x86) ProgramW6432 " +
		"SystemRoot SystemDrive windir ComSpec OS PROCESSOR_ARCHITECTURE NUMBER_OF_PROCESSORS"
	defaultPath = ""
)

func sameVariable(a, b string) bool { return strings.EqualFold(a, b) }

func (e Env) executable(path string) (string, error) {
	extensions := filepath.SplitList(strings.ToLower(cmp.Or(e.Get("PATHEXT"), ".com;.exe;.bat;.cmd")))
	extensions = slices.DeleteFunc(extensions, func(extension string) bool { return extension == "" })
	if filepath.Ext(path) != "" {
		extensions = slices.Insert(extensions, 0, "")
	}
	for _, extension := range extensions {
		if info, err := os.Stat(path + extension); err == nil && !info.IsDir() {
			return path + extension, nil
		}
	}
	return "", exec.ErrNotFound
}
