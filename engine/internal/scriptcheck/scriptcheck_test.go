package scriptcheck_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/engine/internal/scriptcheck"
)

var denyRm = scriptcheck.Rules{Deny: []string{"rm"}}

func bash(text string) scriptcheck.Script {
	return scriptcheck.Script{
		Shell: scriptcheck.Bash, Text: text, Workspace: "/ws", Env: []string{"INPUT"},
		Values: map[string]string{"CUEBOX_WORKSPACE": "/ws", "HOME": "/home/me", "PORT": "80"},
	}
}

// scripts splits a table with one script a line, in which ⏎ is a line break and ´ a backquote.
func scripts(table string) []string {
	var all []string
	for line := range strings.Lines(strings.TrimSpace(table)) {
		all = append(all, strings.NewReplacer("⏎", "\n", "´", "`").Replace(strings.TrimSpace(line)))
	}
	return all
}

// expect asserts that each script is refused by the field with the reason or, with no field, allowed.
func expect(t *testing.T, rules scriptcheck.Rules, script func(string) scriptcheck.Script, field scriptcheck.Field, reason, table string) {
	t.Helper()
	for _, text := range scripts(table) {
		refusals := scriptcheck.Check(rules, script(text), nil)
		matches := slices.ContainsFunc(refusals, func(r scriptcheck.Refusal) bool {
			return r.Field == field && strings.Contains(r.Reason, reason)
		})
		assert.Check(t, matches || field == "" && len(refusals) == 0, "%q: want %q, got %v", text, field, refusals)
	}
}

const spellingsOfRm = `
	rm x
	ls; rm x
	ls && rm x
	false || rm x
	ls | rm x
	ls⏎rm x
	rm x & wait
	! rm x
	echo $(rm x)
	echo "$(echo "$(rm x)")"
	echo ´rm x´
	(rm x)
	{ rm x; }
	cat <(rm x)
	f() { rm x; }; f
	if true; then rm x; fi
	until rm x; do :; done
	for a in $(rm x); do :; done
	case $(rm x) in *) ;; esac
	cat <<E⏎$(rm x)⏎E
	cat <<<$(rm x)
	a=$(rm x)
	a=(1 $(rm x))
	export a=$(rm x)
	echo ${a:-$(rm x)}
	echo >out$(rm x)
	[[ -n $(rm x) ]]
	time rm x
	coproc rm x; wait
	trap 'rm x' EXIT
	'r'm x
	"rm" x
	\r\m x
	r\⏎m x
	$'\x72m' x
	A=1 rm x
	env rm x
	env -u A B=1 rm x
	command rm x
	builtin command rm x
	exec rm x
	echo x | xargs rm
	echo x | xargs -n 1 -I{} rm {}
	timeout -s KILL 5 rm x
	nice -n 5 nohup stdbuf -oL rm x
	flock lock -c 'rm x'
	find . -maxdepth 0 -exec rm {} \;
	find . -maxdepth 0 -exec ls {} + -exec rm {} +
	sh -c 'rm x'
	bash -euo pipefail -c "sh -c 'env rm x'"`

func TestDeniedCommandIsFound(t *testing.T) {
	expect(t, denyRm, bash, scriptcheck.Denylist, "is on the list", spellingsOfRm+`
		/bin/rm x
		RM x
		rm.exe x
		'C:\tools\RM.EXE' x
		$CUEBOX_WORKSPACE/bin/rm x
		~/bin/rm x
		sudo -u root rm x
		busybox rm x
		rm() { :; }; rm x`)
}

