package scriptcheck

import (
	"fmt"
	"strings"
)

// option is one that a command was given, named without its dashes.
type option struct {
	name  string
	value arg
}

type optionList []option

// values returns what was given to the options with the space-separated names.
func (l optionList) values(names string) []arg {
	var values []arg
	for _, o := range l {
		if among(o.name, names) {
			values = append(values, o.value)
		}
	}
	return values
}

func (l optionList) has(names string) bool { return len(l.values(names)) > 0 }

// options splits a command's leading options from the rest. In spec, the first word lists the short
// options as getopt does, and the others are long ones, with = if they take a value. An option
// that is not in spec is refused, because there is no telling where it ends.
func (c *checker) options(name arg, args []arg, spec string) (given optionList, rest []arg, ok bool) {
	short, long, _ := strings.Cut(spec, " ")
	for len(args) > 0 && args[0].mayStart("-") && args[0].text != "-" {
		a := args[0]
		args = args[1:]
		if a.text == "--" {
			break
		}
		found, wantsValue := shortOptions(a, short)
		if strings.HasPrefix(a.text, "--") {
			found, wantsValue = longOption(a, long)
		}
		if found == nil || a.many || wantsValue && len(args) > 0 && args[0].many {
			c.unknowable(a.site, fmt.Sprintf("what %q does with this computed or unusual argument cannot be known beforehand", name.text))
			return nil, nil, false
		}
		if wantsValue && len(args) > 0 {
			found[len(found)-1].value, args = args[0], args[1:]
		}
		given = append(given, found...)
	}
	return given, args, true
}

func shortOptions(a arg, spec string) (found optionList, wantsValue bool) {
	if !strings.HasPrefix(a.text, "-") {
		return nil, false
	}
	for i := 1; i < len(a.text); i++ {
		letter := a.text[i : i+1]
		switch {
		case letter == ":" || !strings.Contains(spec, letter):
			return nil, false
		case strings.Contains(spec, letter+":"):
			value := a.from(i + 1)
			if value.text != "" && value.mayBe("") {
				return nil, false
			}
			return append(found, option{letter, value}), value.text == ""
		}
		found = append(found, option{name: letter})
	}
	return found, false
}

func longOption(a arg, spec string) (found optionList, wantsValue bool) {
	name, _, attached := strings.Cut(a.text[2:], "=")
	switch {
	case !among(name, spec) && !among(name+"=", spec):
		return nil, false
	case attached:
		return optionList{{name, a.from(len(name) + 3)}}, false
	}
	return optionList{{name: name}}, !among(name, spec)
}
