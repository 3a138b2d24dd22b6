package scriptcheck

import (
	"bytes"
	_ "embed" // for the parser's script
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

//go:embed parse.ps1
var parser string

// Tree is a script as PowerShell's own parser sees it, with the aliases of that PowerShell.
type Tree struct {
	nodes   []node
	aliases map[string]string // in lower case
}

// node is a command, a word of one, or another construct that bears on the rules. See parse.ps1.
type node struct {
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Source string `json:"source"`
	Line   int    `json:"line"`
	Column int    `json:"column"`
	// Top is set for a statement of the script itself, which is sure to be reached in order.
	Top   bool   `json:"top"`
	Words []node `json:"words"`
}

func (n node) site() site { return site{n.Source, n.Line, n.Column} }

// ParserCommand returns the command that parses a script with the PowerShell at the given path,
// and its standard input. The script travels as data: it is not run, and loads no module.
func ParserCommand(powerShell, script string) (args []string, stdin []byte) {
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().Bytes([]byte(parser)) // any text encodes
	args = []string{
		powerShell, "-NoLogo", "-NoProfile", "-NonInteractive", "-OutputFormat", "Text",
		"-EncodedCommand", base64.StdEncoding.EncodeToString(wide),
	}
	return args, base64.StdEncoding.AppendEncode(nil, []byte(script))
}

// DecodeTree reads the standard output of a [ParserCommand]. A script's syntax errors are part of
// its tree, and [Check] reports them.
func DecodeTree(stdout []byte) (*Tree, error) {
	var printed struct {
		Nodes   []node            `json:"nodes"`
		Aliases map[string]string `json:"aliases"`
	}
	text := transform.NewReader(bytes.NewReader(stdout), unicode.BOMOverride(transform.Nop))
	if err := json.NewDecoder(text).Decode(&printed); err != nil {
		return nil, fmt.Errorf("PowerShell's parser printed no tree: %w", err)
	}
	if printed.Nodes == nil {
		return nil, errors.New("PowerShell's parser printed no tree")
	}
	return &Tree{printed.Nodes, printed.Aliases}, nil
}

// windowsAliases are programs on other systems. A deny list takes them for the cmdlet everywhere.
var windowsAliases = map[string]string{
	"rm": "remove-item", "rmdir": "remove-item", "ls": "get-childitem", "cat": "get-content",
	"cp": "copy-item", "mv": "move-item", "kill": "stop-process", "ps": "get-process",
	"start": "start-process", "sleep": "start-sleep", "tee": "tee-object", "mkdir": "new-item",
	"curl": "invoke-webrequest", "wget": "invoke-webrequest",
}

// resolve returns the command that a lower-case name runs.
func (t *Tree) resolve(name string) string {
	if target, ok := t.aliases[name]; ok {
		return target
	}
	return name
}

// meaning is like resolve, but also knows the aliases of other systems.
func (t *Tree) meaning(name string) string {
	name = t.resolve(name)
	if target, ok := windowsAliases[name]; ok {
		return target
	}
	return name
}
