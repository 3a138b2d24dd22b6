package scaffold

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/spec/internal/lazy"
	"github.com/cuebox/cuebox/spec/internal/tasks"
)

// word matches any of the alternatives between marks, so that "e2e" is in "test:e2e" and "test" is not in "latest".
func word(alternatives string) func() *regexp.Regexp {
	return lazy.Regexp(`(?:^|[^A-Za-z0-9])(?i:` + alternatives + `)(?:$|[^a-z])`)
}

// What the names of tasks, files and services say.
var (
	endToEnd = word(`(tests?)?e2e(tests?)?|end[-_ ]?(to|2)[-_ ]?end|(tests?)?integrations?(tests?)?|integ|i(nt)?tests?|tests?[-_:]i(nt|t)|int[-_:]tests?|` +
		`acceptance|functional|smoke|system[-_:]?tests?|tests?[-_:]system|behat|cypress|playwright`)
	testing = word(`tests?|testing|tester|specs?|sut|pytest|rspec|phpunit|suite`)
	// otherWork is what runs beside the tests, or runs them for another purpose.
	otherWork = word(`unit(tests?)?|lint\w*|fmt|format|flake8|black|prettier|mypy|ruff|rubocop|eslint|phpstan|typecheck|types|watch|debug|headed|ui-mode|open|shell|bench\w*|perf\w*|` +
		`deploy|release|publish|docs?|clean(up)?|down|stop|teardown|logs?|report|upload|update|help`)
	seeding   = word(`migrat\w*|seed\w*|fixtures?|loaddata|flyway|liquibase|alembic|goose|dbmate|db:(setup|prepare|create|schema|push)|ecto\.(setup|create)`)
	settingUp = word(`setup|pre\w*|init|bootstrap|install|deps|build|compile|generate|wait\w*|up|start|create\w*`)
)

const runners = `pytest|py\.test|nosetests|behave|robot|tox|nox|unittest|manage\.py test|jest|vitest|mocha|_mocha|ava|tap|jasmine|cucumber(-js)?|wdio|nightwatch|testcafe|codeceptjs|` +
	`karma start|cypress run|playwright test|newman run|k6 run|hurl|bats|venom run|rspec|(rails|rake) (test|spec)\S*|phpunit|paratest|pest|behat|codecept run|artisan (test|dusk)|` +
	`gotestsum|ginkgo|ctest|prove|busted|(clojure|clj)( \S+)* -[XMT]\S*:(test|kaocha)\S*|dune (run)?test|` +
	`(go|mix|dotnet|swift|dart|flutter|deno|bun|stack|cabal|lein|bb|gleam|nimble|meson|bazel|zig build) test|node( \S+)* --test|crystal spec|rebar3( \S+)* (ct|eunit)|` +
	`cargo( \+\S+)? (test|nextest run|llvm-cov|tarpaulin)|mix coveralls\S*|mvnw?( \S+)* (test|verify|integration-test|failsafe:\S+)|(gradlew?|sbt)( \S+)* \S*([tT]est|check)\w*`

// What commands say.
var (
	runsTests    = lazy.Regexp(`^((python[\d.]*|php|node)( -\S+)* (\S*/)?)?(` + runners + `)( |$)`)
	mentionsTest = lazy.Regexp(`(^|[ /;&'"])(` + runners + `|(make|just|task|npm|yarn|pnpm|composer)( run)? \S*(test|e2e)\S*)($|[ ;&'"])`)
	skipsTests   = lazy.Regexp(` (--version|--help|--no-run|--collect-only|--notest|-DskipTests|-x test|--watch|--ui)( |$)`)
	checksURL    = lazy.Regexp(`^(curl|wget) .*(localhost|127\.0\.0\.1)`)
	// prepares matches the commands that change nothing but the workspace, or build an image.
	prepares = lazy.Regexp(`^((docker|podman)( buildx| image)? build|(cp|mkdir|touch|chmod|ln|echo|printf)|(npm|pnpm|yarn|bun|composer|bundle|poetry|pdm) (ci|i|install)|yarn$|uv sync|` +
		`(\S+ ){0,2}(playwright|cypress) install|` +
		`(go|cargo|dotnet) (build|restore|generate)|mix (deps\.get|deps\.compile|compile)|mvnw? .*package|gradlew? .*(assemble|[jJ]ar|build|installDist))( |$)`)
	// reachesOut matches those that change the machine, or something beyond it.
	reachesOut = lazy.Regexp(`^(sudo|apt(-get)?|apk|brew|kubectl|helm|kind|terraform|aws|gcloud|gh|ssh|(docker|podman) (login|push|rm|rmi|run|network|volume|system)|(pip3?|gem|go|cargo) install)( |$)|` +
		` (--global|-g|--push|--with-deps)( |$)|^(cp|mkdir|touch|chmod|ln|echo|printf) .*( /[^@]| ~|GITHUB_)`)
	noise = lazy.Regexp(`^(printf|cat|ls|pwd|tput|date|id|df|free|grep|tail|head|exit|rm|kill|(docker|podman) (ps|logs|images|info|version|inspect|pull|stats))( |$)| --version$`)
)

