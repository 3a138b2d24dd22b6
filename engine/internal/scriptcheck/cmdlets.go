package scriptcheck

import (
	"slices"
	"strings"
)

const (
	// opaqueCmdlets run text or .NET code, or change what a name means.
	opaqueCmdlets = "invoke-expression add-type new-object set-alias new-alias import-alias remove-alias " +
		"import-module new-module invoke-item invoke-history new-psdrive add-member update-typedata " +
		"update-formatdata variable get-variable set-variable new-variable enter-pssession import-pssession " +
		"invoke-cimmethod invoke-wmimethod set-psbreakpoint trace-command"
	// blockCmdlets run script blocks. Given anything else, they run a file or call a method.
	blockCmdlets = "foreach-object invoke-command start-job start-threadjob measure-command"
	textCmdlets  = "write-output write-host write-error write-warning write-verbose where-object select-object"

	readingCmdlets = "get-content get-item get-childitem get-filehash test-path import-csv import-clixml"
	fillingCmdlets = "set-content add-content out-file tee-object export-csv export-clixml set-item new-item"
	writingCmdlets = "remove-item clear-content clear-item rename-item move-item mkdir"

	// switches are the common parameters that take no value.
	switches = "force recurse append nonewline passthru raw wait nonewwindow whatif confirm verbose file directory"
	// stateDrives hold the interpreter's own state rather than files.
	stateDrives = "alias: function: env: variable: alias:: function:: environment:: variable:: microsoft.powershell.core"
)

// binding is an argument of a cmdlet, with the parameter that it was given for, if any.
type binding struct {
	arg
	parameter string
	block     bool
}

// names reports whether the binding is for one of the parameters, which may be abbreviated.
func (b binding) names(parameters string) bool {
	return b.parameter != "" && slices.ContainsFunc(strings.Fields(parameters), func(full string) bool {
		return strings.HasPrefix(full, b.parameter)
	})
}

func (c powerShellWalker) bind(words []node) []binding {
	var bindings []binding
	parameter := ""
	for i, a := range c.powerShellWords(words) {
		if words[i].Kind == "parameter" {
			parameter = strings.ToLower(words[i].Name)
			if (binding{parameter: parameter}).names(switches) {
				parameter = ""
			}
			continue
		}
		bindings = append(bindings, binding{a, parameter, words[i].Kind == "block"})
		parameter = ""
	}
	return bindings
}

// cmdlet checks the arguments of a cmdlet, and reports whether it is a known one.
func (c powerShellWalker) cmdlet(command string, name arg, words []node) bool {
	bindings := c.bind(words)
	switch {
	case among(command, opaqueCmdlets):
		c.unknowable(name.site, "it runs code that cannot be checked beforehand, or changes what a name runs")
	case among(command, blockCmdlets):
		for _, b := range bindings {
			if !b.block && !b.names("argumentlist inputobject throttlelimit erroraction") {
				c.unknowable(b.site, "only a script block that is written out can be checked beforehand")
			}
		}
	case command == "start-process":
		c.startProcess(name, bindings)
	case among(command, "set-location push-location"):
		for _, b := range bindings {
			if b.parameter == "" || b.names("path literalpath") {
				c.onDisk(b.arg)
				c.changeDir(b.arg)
			}
		}
	case command == "pop-location":
		c.goBack()
	case among(command, readingCmdlets):
		c.items(name, bindings, reads, reads)
	case among(command, fillingCmdlets):
		c.items(name, bindings, replaces, mayRead)
	case among(command, writingCmdlets):
		c.items(name, bindings, writes, writes)
	case command == "copy-item":
		c.items(name, bindings, reads, replaces)
	case among(command, "invoke-webrequest invoke-restmethod"):
		for _, b := range bindings {
			if b.names("outfile") {
				c.open(b.arg, replaces)
			} else {
				c.mention(b.arg)
			}
		}
	default:
		return among(command, textCmdlets)
	}
	return true
}

// items checks the paths of a cmdlet whose first operand is used one way and the others another.
// With mayRead, the others are contents.
func (c powerShellWalker) items(name arg, bindings []binding, first, others access) {
	const pathParameters = "path literalpath filepath pspath lp"
	named := slices.ContainsFunc(bindings, func(b binding) bool { return b.names(pathParameters) })
	hasPath := named
	for _, b := range bindings {
		use := others
		switch {
		case b.names(pathParameters + " name"), b.parameter == "" && !hasPath:
			use, hasPath = first, true
		case b.names("target"), b.parameter == "" && others == mayRead:
			if b.known() && !strings.ContainsAny(b.text, " \n") {
				c.open(b.arg, mayRead)
			}
			continue
		case b.parameter != "" && !b.names("destination newname"):
			continue
		}
		if use >= writes {
			c.onDisk(b.arg)
		}
		c.open(b.arg, use)
	}
	if !hasPath && max(first, others) >= writes {
		c.onDisk(anything(name.site)) // the paths come down the pipeline
		c.open(anything(name.site), first)
	}
}

// onDisk refuses a path that may be on a drive such as Alias: or Env:.
func (c powerShellWalker) onDisk(a arg) {
	a.text = strings.ToLower(a.text)
	if slices.ContainsFunc(strings.Fields(stateDrives), a.mayStart) {
		c.unseen(a.site, "this path may name an alias, a function or a variable: write it out, or start it with ./")
	}
}

func (c powerShellWalker) startProcess(name arg, bindings []binding) {
	var command []arg
	for _, b := range bindings {
		switch {
		case len(command) == 0 && (b.parameter == "" || b.names("filepath")):
			command = append(command, b.arg)
		case len(command) > 0 && (b.parameter == "" || b.names("argumentlist args")):
			// The arguments are joined, and split again by rules of their own.
			if !b.known() || strings.ContainsAny(b.text, `"'\`) {
				command = append(command, anything(b.site))
				continue
			}
			for word := range strings.FieldsSeq(b.text) {
				command = append(command, literal(word, b.site))
			}
		case b.names("redirectstandardoutput redirectstandarderror"):
			c.open(b.arg, replaces)
		default:
			c.unknowable(b.site, "what Start-Process runs with this argument cannot be known beforehand: give the program first")
		}
	}
	if len(command) == 0 {
		command = append(command, anything(name.site))
	}
	c.program(command)
}