// Each of these runs rm in a real bash, without naming it as a command.
const disguisesOfRm = `
	a=rm; $a x
	$(echo rm) x
	{rm,x}
	r{m,} x
	>rm; r? x
	>rm; r[m] x
	eval 'rm x'
	echo rm >s; . ./s
	echo rm >s; source s
	echo rm >s; sh s
	echo rm >s; chmod +x s; ./s
	echo rm x | sh
	echo rm x | env bash -s
	sh <<E⏎rm x⏎E
	a='rm x'; sh -c "$a"
	echo rm | xargs env
	echo rm | xargs -I@ sh -c @
	env -S 'rm x'
	a='5 rm'; timeout $a ls
	a='-exec rm ;'; find . $a
	a=-exec; find . "$a" rm \;
	false && a=x; find . "$a-exec" rm \;
	false && a=x; b=$a-exec; find . "$b" rm \;
	PORT=-exec; a=$PORT; b=$a; find . "$b" rm \;
	env -u PORT sh -c '${PORT}rm x'
	env() { :; }; unset -f env; env rm x
	env() { :; } | cat; env rm x
	env() { :; } && : & env rm x
	shopt -s expand_aliases; alias a=rm⏎a x
	hash -p "$(command -v rm)" ls; ls
	BASH_CMDS[ls]=$(command -v rm); ls
	echo rm >s; BASH_ENV=./s bash -c :
	echo rm >s; export BASH_ENV=./s; bash -c :
	env 'BASH_FUNC_ls%%=() { rm; }' bash -c ls
	a=rm; trap "$a" EXIT
	echo x | mapfile -C rm -c 1
	compgen -C rm x
	jobs -x rm
	a='b[$(rm)]'; echo $((a))
	a='b[$(rm)]'; c=a; ((c))
	a='b[$(rm)]'; let a
	a='b[$(rm)]'; let 'c=a'
	a='b[$(rm)]'; [[ $a -eq 1 ]]
	a='b[$(rm)]'; echo ${c[a]}
	a='b[$(rm)]'; c[a]=1
	a='b[$(rm)]'; echo ${a:a}
	a='b[$(rm)]'; echo ${!a}
	a='b[$(rm)]'; for ((i=a;0;)); do :; done
	a=1; for i in 1 2; do : $((a)); a='b[$(rm)]'; done
	: 'b[$(rm)]'; echo $((_))
	declare -i a; a='b[$(rm)]'
	declare -n a='b[$(rm)]'; echo $a
	declare -a a='($(rm))'
	a=(1); b='($(rm))'; declare a="$b"
	OPTIND='b[$(rm)]'
	printf -v 'b[$(rm)]' x
	printf -v a -v 'b[$(rm)]' x
	read 'b[$(rm)]' <<<x
	test -v 'b[$(rm)]'
	a='-v b[$(rm)]'; [ $a ]
	[[ -v 'b[$(rm)]' ]]
	b=(1); unset 'b[$(rm)]'
	a='$(rm)'; echo ${a@P}
	PS4='$(rm)'; set -x; :
	echo "${a:-'$(rm)'}"
	echo ${a:-<(rm)}; wait
	echo >&'$(rm)'
	echo a # b \⏎rm x
	echo $(:)#; rm x
	echo "$\⏎(rm)"
	cat <<EF⏎E\⏎F⏎rm x⏎EF
	shopt -s extglob⏎echo @($(rm))`