// line returns a command as one line, with its program's folder left out.
func line(args []string) string {
	if len(args) == 0 {
		return ""
	}
	return strings.Join(append([]string{path.Base(args[0])}, args[1:]...), " ")
}

func isRunner(c *tasks.Call) bool {
	return runsTests().MatchString(line(c.Args)) && !skipsTests().MatchString(line(c.Args))
}

// subject returns the words that say what a call is for: the name of its task, or else the program and its first operands.
func subject(c *tasks.Call) string {
	if c.Task != "" {
		return c.Task
	}
	operands := tasks.ParseFlags(c.Args, "", true).Operands
	return strings.Join(operands[:min(len(operands), 3)], " ")
}

// isOtherWork reports whether a name rules out end-to-end tests. "unit-and-integration" does not.
func isOtherWork(name string) bool {
	if endToEnd().MatchString(name) {
		name = strings.ReplaceAll(strings.ToLower(name), "unit", "")
	}
	return otherWork().MatchString(name)
}

var reportFlag = lazy.Regexp(`(?:--junit-?xml|--junitfile|--jsonfile|--log-junit|--junit-report|--report-junit|--reporter-junit-export|--outputFile\.junit|` +
	`Junit\w* (?:--out|-o)|mochaFile|LogFilePath|junit.* --outputFile|go test .*-json.* >)[= ]["']?([^\s"';,]+)`)

// reports returns the files of test results that a command writes, relative to where it runs, and the sign of each.
func reports(command string, env map[string]string) (files []string, sign string) {
	for _, match := range reportFlag().FindAllStringSubmatch(command, -1) {
		files, sign = append(files, match[1]), "the command names it"
	}
	for _, name := range []string{"JEST_JUNIT_OUTPUT_FILE", "PLAYWRIGHT_JUNIT_OUTPUT_FILE", "PLAYWRIGHT_JUNIT_OUTPUT_NAME", "MOCHA_FILE"} {
		if env[name] != "" {
			files, sign = append(files, env[name]), name+" names it"
		}
	}
	switch program, _, _ := strings.Cut(command, " "); {
	case len(files) > 0 || !runsTests().MatchString(command):
	case strings.HasPrefix(program, "mvn"):
		return []string{"**/target/*-reports/TEST-*.xml"}, "Maven writes them"
	case strings.HasPrefix(program, "gradle"):
		return []string{"**/build/test-results/**/TEST-*.xml"}, "Gradle writes them"
	}
	return slices.DeleteFunc(files, func(file string) bool {
		return strings.Contains(file, tasks.Unknown) || strings.ContainsAny(file, "${[")
	}), sign
}

// toolVariables returns the patterns of the variables by which a call's tools find their homes and caches.
func toolVariables(c *tasks.Call) (patterns []string) {
	for program, variables := range map[string][]string{
		"go": {"GO*"}, "gotestsum": {"GO*"}, "ginkgo": {"GO*"}, "cargo": {"CARGO_*", "RUST*"}, "dotnet": {"DOTNET_*"},
		"mvn": {"JAVA_HOME"}, "mvnw": {"JAVA_HOME"}, "gradle": {"JAVA_HOME"}, "gradlew": {"JAVA_HOME"},
	} {
		if c.Any(func(c *tasks.Call) bool { return len(c.Args) > 0 && path.Base(c.Args[0]) == program }) {
			patterns = append(patterns, variables...)
		}
	}
	return patterns
}
