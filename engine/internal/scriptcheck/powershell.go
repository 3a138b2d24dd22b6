package scriptcheck

import (
	"regexp"
	"slices"
	"strings"
)

const (
	harmlessCmdlets = "write-output write-host write-error write-warning write-verbose out-null out-string " +
		"foreach-object where-object select-object get-location set-location set-strictmode"
	// plainTypes can be converted to without running anything. A cast to another may open a file.
	plainTypes = "string char int long double decimal bool byte switch array hashtable ordered object " +
		"pscustomobject datetime timespan version regex void parameter cmdletbinding"
	// engineVariables and engineMembers lead to the interpreter itself.
	engineVariables = "executioncontext psdefaultparametervalues pscmdlet"
	engineMembers   = "scriptblock invokecommand sessionstate runspace"
)

const callsDotNET = "what .NET code does cannot be checked beforehand"

var (
	scopePrefix    = regexp.MustCompile(`^(global|script|local|private|using):`)
	standardModule = regexp.MustCompile(`(?i)^Microsoft\.PowerShell\.[a-z]+\\([a-z]+-[a-z]+)$`)
	interpolation  = regexp.MustCompile(`\$(\w+:)?\w+|\$\{[^}]*\}`)
)

// powerShellWalker checks a parsed PowerShell script, as [walker] does one for sh or bash.
type powerShellWalker struct{ *checker }

func (c powerShellWalker) walk() {
	if c.script.Tree == nil {
		c.unknowable(site{c.script.Text, 1, 1}, "a PowerShell script can be checked only where PowerShell is installed")
		return
	}
	functions := map[string]bool{}
	for _, n := range c.script.Tree.nodes {
		switch name := strings.ToLower(n.Name); n.Kind {
		case "command":
			if n.Top {
				c.invocation(n, functions)
			} else {
				c.repeatedly(func() { c.invocation(n, functions) })
			}
		case "function":
			functions[name] = functions[name] || n.Top
		case "redirection":
			c.each(c.powerShellWords(n.Words), replaces)
		case "input":
			c.each(c.powerShellWords(n.Words), reads)
		case "variable", "assignment":
			c.powerShellVariable(n)
		case "type":
			if !among(strings.TrimSuffix(name, "[]"), plainTypes) {
				c.unknowable(n.site(), callsDotNET)
			}
		case "member":
			if among(name, engineMembers) {
				c.unknowable(n.site(), callsDotNET)
			}
		case "error":
			c.unknowable(n.site(), "a script that does not parse cannot be checked: "+n.Name)
		case "load":
			c.unknowable(site{"using, configuration or #requires", n.Line, n.Column}, "it loads code that cannot be checked beforehand")
		default:
			c.unknowable(n.site(), callsDotNET)
		}
	}
}

func (c powerShellWalker) powerShellVariable(n node) {
	name := scopePrefix.ReplaceAllString(strings.ToLower(n.Name), "")
	switch drive, variable, qualified := strings.Cut(name, ":"); {
	case drive == "env" && qualified:
		if n.Kind == "assignment" {
			c.assign(strings.ToUpper(variable), nil, n.site())
		}
	case qualified:
		c.unknowable(n.site(), "a variable on a drive stands for a file, a function or an alias")
	case among(name, engineVariables):
		c.unknowable(n.site(), callsDotNET)
	}
}

func (c powerShellWalker) powerShellWords(words []node) []arg {
	args := make([]arg, len(words))
	for i, word := range words {
		args[i] = c.powerShellWord(word)
		args[i].site = word.site()
	}
	return args
}

func (c powerShellWalker) powerShellWord(word node) arg {
	switch word.Kind {
	case "text":
		if rest, ok := strings.CutPrefix(word.Name, "~"); ok && (rest == "" || rest[0] == '/' || rest[0] == '\\') {
			return c.lookUp("HOME").then(literal(rest, site{}))
		}
		if word.Name == "--%" { // what follows is split and expanded by other rules
			return anything(site{})
		}
		return literal(word.Name, site{})
	case "parameter":
		return literal("-"+word.Name, site{})
	case "template":
		return c.template(word.Name)
	case "variable":
		if name := strings.ToLower(word.Name); among(name, "null true false") {
			return literal("", site{})
		} else if strings.HasPrefix(name, "env:") {
			return c.template("$" + word.Name)
		}
	}
	return anything(site{}) // an array becomes several arguments
}

// template works out a string that has variables in it.
func (c powerShellWalker) template(text string) arg {
	a := literal("", site{})
	for {
		found := interpolation.FindStringIndex(text)
		if dollar := strings.Index(text, "$"); found == nil || found[0] != dollar {
			if dollar >= 0 {
				return a.then(literal(text[:dollar], site{})).then(arg{text: hole})
			}
			return a.then(literal(text, site{}))
		}
		value := arg{text: hole}
		drive, name, _ := strings.Cut(strings.Trim(text[found[0]:found[1]], "${}"), ":")
		if strings.EqualFold(drive, "env") && !c.changes(strings.ToUpper(name)) {
			value = c.lookUp(name)
		}
		a, text = a.then(literal(text[:found[0]], site{})).then(value), text[found[1]:]
	}
}

func (c powerShellWalker) invocation(n node, functions map[string]bool) {
	if n.Words[0].Kind == "block" { // its commands are nodes of their own
		return
	}
	args := c.powerShellWords(n.Words)
	name := args[0]
	switch {
	case !name.known() || hasGlob(name.text) && name.text != "?":
		c.unknowable(name.site, "the command's name is computed, so it cannot be checked beforehand")
		return
	case n.Name == "Dot":
		c.unseen(name.site, "it runs a file that cannot be checked beforehand")
	}
	name.text = standardModule.ReplaceAllString(name.text, "$1")
	tree, spelt := c.script.Tree, programName(name.text)
	// PowerShell tries an unknown name again with Get- in front.
	names := append(c.identities(name), tree.resolve(spelt), tree.meaning(spelt), "get-"+spelt)
	isFunction := functions[strings.ToLower(name.source)] && tree.resolve(spelt) == spelt // an alias comes first
	if c.noneDenied(name.site, names) && !isFunction && !c.listedCmdlet(name.text) {
		c.listed(name)
	}
	c.notRewritten(name)
	if !c.cmdlet(tree.resolve(spelt), name, n.Words[1:]) && !c.wrapper(spelt, name, globbed(args[1:])) {
		c.arguments(name, args[1:])
	}
}

// globbed marks the bare wildcards, which PowerShell expands for a native program.
func globbed(args []arg) []arg {
	args = slices.Clone(args)
	for i, a := range args {
		if at := strings.IndexAny(a.text, "*?["); at >= 0 && !strings.HasPrefix(a.source, "'") && !strings.HasPrefix(a.source, `"`) {
			args[i].text, args[i].many = a.text[:at]+hole, true
		}
	}
	return args
}

// listedCmdlet reports whether a bare name is allowed under any of its spellings.
func (c powerShellWalker) listedCmdlet(name string) bool {
	tree := c.script.Tree
	command := tree.resolve(strings.ToLower(name))
	return among(command, harmlessCmdlets) || !c.isPath(name) && slices.ContainsFunc(c.rules.Allow, func(entry string) bool {
		return tree.resolve(strings.ToLower(entry)) == command
	})
}