func TestWhatCannotBeKnownIsRefused(t *testing.T) {
	expect(t, denyRm, bash, scriptcheck.Denylist, "", disguisesOfRm+`
		PATH=. ls
		export PATH=.:$PATH
		read PATH
		for PATH in .; do ls; done
		: ${PATH:=.}
		env PATH=. ls
		LD_PRELOAD=./a.so ls
		cp /bin/rm a; ./a x
		cp /bin/rm ~/.local/bin/ls; ls x
		echo $((INPUT))
		sudo -s
		sudo sh -c '${PORT}rm x'
		env -i sh -c '${PORT}rm x'
		exec -c sh -c '${PORT}rm x'
		cp new/ls ~/.local/bin; ls x
		su -c ls
		pwsh -c ls
		echo 'unclosed
		echo \`+"\r⏎rm x")
}

func TestOrdinaryScriptsPass(t *testing.T) {
	rules := scriptcheck.Rules{
		Allow: strings.Fields("ls cp cat grep go curl env timeout xargs find sh sed sleep ./run.sh /opt/tool"),
		Deny:  []string{"rm"}, Read: []string{"/data"}, Write: []string{"/out"},
	}
	expect(t, rules, bash, "", "", `
		echo "a; rm x" 'b | $(rm)' \; rm # rm
		ls | grep -v /etc/ | sed '/x/d' >/out/list 2>&1
		cat <<'E'⏎$(rm x)⏎E
		cat >out <<E⏎rm $INPUT \⏎more⏎E
		set -euo pipefail; export A=1 B="$INPUT"; go test -o /out/t ./...
		curl -fsS "http://$INPUT/a/../../.." -o /dev/null
		a() { b; }; b() { local n="$1"; ls; }; a
		for i in 1 2 3; do [ $i -gt 2 ] && break; sleep $((i * 2 + PORT)); done
		n=0; while ((n < 3)); do n=$((n + 1)); done; for ((i = 0; i < n; i++)); do :; done
		for i in {1..3}; do [[ $i -eq 2 ]]; done
		for f in /data/*.txt; do cat "$f"; done
		while IFS= read -r line; do echo "${line:-none}" "${line%.*}"; done </data/in
		[ "$INPUT" = "$(ls)" ] && [ -f a ]
		a=(1 2); echo "${a[@]}" "${a[0]}" "${#a[@]}"
		command -v rm
		env A=1 timeout 5 sh -c 'ls | cat'
		find . -name "$INPUT" -exec cat {} +
		ls | xargs -n1 echo
		./run.sh; "$CUEBOX_WORKSPACE/run.sh"; /opt/tool
		cd sub && ../run.sh && cat ../a
		(cd /data; cat a); ls >a
		sh ./run.sh
		cp /data/a /data/*.json .; ./run.sh
		d=sub; cat "$d/a"; find $d/b -type f
		sleep 1 & pid=$!; trap 'echo bye' EXIT; wait "$pid"
		printf '%s\n' "$INPUT"; printf -v a %s 1; echo $(ls) >&2
		cat <(ls) "$PWD/a" /dev/stdin`)
}

func TestAllowList(t *testing.T) {
	rules := scriptcheck.Rules{Allow: []string{"ls", "cp", "env", "rm", "./run.sh"}, Deny: []string{"rm"}}
	expect(t, rules, bash, scriptcheck.Denylist, "", "rm x")
	expect(t, rules, bash, scriptcheck.Allowlist, "", `
		curl x
		LS
		./ls
		/bin/ls
		run.sh
		timeout 5 ls
		env curl
		cd sub; ./run.sh
		f() { ./run.sh; }; cd sub; f
		for i in 1 2; do ./run.sh; cd sub; done
		echo x >run.sh; ./run.sh
		cp new/run.sh .; ./run.sh
		cp -t . new/*.sh; ./run.sh
		cp -r new/. .; ./run.sh
		curl; curl() { :; }
		curl() { :; } | ls; curl
		cd() { :; }; cd sub; ../run.sh
		if false; then curl() { :; }; fi; curl
		curl() { :; } & curl
		curl() { :; }; command curl
		curl() { :; }; env curl
		curl() { :; }; unset -f curl; curl`)
	expect(t, scriptcheck.Rules{Allow: []string{}}, bash, scriptcheck.Allowlist, "", "ls")
	expect(t, scriptcheck.Rules{Deny: []string{"echo"}}, bash, scriptcheck.Denylist, "", "echo")
	expect(t, scriptcheck.Rules{}, bash, "", "", `eval "$INPUT"`)
}

func TestShIsReadBothWays(t *testing.T) {
	sh := func(text string) scriptcheck.Script { return scriptcheck.Script{Text: text, Workspace: "/ws"} }
	expect(t, denyRm, sh, scriptcheck.Denylist, "", `
		[[ a || rm ]]
		rm=1; ((rm))
		echo $'\'; rm x #'
		$'\x72m' x
		export PATH=.`)
	expect(t, denyRm, sh, "", "", `export A="$B"; f() { local a=1; }; [ -f a ] || ls`)
}

func TestPaths(t *testing.T) {
	rules := scriptcheck.Rules{Read: []string{"/data"}, Write: []string{"/out"}}
	expect(t, rules, bash, scriptcheck.ReadPaths, "", `
		cat /etc/passwd
		cat ../a
		cat a/../../b
		cat /data/../etc/passwd
		cat /data2/a
		cat /ws2/a
		cat ~/a
		cat {a,/etc/passwd}
		cat .*/a
		cat </etc/passwd
		cat "$INPUT"
		a=/etc; cat $a/passwd
		cd /etc
		cd /data; cat ../a
		tool --config=/etc/a
		tool -I/etc
		tool "/etc/$INPUT"
		grep -f /etc/a b
		grep x /etc/a
		dd if=/etc/a
		curl file:///etc/a
		curl -d @/etc/a x
		env -C /etc ls
		sh -c 'cat /etc/a'
		find /etc
		ls | xargs cat
		eval ls`)
	expect(t, rules, bash, scriptcheck.WritePaths, "", `
		echo >/data/a
		echo >>../a
		echo &>/out2/a
		echo >"$INPUT"
		exec 3<>/data/a
		cd /data && touch a
		cp a /data
		cp -t /data a
		mv /data/a .
		tee /data/a
		sed -i s/a/b/ /data/a
		dd of=/data/a
		tool --output=/data/a
		find /data -delete
		find /data -exec rm {} +`)
	expect(t, rules, bash, "", "", "cp /data/a /out; cat /out/a; PATH=. sh script.sh")
	expect(t, scriptcheck.Rules{Write: []string{"/out"}}, bash, "", "", "cat /etc/passwd")
}

func TestWindowsPathsAndNames(t *testing.T) {
	rules := scriptcheck.Rules{Allow: []string{"git"}, Read: []string{`D:\Data`}}
	windows := func(text string) scriptcheck.Script {
		return scriptcheck.Script{Args: strings.Fields(text), Workspace: `C:\ws`, Windows: true}
	}
	expect(t, rules, windows, "", "", `Git.EXE add c:/WS/a d:\data\b`)
	expect(t, rules, windows, scriptcheck.ReadPaths, "", "git add ..\\a\ngit add D:\\Data2")
	expect(t, rules, windows, scriptcheck.Allowlist, "", `.\git.exe`)
}

func TestLinksAreFollowed(t *testing.T) {
	root := t.TempDir()
	workspace := filepath.Join(root, "ws")
	assert.NilError(t, os.Mkdir(workspace, 0o755))
	for link, target := range map[string]string{"out": "../secret/deep", "loop": "loop", "ls": "/bin/rm", "in": "sub"} {
		assert.NilError(t, os.Symlink(target, filepath.Join(workspace, link)))
	}
	rules := scriptcheck.Rules{Deny: []string{"rm"}, Read: []string{}}
	for text, refused := range map[string]bool{
		"cat out": true, "echo >out/new": true, "cat out/../a": true, "cat loop": true, "./ls": true,
		"cat in/a": false, "echo >/dev/stderr": false,
	} {
		script := scriptcheck.Script{Text: text, Workspace: workspace}
		assert.Check(t, len(scriptcheck.Check(rules, script, nil)) == 0, text)
		assert.Check(t, len(scriptcheck.Check(rules, script, os.Readlink)) > 0 == refused, text)
	}
}

func TestRefusalsNameTheCommandAndItsPlace(t *testing.T) {
	for want, script := range map[string]scriptcheck.Script{
		`2:11: "/bin/rm" is refused by command_denylist: "rm" is on the list`:                           {Text: "ls\necho é $( /bin/rm x)"},
		`1:7: "rm" is refused by command_denylist: "rm" is on the list`:                                 {Text: "sh -c 'ls\nrm x'"},
		`1:3: "rm" is refused by command_denylist: "rm" is on the list`:                                 {Args: []string{"env", "A=$(rm)", "rm"}},
		`1:1: "PATH" is refused by command_denylist: setting this variable changes what a command runs`: {Text: "ls", Env: []string{"PATH"}},
	} {
		refusals := scriptcheck.Check(denyRm, script, nil)
		assert.Equal(t, len(refusals), 1, want)
		r := refusals[0]
		assert.Equal(t, fmt.Sprintf("%d:%d: %q is refused by %s: %s", r.Line, r.Column, r.Command, r.Field, r.Reason), want)
	}
}

func TestValidateEntry(t *testing.T) {
	assert.NilError(t, scriptcheck.ValidateEntry("/opt/my tools/run"))
	assert.ErrorContains(t, scriptcheck.ValidateEntry("rm -rf"), `list the program alone, as "rm"`)
	assert.ErrorContains(t, scriptcheck.ValidateEntry("python*"), "is a pattern")
	assert.ErrorContains(t, scriptcheck.ValidateEntry(""), "names no program")
}
